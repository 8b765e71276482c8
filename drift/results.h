// What `assay drift` and `assay calibrate` find, as plain data. docs/drift.md defines the
// measures.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"
#include "assay/reference/pace/model_shape.h"

namespace assay {

// The counts are those of each layer.
struct CaptureSummary {
  Settings counts() const {
    return {{"file", file}, {"sequences", sequences}, {"tokens", tokens}, {"longest", longest}};
  }

  std::string file{};
  ModelShape model{};
  int64_t sequences = 0;
  int64_t tokens = 0;
  int64_t longest = 0;
};

// For each entry of the state.
struct ResidentBits {
  double state = 0;     // With no buffer.
  double formula = 0;   // The paper's, which leaves out the scales of buffered vectors.
  double resident = 0;  // With those scales.
  std::optional<double> printed{};
  // These two only if the scheme has a layout in memory.
  std::optional<double> allocated{};
  std::optional<int64_t> sequence_bytes{};  // Of all layers.
};

// Relative errors against the unrounded run.
struct Drift {
  double frobenius = 0;
  double column = 0;
  double output = 0;
};

struct DriftCurves {
  std::vector<double> frobenius{};
  std::vector<double> column{};
};

struct SchemeResult {
  std::string name{};
  Settings parts{};
  ResidentBits bits{};
  std::optional<double> memory_share{};
  Drift drift{};
  std::vector<Drift> by_layer{};
  DriftCurves by_token{};
};

// Of the true state, and then of the two controls.
template <class Item>
using WithControls = std::array<Item, 3>;
inline constexpr WithControls<const char*> kControlNames{"state", "u_permuted", "k_permuted"};

struct AxisResult {
  int64_t group = 0;
  WithControls<double> ratios{};
  std::vector<WithControls<double>> by_layer{};
  // A typical head, at the end of its longest sequence.
  int64_t layer = 0;
  int64_t head = 0;
  WithControls<Tensor> states{};
};

// The count tells a clear result from a tie.
struct Agreement {
  bool holds = false;  // For the whole model.
  int64_t layers = 0;  // In which it holds.
};

// One of the paper's claims, and by which measures the capture bears it out.
struct PaperFinding {
  std::string claim;
  std::vector<std::string> schemes;  // From the one that should drift least.
  Agreement frobenius{};
  Agreement column{};
  Agreement output{};
};

struct DriftStudy {
  CaptureSummary capture{};
  int64_t prompt = 0;
  std::vector<SchemeResult> schemes{};
  AxisResult axis{};
  std::vector<PaperFinding> findings{};
  std::vector<std::string> notes{};
};

// Errors are squared Frobenius norms.
struct HeadScore {
  double log_decay = 0;
  double rounding_error = 0;
  double retained_error = 0;               // As the model predicts it.
  std::optional<double> measured_error{};  // Absent if the sequences are shorter than the period.
};

struct LayerChoice {
  Integers wide_heads{};
  std::vector<HeadScore> heads{};
};

struct HeadChoice {
  std::string model_name{};  // May be empty.
  CaptureSummary capture{};
  Settings ranking{};
  std::vector<LayerChoice> layers{};
};

}  // namespace assay
