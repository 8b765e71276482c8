#include "assay/golden/make.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "assay/core/error.h"
#include "assay/golden/delta/vectors.h"
#include "assay/golden/ncp/vectors.h"
#include "assay/golden/pace/vectors.h"
#include "assay/golden/verify.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/judge.h"

namespace assay::golden {
namespace {

constexpr double kBudgetDrift = 4;

struct Source {
  std::vector<Vector> (*questions)();  // With no expected outputs or budgets yet.
  Results (*solve_precisely)(const Calls& calls);
};

// As the verdict has them once every model has run.
Results budgets_for(const Vector& vector, const Precision& precision) {
  const Operation& operation = find_operation(vector.op, operations());
  if (operation.judged_stepwise && vector.calls.size() > 1) {
    throw std::logic_error(
        fmt::format("{} has several calls, but the later ones have no one answer", vector.name));
  }
  std::map<std::pair<size_t, std::string>, Budgets> outputs;
  for (size_t index = 0; index < vector.calls.size(); ++index) {
    const Call& call = vector.calls[index];
    const auto types = operation.outputs(call);
    for (const auto& [name, truth] : vector.expected[index]) {
      if (operation.judge_kind(name, truth) != JudgeKind::budget) continue;
      const DType type = types.contains(name) ? types.at(name).dtype : call.inputs.at(name).dtype();
      outputs.try_emplace({index, name}, truth, type, operation.blocks(call, name, truth.shape()),
                          largest_finite_input(vector.calls));
    }
  }
  for (int model = 0; !outputs.empty() && model < operation.models; ++model) {
    const Results results = operation.model(vector.calls, precision, model);
    for (auto& [key, budgets] : outputs) budgets.add_model(results[key.first].at(key.second));
  }
  Results rows(vector.calls.size());
  const auto refuse = [&](const std::string& what) {
    throw std::logic_error(fmt::format("{} of {} is inconclusive in class {}", what, vector.name,
                                       name_of(precision.level)));
  };
  bool proves_something = outputs.empty();
  for (const auto& [key, budgets] : outputs) {
    const auto& [call, name] = key;
    const Budgets::Score score = budgets.score(vector.expected[call].at(name));
    proves_something |= score.any_conclusive;
    // A vector may be for the very error that the loosest class allows in a state.
    if (score.first_inconclusive && precision.level != kLoosestClass) refuse(name);
    rows[call][name] = budgets.of_rows();
  }
  if (!proves_something) refuse("every output");
  return rows;
}

bool are_alike(const Tensor& a, const Tensor& b) {
  const auto close = [](double x, double y) {
    return x <= kBudgetDrift * y && y <= kBudgetDrift * x;
  };
  return a.shape() == b.shape() && std::ranges::equal(a.values(), b.values(), close);
}

}  // namespace

std::vector<Vector> make_vectors() {
  const std::vector<Source> sources{{prefill_vectors, solve_prefill_precisely},
                                    {prefill_vectors_by_hand, solve_prefill_precisely},
                                    {backward_vectors, solve_backward_precisely},
                                    {decode_vectors, solve_decode_precisely},
                                    {ncp_vectors, solve_ncp_precisely},
                                    {ncp_vectors_by_hand, solve_ncp_precisely},
                                    {pace_quantize_vectors, solve_pace_quantize},
                                    {pace_dequantize_vectors, solve_pace_dequantize},
                                    {pace_prefill_vectors, solve_pace_prefill_precisely},
                                    {pace_decode_vectors, solve_pace_decode_precisely}};
  std::vector<Vector> vectors;
  for (const Source& source : sources) {
    for (Vector vector : source.questions()) {
      vector.expected = source.solve_precisely(vector.calls);
      if (const auto fault = fault_in_reference(vector, vector.expected)) {
        throw std::logic_error(fmt::format("{} at 50 digits: {}", vector.name, *fault));
      }
      for (const PrecisionClass level : kClasses) {
        vector.budgets[level] = budgets_for(vector, stored_precision(level));
      }
      vectors.push_back(vector);
    }
  }
  return vectors;
}

std::optional<std::string> difference(const Vector& stored, const Vector& made) {
  const TensorFile a = to_file(stored);
  const TensorFile b = to_file(made);
  if (a.metadata != b.metadata) return "its metadata";
  if (a.tensors.size() != b.tensors.size()) return "the number of its tensors";
  for (const auto& [name, tensor] : a.tensors) {
    const auto matches = name.starts_with("budget/") ? are_alike : same_bits;
    if (!b.tensors.contains(name) || !matches(tensor, b.tensors.at(name))) return name;
  }
  return std::nullopt;
}

}  // namespace assay::golden
