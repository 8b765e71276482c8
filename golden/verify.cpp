#include "assay/golden/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "assay/properties/engine/tally.h"
#include "assay/report/text.h"

namespace assay::golden {
namespace {

// Both are relative to a tensor's largest element. The second allows for inputs such as √3/2,
// which a derivation has exactly and a file has in fp32.
constexpr double kFp64Tolerance = 1e-12;
constexpr double kByHandTolerance = 1e-6;
// As in the verdict, this stands for an error that is not finite.
constexpr double kEnormous = 1e100;

std::optional<std::string> first_miss(const Results& answers, const Results& results,
                                      double tolerance, const char* source) {
  for (size_t call = 0; call < answers.size(); ++call) {
    for (const auto& [name, answer] : answers[call]) {
      const Tensor& result = results.at(call).at(name);
      if (result.shape() != answer.shape()) return name + " has another shape";
      double largest = 0;
      for (const double value : answer.values()) largest = std::fmax(largest, std::abs(value));
      for (int64_t i = 0; i < answer.size(); ++i) {
        const double wanted = answer.get(i);
        if (std::isnan(wanted) || std::abs(result.get(i) - wanted) <= tolerance * largest) continue;
        return fmt::format("element {} of {} is {}, and {} {}", i, name, result.get(i), wanted,
                           source);
      }
    }
  }
  return std::nullopt;
}

// The rule of docs/golden.md, on one output. It adds to `verdict`.
void judge_rows(const Operation& operation, const Vector& vector, size_t call,
                const std::string& name, const Tensor& result, const Tensor& budgets,
                Verdict& verdict) {
  const Tensor& expected = vector.expected[call].at(name);
  const int64_t columns = expected.size() / std::max<int64_t>(budgets.size(), 1);
  double error_squares = 0;
  double signal_squares = 0;
  double worst = 0;
  std::optional<int64_t> first_failure;
  for (int64_t row = 0; row < budgets.size(); ++row) {
    if (std::isinf(budgets.get(row))) continue;
    double squares = 0;
    for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
      squares += std::pow(std::fmin(std::abs(result.get(i) - expected.get(i)), kEnormous), 2);
      signal_squares += std::pow(expected.get(i), 2);
    }
    error_squares += squares;
    const double error = std::sqrt(squares / static_cast<double>(columns));
    worst = std::max(worst, std::fmin(error / budgets.get(row), kEnormous));
    if (worst > kBudgetLimit && !first_failure) first_failure = row * columns;
  }
  if (signal_squares > 0) {
    verdict.relative_error = std::max(
        verdict.relative_error, std::fmin(std::sqrt(error_squares / signal_squares), kEnormous));
  }
  if (first_failure && worst > verdict.budgets) {
    verdict.outcome = Outcome::failed;
    verdict.finding = {
        .check = "verdict",
        .tensor = name,
        .summary = worst < kEnormous / 2 ? fmt::format("{} is {}", name, off_by(worst, 0, 0))
                                         : name + " is not finite",
        .budgets = worst,
        .where = "starts in the row of " +
                 operation.locate(vector.calls[call], name, expected.shape(), *first_failure)};
  }
  verdict.budgets = std::max(verdict.budgets, worst);
}

std::optional<Complaint> inexact(const Operation& operation, const Call& call,
                                 const std::string& name, const Tensor& result,
                                 const Tensor& expected) {
  const auto index = first_difference(result, expected);
  if (!index) return std::nullopt;
  const auto [found, wanted] = told_apart(result.get(*index), expected.get(*index));
  return Complaint{
      name, name + " is wrong where nothing is rounded",
      fmt::format("starts at {}: it is {}, and should be {}",
                  operation.locate(call, name, expected.shape(), *index), found, wanted)};
}

// The outputs that have no budgets.
std::optional<Finding> judge_others(const Operation& operation, const Vector& vector,
                                    const Results& results, PrecisionClass level) {
  const auto finding = [](const char* check, const Complaint& fault) {
    return Finding{
        .check = check, .tensor = fault.tensor, .summary = fault.summary, .where = fault.where};
  };
  bool any_custom = false;
  for (size_t index = 0; index < vector.calls.size(); ++index) {
    const Call& call = vector.calls[index];
    bool is_custom = false;
    for (const auto& [name, expected] : vector.expected[index]) {
      if (has_budgets(vector, index, name)) continue;
      if (operation.judge_kind(name, expected) == JudgeKind::custom) {
        is_custom = true;
      } else if (const auto fault =
                     inexact(operation, call, name, results.at(index).at(name), expected)) {
        return finding("verdict", *fault);
      }
    }
    if (!is_custom) continue;
    any_custom = true;
    if (const auto fault = operation.own.judge(call, results.at(index), stored_precision(level)))
      return finding("verdict", *fault);
  }
  // Elsewhere the stored answers cover what must stay as it is.
  const auto stray = any_custom && operation.own.stray_write
                         ? operation.own.stray_write(vector.calls, results)
                         : std::nullopt;
  return stray ? std::optional(finding("guard", *stray)) : std::nullopt;
}

Verdict judge(const Operation& operation, const Vector& vector, const Results& results,
              PrecisionClass level) {
  if (const auto finding = judge_others(operation, vector, results, level))
    return {.outcome = Outcome::failed, .finding = *finding};
  Verdict verdict;
  for (size_t call = 0; call < vector.calls.size(); ++call) {
    for (const auto& [name, budgets] : vector.budgets.at(level)[call]) {
      judge_rows(operation, vector, call, name, results.at(call).at(name), budgets, verdict);
    }
  }
  return verdict;
}

Verdict by_stored_answers(const Tester& tester, const Vector& vector) {
  const Target& target = tester.target();
  const Operation& operation = target.operation();
  const Results results = tester.run({.calls = vector.calls});
  Verdict verdict =
      judge(operation, vector, results, target.declaration.precision_for(vector.calls).level);
  for (const PrecisionClass level : kClasses) {
    if (verdict.outcome != Outcome::passed || verdict.strictest) break;
    if (judge(operation, vector, results, level).outcome == Outcome::passed)
      verdict.strictest = level;
  }
  return verdict;
}

// Other conventions change the answers, and more rounding changes the budgets.
bool stored_answers_apply(const Declaration& declared) {
  const Precision& asked = declared.precision;
  const Precision stored = stored_precision(asked.level);
  return declared.conventions.empty() && asked.chunk_rows <= stored.chunk_rows &&
         std::ranges::includes(stored.rounds, asked.rounds);
}

Failure failure_of(const Operation& operation, const Vector& vector, const Finding& finding) {
  Failure failure{.family = vector.name,
                  .check = finding.check,
                  .tensor = finding.tensor,
                  .summary = finding.summary,
                  .budgets = finding.budgets,
                  .smallest_case = operation.phrase(vector.calls)};
  if (!finding.where.empty()) failure.hints.push_back(finding.where);
  failure.hints.push_back("the vector is for: " + vector.fault);
  return failure;
}

}  // namespace

std::optional<std::string> fault_in_reference(const Vector& vector, const Results& results) {
  const auto miss = first_miss(vector.by_hand, results, kByHandTolerance, "by hand");
  return miss ? miss : first_miss(vector.expected, results, kFp64Tolerance, "at 50 digits");
}

Report verify(const Target& target, Runner& runner, const std::vector<Vector>& vectors) {
  const Tester tester(target, runner);
  Tally tally(target, 0);
  const bool stored = stored_answers_apply(target.declaration);
  if (!stored) {
    tally.note(
        "the stored answers do not cover this kernel's conventions or roundings, so the answers to "
        "the vectors' inputs were computed anew");
  }
  for (const Vector& vector : vectors) {
    if (vector.op != target.operation().name) continue;
    const Case test_case{
        .recipe = {vector.op, vector.name}, .calls = vector.calls, .generated = false};
    Verdict verdict = stored ? verdict_of([&] { return by_stored_answers(tester, vector); })
                             : tester.test(test_case, {.strictest_from = tally.strictest()});
    if (stored) describe(target.operation(), vector.calls.front(), verdict);
    if (is_cut_short(verdict)) break;
    tally.add(vector.name, verdict);
    if (verdict.outcome == Outcome::failed) {
      tally.add(failure_of(target.operation(), vector, verdict.finding));
    }
  }
  Report report = tally.finish(runner.kernel_seconds());
  report.properties.clear();
  return report;
}

}  // namespace assay::golden
