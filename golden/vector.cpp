#include "assay/golden/vector.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/budget.h"
#include "assay/properties/engine/case_file.h"

namespace assay::golden {
namespace {

std::string budget_group(PrecisionClass level) { return fmt::format("budget/{}", name_of(level)); }

void put(TensorFile& file, const std::string& group, const Results& results) {
  for (size_t call = 0; call < results.size(); ++call) {
    for (const auto& [name, tensor] : results[call]) {
      file.tensors[fmt::format("{}/call{}/{}", group, call, name)] = tensor;
    }
  }
}

// Empty if the file has no such group.
Results take(const TensorFile& file, const std::string& group, size_t calls) {
  Results results;
  for (size_t call = 0; call < calls; ++call) {
    results.push_back(tensors_under(file, fmt::format("{}/call{}/", group, call)));
  }
  return std::ranges::all_of(results, &TensorMap::empty) ? Results{} : results;
}

void require_a_budget_for_each_row(const Results& expected, const Results& budgets) {
  for (size_t call = 0; call < expected.size(); ++call) {
    for (const auto& [name, tensor] : expected[call]) {
      Shape rows = tensor.shape();
      if (!rows.empty()) rows.pop_back();
      if (budgets.empty() || !budgets[call].contains(name) ||
          (budgets[call].at(name).shape() != rows &&
           budgets[call].at(name).shape() != tensor.shape())) {
        reject("{} lacks a budget of shape {}", name, to_string(rows));
      }
    }
  }
}

}  // namespace

Precision stored_precision(PrecisionClass level) {
  const bool narrow_operands = level >= PrecisionClass::tensor_core;
  return {.level = level, .rounds_beta = narrow_operands, .rounds_normalised = narrow_operands};
}

std::filesystem::path path_of(const Vector& vector) {
  return fmt::format("{}/{}.safetensors", vector.op, vector.name);
}

TensorFile to_file(const Vector& vector) {
  TensorFile file = file_of_calls(kGoldenFormat, vector.op, vector.calls);
  file.metadata.insert({{"name", vector.name},
                        {"fault", vector.fault},
                        {"reason", vector.reason},
                        {"limit", fmt::format("{}", kBudgetLimit)}});
  put(file, "by_hand", vector.by_hand);
  put(file, "expected", vector.expected);
  for (const auto& [level, budgets] : vector.budgets) put(file, budget_group(level), budgets);
  return file;
}

Vector from_file(const TensorFile& file) {
  if (metadata_field(file, "format") != kGoldenFormat) reject("it is no golden vector");
  Vector vector{.op = metadata_field(file, "op"),
                .name = metadata_field(file, "name"),
                .fault = metadata_field(file, "fault"),
                .reason = metadata_field(file, "reason"),
                .calls = calls_of_file(file)};
  vector.by_hand = take(file, "by_hand", vector.calls.size());
  vector.expected = take(file, "expected", vector.calls.size());
  if (vector.expected.empty()) reject("it has no expected outputs");
  for (const PrecisionClass level : kClasses) {
    vector.budgets[level] = take(file, budget_group(level), vector.calls.size());
    require_a_budget_for_each_row(vector.expected, vector.budgets[level]);
  }
  return vector;
}

}  // namespace assay::golden
