// A model's recorded activations, read one layer at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "assay/drift/results.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::pace::drift {

struct Sequence {
  int64_t length() const { return call->length(index); }

  std::shared_ptr<const delta::PrefillProblem> call;
  int64_t index;
};

// Its sequences, of which none is empty.
struct Layer {
  explicit Layer(const std::vector<delta::PrefillProblem>& calls);

  int64_t tokens() const;
  const Sequence& longest() const;
  // The mean log gate of each head.
  std::vector<double> log_decays() const;

  ModelShape model{};  // Of one layer.
  std::vector<Sequence> sequences;
};

// Everything here throws InputError, with the file's name.
class Capture {
 public:
  using Loader = std::function<delta::PrefillProblem(int64_t call)>;

  // Call i belongs to layer i mod `layers`. With 0 layers, each call is one. This reads every call
  // once, so that a fault in the last is not found minutes later.
  Capture(const std::string& file, int64_t calls, Loader load, int64_t layers = 0);
  // Nothing if the file holds tensors, but is no capture. `options` override those of every call.
  static std::optional<Capture> open(const std::filesystem::path& path, int64_t layers = 0,
                                     const Settings& options = {});

  const CaptureSummary& summary() const { return summary_; }
  const ModelShape& model() const { return summary_.model; }
  // [layer][head]
  const std::vector<std::vector<double>>& log_decays() const { return log_decays_; }
  Layer layer(int64_t index) const;

 private:
  std::vector<delta::PrefillProblem> calls_of(int64_t layer, bool check_values) const;

  int64_t calls_;
  Loader load_;
  CaptureSummary summary_;
  std::vector<std::vector<double>> log_decays_;
};

}  // namespace assay::pace::drift
