// How far the rows and columns of one output may be off. docs/verdict.md explains the rule.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "assay/core/tensor.h"
#include "assay/properties/engine/contract.h"

namespace assay {

// One constant for every operation. When a correct kernel exceeds it, the models lack a rounding.
inline constexpr double kBudgetLimit = 8;

class Budgets {
 public:
  struct Score {
    double worst = 0;  // In budgets.
    double relative_error = 0;
    // The element that is furthest off in the first row, or else column, over the limit.
    std::optional<int64_t> first_failure{};
  };

  struct RowScores {
    Block block;
    std::vector<std::optional<double>> budgets;  // Nothing for a row that is not judged.
  };

  // `largest_input` sets the level below which an fp32 intermediate may have underflowed.
  Budgets(Tensor truth, DType output_type, const std::vector<Block>& blocks, double largest_input);

  void add_model(const Tensor& model);
  // Adds the groups whose truth is finite to `present`, and those of them that some model misses by
  // half of their signal to `inconclusive`.
  void classify_groups(std::set<int64_t>& present, std::set<int64_t>& inconclusive) const;
  Score score(const Tensor& result, const std::set<int64_t>& inconclusive) const;
  std::vector<RowScores> score_rows(const Tensor& result,
                                    const std::set<int64_t>& inconclusive) const;
  // The budget of each row along the last axis. It is infinite for a row that is not judged.
  // Where the blocks have one column, each element is a row.
  Tensor of_rows(const std::set<int64_t>& inconclusive) const;

 private:
  // The RMS of each row, then of each column.
  using Profile = std::array<std::vector<double>, 2>;
  struct Entry {
    Block block;
    Profile signal;
    Profile model_error;  // The largest of any model.
    bool inconclusive = false;
  };
  struct Allowance {
    double budget;
    bool weak;
  };

  // Of `tensor` minus the truth, or of the truth itself.
  Profile profile(const Block& block, const Tensor* tensor) const;
  Allowance allowance(const Entry& entry, size_t axis, int64_t index) const;
  int64_t furthest_element(const Block& block, size_t axis, int64_t index,
                           const Tensor& result) const;

  Tensor truth_;
  double roundoff_;
  double underflow_;
  std::vector<Entry> entries_;
};

}  // namespace assay
