#include "assay/cli/power_module.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/fuzz/false_alarms.h"
#include "assay/fuzz/power.h"
#include "assay/properties/catalogue.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::cli {
namespace {

using fuzz::Catch;
using Names = std::vector<std::string>;
using Catches = std::vector<std::optional<FailingCase>>;

template <class Named>
void require_known(const Names& names, std::vector<Named> fuzz::Suite::* items, const char* flag) {
  Names known;
  for (const fuzz::Suite& suite : fuzz::suites()) {
    for (const Named& item : suite.*items) known.push_back(item.name);
  }
  for (const std::string& name : names) {
    if (std::ranges::find(known, name) == known.end()) {
      reject("{}: there is no '{}'. Use one of {}", flag, name, fmt::join(known, ", "));
    }
  }
}

// All of them if `names` is empty.
template <class Named>
std::vector<Named> chosen(std::vector<Named> items, const Names& names) {
  std::erase_if(items, [&](const Named& item) {
    return !names.empty() && std::ranges::find(names, item.name) == names.end();
  });
  return items;
}

Catches catch_each(const fuzz::Suite& suite, const std::vector<fuzz::FaultyKernel>& faults,
                   const PowerArguments& arguments) {
  Catches catches(faults.size());
  ProgressLine progress;
  std::mutex mutex;
  int64_t done = 0;
  parallel_for(std::ssize(faults), [&](int64_t index) {
    catches[index] = fuzz::first_catch(suite, faults[index], arguments.seed, arguments.shrink);
    const std::scoped_lock lock(mutex);
    progress.show(++done, std::ssize(faults), faults[index].name);
  });
  return catches;
}

std::string caught_by(const std::optional<FailingCase>& failing) {
  if (!failing) return "MISSED";
  const std::string& check = failing->finding.check;
  return check == "verdict" ? failing->test_case.recipe.family : check;
}

std::string_view word_for(Catch outcome) {
  if (outcome == Catch::left_out) return "-";
  return outcome == Catch::caught ? "caught" : "missed";
}

void print_medians(const fuzz::Suite& suite, const Catches& catches) {
  Names medians;
  for (const std::string& trait : suite.size_traits) {
    Integers sizes;
    for (const auto& failing : catches) {
      if (!failing) continue;
      sizes.push_back(suite.operation->describe(failing->test_case.calls.front()).integer(trait));
    }
    if (sizes.empty()) return;
    std::ranges::sort(sizes);
    medians.push_back(
        fmt::format("{} {} (largest {})", trait, sizes[sizes.size() / 2], sizes.back()));
  }
  print_out(fmt::format("  median shrunk case: {}\n", fmt::join(medians, ", ")));
}

// True if a default check caught every fault.
bool print_power(const fuzz::Suite& suite, const PowerArguments& arguments) {
  const auto faults = chosen(suite.faults, arguments.faults);
  if (faults.empty()) return true;
  const Catches catches = catch_each(suite, faults, arguments);
  Names lines{fmt::format("  {:<14} {:<35} {:<17}", "kind", "fault", "assay")};
  for (size_t i = 0; i < faults.size(); ++i) {
    lines.push_back(fmt::format("  {:<14} {:<35} {:<17}", faults[i].kind, faults[i].name,
                                caught_by(catches[i])));
  }
  const int64_t caught = std::ranges::count_if(catches, &Catches::value_type::has_value);
  Names totals{fmt::format("  {:<17} caught {} of {}", "assay", caught, faults.size())};

  auto rules = chosen(suite.rules, arguments.rules);
  if (arguments.no_rules) rules.clear();
  for (size_t at = 0; at < rules.size(); ++at) {
    const fuzz::TestRule& rule = rules[at];
    ProgressLine progress;
    progress.show(static_cast<int64_t>(at), std::ssize(rules), rule.name);
    const auto [outcomes, false_alarms] = fuzz::score_rule(suite, rule, faults, arguments.seed);
    const size_t width = std::max<size_t>(rule.name.size(), 6);
    lines[0] += fmt::format(" {:<{}}", rule.name, width);
    for (size_t i = 0; i < faults.size(); ++i) {
      lines[i + 1] += fmt::format(" {:<{}}", word_for(outcomes[i]), width);
    }
    totals.push_back(fmt::format(
        "  {:<17} caught {} of {}", rule.name, std::ranges::count(outcomes, Catch::caught),
        std::ssize(outcomes) - std::ranges::count(outcomes, Catch::left_out)));
    if (false_alarms > 0) {
      totals.back() += fmt::format(", without {} that the sound kernel fails too",
                                   counted(false_alarms, "case"));
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  print_out(fmt::format("{}  planted faults, seed {}\n{}\n\n{}\n", suite.operation->name,
                        arguments.seed, fmt::join(lines, "\n"), fmt::join(totals, "\n")));
  if (arguments.shrink) print_medians(suite, catches);
  return caught == std::ssize(faults);
}

// True if there was none.
bool print_false_alarms(const fuzz::Suite& suite, const PowerArguments& arguments) {
  const auto cases = static_cast<int64_t>(arguments.false_alarms);
  const auto records = [&] {
    ProgressLine progress;
    return fuzz::seek_false_alarms(suite, cases, arguments.seed, [&](int64_t done) {
      progress.show(done, cases, "correct kernels");
    });
  }();
  print_out(fmt::format("{}  correct kernels, seed {}\n  {:<38} {:>6} {:>12} {:>6} {:>8}\n",
                        suite.operation->name, arguments.seed, "kernel", "passed", "inconclusive",
                        "failed", "budgets"));
  int64_t alarms = 0;
  for (const fuzz::KernelRecord& record : records) {
    print_out(fmt::format("  {:<38} {:>6} {:>12} {:>6} {:>8}  {}\n", record.name, record.passed,
                          record.inconclusive, record.alarms.size(),
                          format_budgets(record.worst_budgets), record.worst_family));
    for (const std::string& alarm : record.alarms) print_out(fmt::format("    {}\n", alarm));
    alarms += std::ssize(record.alarms);
  }
  print_out(fmt::format("\n  {} in {}\n", counted(alarms, "false alarm"), counted(cases, "case")));
  return alarms == 0;
}

Status run_power(const PowerArguments& arguments) {
  constexpr uint64_t kMostCases = 1'000'000'000;
  require_known(arguments.faults, &fuzz::Suite::faults, "--fault");
  require_known(arguments.rules, &fuzz::Suite::rules, "--rule");
  if (arguments.no_rules && !arguments.rules.empty()) reject("--rule contradicts --no-rules");
  if (arguments.false_alarms > kMostCases) reject("--false-alarms takes at most {}", kMostCases);
  const bool of_correct_kernels = arguments.false_alarms > 0;
  if (of_correct_kernels &&
      (arguments.shrink || !arguments.faults.empty() || !arguments.rules.empty())) {
    reject("--false-alarms runs no faulty kernel, so it takes no --fault, --rule or --shrink");
  }
  bool held = true;
  for (const fuzz::Suite& suite : fuzz::suites()) {
    if (!arguments.op.empty() && suite.operation != &find_operation(arguments.op, operations()))
      continue;
    if (!arguments.op.empty() && !arguments.faults.empty() &&
        chosen(suite.faults, arguments.faults).empty()) {
      reject("--fault: {} has no '{}'", arguments.op, arguments.faults.front());
    }
    held &= (of_correct_kernels ? print_false_alarms : print_power)(suite, arguments);
  }
  return held ? Status::passed : Status::failed;
}

}  // namespace
}  // namespace assay::cli

assay::Status assay_run_power(const assay::cli::PowerArguments& arguments) {
  return assay::cli::run_power(arguments);
}
