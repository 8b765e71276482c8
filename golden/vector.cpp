#include "assay/golden/vector.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "assay/core/error.h"
#include "assay/properties/engine/budget.h"
#include "assay/properties/engine/case_file.h"

namespace assay::golden {
namespace {

// Lists outputs with a space between them. A file whose outputs all have budgets leaves it out.
constexpr const char* kUnbudgeted = "unbudgeted";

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

bool lists_as_unbudgeted(const TensorFile& file, const std::string& output) {
  return file.metadata.contains(kUnbudgeted) &&
         (" " + file.metadata.at(kUnbudgeted) + " ").find(" " + output + " ") != std::string::npos;
}

void require_a_budget_for_each_row(const TensorFile& file, const Results& expected,
                                   const Results& budgets) {
  for (size_t call = 0; call < expected.size(); ++call) {
    for (const auto& [name, tensor] : expected[call]) {
      if (!budgets[call].contains(name) && lists_as_unbudgeted(file, name)) continue;
      Shape rows = tensor.shape();
      if (!rows.empty()) rows.pop_back();
      if (!budgets[call].contains(name) || (budgets[call].at(name).shape() != rows &&
                                            budgets[call].at(name).shape() != tensor.shape())) {
        reject("{} lacks a budget of shape {}", name, to_string(rows));
      }
    }
  }
}

}  // namespace

bool has_budgets(const Vector& vector, size_t call, const std::string& output) {
  return !vector.budgets.empty() && vector.budgets.begin()->second.at(call).contains(output);
}

Precision stored_precision(PrecisionClass level) {
  const bool narrow_operands = level >= PrecisionClass::tensor_core;
  if (!narrow_operands) return {.level = level};
  return {.level = level, .rounds = {"beta", "normalised"}};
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
  std::set<std::string> unbudgeted;
  for (size_t call = 0; call < vector.expected.size(); ++call) {
    for (const auto& [name, tensor] : vector.expected[call]) {
      if (!has_budgets(vector, call, name)) unbudgeted.insert(name);
    }
  }
  if (!unbudgeted.empty())
    file.metadata[kUnbudgeted] = fmt::format("{}", fmt::join(unbudgeted, " "));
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
    vector.budgets[level].resize(vector.calls.size());
    require_a_budget_for_each_row(file, vector.expected, vector.budgets[level]);
  }
  return vector;
}

}  // namespace assay::golden
