// A way to keep a recurrent state in few bits, as a choice of parts. docs/drift.md lists them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/reference/pace/format.h"
#include "assay/reference/pace/model_shape.h"

namespace assay::pace {

enum class StateType : uint8_t { fp64, fp32, bf16, integer };
// What gets more bits than the rest.
enum class Wide : uint8_t { none, heads, rows };
enum class Ranking : uint8_t {
  retained,  // By retained error, with the scheme's own quantizer and period.
  authors,   // The same with period 256 and groups along the value axis.
  reversed,  // The least retained error: a control.
};

// A buffered vector of this width is not rounded.
inline constexpr int kUnrounded = 32;
inline constexpr int64_t kPrefillPeriod = 256;

// With no part set it rounds nothing.
struct Scheme {
  // A name, and any parts to change: "pace-4" or "pace-4:axis=value,period=4". Throws InputError.
  static Scheme parse(const std::string& text);
  // The named schemes, and the ablations that the paper's findings need.
  static std::vector<Scheme> usual();

  // Equal for two schemes that do the same, whatever their names.
  Settings parts() const;
  // Throws InputError, naming the scheme.
  void require_fit(const ModelShape& model) const;
  // The wide heads of a layer, or the wide rows of a head.
  int64_t wide_count_in(const ModelShape& model) const;
  // With the first heads or rows wide.
  StateFormat unranked_format(const ModelShape& model) const;
  bool has_buffer() const { return period > 1 || key_bits < kUnrounded || value_bits < kUnrounded; }

  std::string name = "unrounded";
  StateType state = StateType::fp64;
  Quantizer quantizer{};
  int64_t period = 1;
  int key_bits = kUnrounded;
  int value_bits = kUnrounded;
  bool round_prompt = false;  // Its keys and values too.
  Wide wide = Wide::none;
  int wide_bits = 8;
  int64_t wide_count = 0;  // 0 for a quarter.
  Ranking ranking = Ranking::retained;
  bool rotate_wide = false;  // Of wide heads.
};

// The paper's resident bits, if it has this scheme. They are for K = V = 128 and HV = 2H.
std::optional<double> printed_bits(const Scheme& scheme);

// At least 1. A tie rounds to even.
int64_t quarter_of(int64_t count);

}  // namespace assay::pace
