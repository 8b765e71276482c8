#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "assay/properties/engine/budget.h"
#include "assay/properties/engine/operation.h"

namespace assay {

struct Finding {
  std::string check{};  // "verdict", "guard", "error", or a property.
  std::string tensor{};
  std::string summary{};
  double budgets = 0;  // 0 unless the error has a budget.
  std::string where{};
  // Of an error with a budget: the row or column that is furthest off, and its call.
  std::optional<Line> line{};
  size_t call = 0;
};

struct Judgement {
  bool conclusive() const { return any_conclusive && inconclusive.empty(); }
  // Takes in the judgement of other outputs.
  void include(const Judgement& other);

  std::optional<Finding> finding{};
  bool any_conclusive = false;  // Some head of some output is.
  std::string inconclusive{};   // Where the first that is not begins.
  double budgets = 0;
  double relative_error = 0;
  bool is_gross = false;  // As in Budgets::Score.
};

// What Budgets needs to know of the calls.
double largest_finite_input(const Calls& calls);

// Holds the truth of some calls, and judges results against it. Both arguments must outlive it.
class Judge {
 public:
  struct OutputScores {
    size_t call_index;
    Call call;
    std::string tensor;
    Shape shape;
    std::vector<Budgets::RowScores> blocks;
  };

  Judge(const Operation& operation, const Calls& calls);

  const Results& truth() const { return truth_; }
  // Leaves out the outputs that `outputs` lacks. It must come before any judging.
  void keep_to(const TensorMap& outputs);

  // Runs only as many models as the answer needs. Judges of one precision class share them, so
  // the rest of `precision` must not change between calls.
  Judgement judge(const Results& results, const Precision& precision);
  // For results that fail in this class: a sentence that names a looser one which they meet, or
  // nothing.
  std::optional<std::string> looser_class(const Results& results, Precision precision);
  // Row by row, what that verdict saw in the outputs that have budgets.
  std::vector<OutputScores> score_rows(const Results& results, const Precision& precision);
  // Budgets::of_rows() of each output of the first call that has budgets.
  TensorMap row_budgets(const Results& results, const Precision& precision);

 private:
  struct Output {
    size_t call;
    std::string tensor;
    JudgeKind kind;
  };
  struct Panel {
    std::vector<Budgets> budgets;  // One for each of `budgeted_`.
    int models = 0;
  };

  Calls step_at(size_t index, const Results& results) const;
  Judgement judge_stepwise(const Results& results, const Precision& precision) const;
  std::optional<int64_t> first_beyond_models(const Output& output, const Tensor& result,
                                             const Precision& precision) const;
  Judgement judge_without_budgets(const Results& results, const Precision& precision) const;
  Panel& panel_for(const Results& results, PrecisionClass level);
  void add_model(Panel& panel, const Precision& precision) const;
  Judgement score(const Panel& panel, const Results& results) const;
  Finding finding_at(const Output& output, int64_t index, const Results& results,
                     const std::string& fault) const;

  const Operation& operation_;
  const Calls& calls_;
  bool stepwise_;  // Then the truth depends on the results, and none is held.
  Results truth_;
  std::vector<Output> budgeted_;
  std::vector<Output> others_;
  std::map<PrecisionClass, Panel> panels_;
};

}  // namespace assay
