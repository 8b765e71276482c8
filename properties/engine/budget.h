// How far the rows and columns of one output may be off. docs/verdict.md explains the rule.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "assay/core/tensor.h"
#include "assay/properties/engine/extras.h"

namespace assay {

// One constant for every operation. When a correct kernel exceeds it, the models lack a rounding.
inline constexpr double kBudgetLimit = 8;

// One row or column of an output, by flat indices.
struct Line {
  int64_t first = 0;
  int64_t count = 0;
  int64_t stride = 0;
  // These three are root mean squares.
  double error = 0;
  double budget = 0;
  double signal = 0;
};

class Budgets {
 public:
  struct Score {
    double worst = 0;           // In budgets.
    double relative_error = 0;  // Of the blocks that are conclusive, or fail.
    // The element that is furthest off in the first row, or else column, over the limit.
    std::optional<int64_t> first_failure{};
    Line worst_line{};
    bool any_conclusive = false;
    bool is_gross = false;  // A large block is off by so much that no other model would explain it.
    // The first element of the first block in which staying within the limit proves too little.
    std::optional<int64_t> first_inconclusive{};
  };

  struct RowScores {
    Block block;
    std::vector<std::optional<double>> budgets;  // Nothing for a row that is not judged.
  };

  // `largest_input` sets the level below which an fp32 intermediate may have underflowed.
  Budgets(Tensor truth, DType output_type, const std::vector<Block>& blocks, double largest_input);

  void add_model(const Tensor& model);
  Score score(const Tensor& result) const;
  std::vector<RowScores> score_rows(const Tensor& result) const;
  // The budget of each row along the last axis. It is infinite for a row that is not judged whole.
  // Where the blocks have one column, each element is a row.
  Tensor of_rows() const;

 private:
  // The RMS of each row, then of each column.
  using Profile = std::array<std::vector<double>, 2>;
  struct Entry {
    bool excuses(int64_t row, int64_t column) const {
      return !excused.empty() && excused[row * block.columns + column];
    }

    Block block;
    Profile signal{};
    Profile model_error{};         // The largest of any model.
    double worst_model = 0;        // The largest RMS error of any model on the whole block.
    std::vector<bool> excused{};   // Where the truth or a model is not finite. Empty: nowhere.
    bool model_overflows = false;  // Some model is not finite where the truth is.
  };
  struct Allowance {
    double budget;
    bool weak;
  };
  struct BlockScore {
    double worst = 0;
    std::array<std::optional<int64_t>, 2> first_failure{};  // A row, and a column.
    double error = 0;                                       // RMS.
    Line worst_line{};
    bool conclusive = false;
    bool is_gross = false;
  };

  // Returns whether there were any that had not been excused before.
  static bool excuse_non_finite(Entry& entry, const Tensor& tensor);
  // Of `tensor` minus the truth, or of the truth itself.
  Profile profile(const Entry& entry, const Tensor* tensor) const;
  Allowance allowance(const Entry& entry, size_t axis, int64_t index) const;
  bool truth_vanishes(const Entry& entry) const;
  // Each row's or column's error in budgets, or nothing where it is not judged.
  std::vector<std::optional<double>> ratios(const Entry& entry, size_t axis,
                                            const Profile& error) const;
  Line line_of(const Entry& entry, size_t axis, int64_t index, const Profile& error) const;
  BlockScore score_block(const Entry& entry, const Tensor& result) const;
  int64_t furthest_element(const Entry& entry, size_t axis, int64_t index,
                           const Tensor& result) const;

  Tensor truth_;
  double roundoff_;
  double underflow_;
  std::vector<Entry> entries_;
};

}  // namespace assay
