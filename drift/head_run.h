// The emulated schedule: the ordinary recurrence, in double, with a scheme's roundings put in.
#pragma once

#include <span>
#include <vector>

#include "assay/drift/capture.h"
#include "assay/reference/pace/scheme.h"

namespace assay::pace::drift {

// A scheme as one layer uses it. With nothing set, it rounds nothing.
struct Emulation {
  Scheme scheme{};
  StateFormat format{};  // Of an integer state, with the layer's wide heads or rows.
  int64_t prompt = 0;    // The tokens of each sequence that are prefilled. The rest are decoded.
};

// One head, on its way through one sequence.
class HeadRun {
 public:
  HeadRun(const Sequence& sequence, int64_t head, const Emulation& emulation = {});

  // Takes the next token, or returns false if there is none.
  bool advance();

  int64_t tokens_done() const { return done_; }
  bool at_end() const { return done_ == sequence_.length(); }
  std::span<const double> state() const { return state_; }  // K × V

  // Of the last token, which made the state decay · state + key · correctionᵀ. Its output is read
  // before the state is rounded.
  std::span<const double> output() const { return output_; }
  std::span<const double> key() const { return key_; }
  std::span<const double> correction() const { return correction_; }
  double decay() const { return decay_; }

 private:
  void read_token(bool round_vectors);
  void update();
  void round_state();

  Sequence sequence_;
  int64_t head_;
  Scheme scheme_;
  int64_t prompt_;
  Quantizer quantizer_;
  std::vector<int> row_bits_;

  int64_t done_ = 0;
  double decay_ = 1;
  double beta_ = 0;
  std::vector<double> query_, key_, value_, correction_, output_, state_;
};

// What a state becomes when it is stored and read back.
std::vector<float> round_trip(std::span<const double> state, const StateShape& shape,
                              const Quantizer& quantizer, std::span<const int> row_bits = {});

}  // namespace assay::pace::drift
