#include <fmt/core.h>

#include <array>
#include <cctype>

#include "assay/bench/comparison.h"

namespace assay::bench {
namespace {

struct Cells {
  std::string before, after, change;
  std::string_view verdict;
};

Cells cells_of(const Comparison& row, const GateOptions& options) {
  constexpr std::array<std::string_view, 6> kVerdicts{"SLOWER", "VANISHED", "unclear",
                                                      "faster", "same",     "new"};
  const auto figure = [&](double value) {
    if (value == 0) return std::string("-");
    return options.by_floor ? fmt::format("{:.3f} x floor", value)
                            : fmt::format("{:.5g} us", value * 1e6);
  };
  const bool has_both = row.before > 0 && row.after > 0;
  return {figure(row.before), figure(row.after),
          has_both ? fmt::format("{:+.1f}%", (row.after / row.before - 1) * 100) : "-",
          kVerdicts.at(static_cast<size_t>(row.change))};
}

std::string conclusion(const std::vector<Comparison>& comparisons, const GateOptions& options) {
  const double percent = options.threshold * 100;
  const Status status = status_of(comparisons);
  if (status == Status::passed)
    return fmt::format("PASSED: nothing is more than {:g}% slower", percent);
  if (status == Status::failed)
    return fmt::format("FAILED: a benchmark is more than {:g}% slower, or has vanished", percent);
  return fmt::format("UNCLEAR: the noise could hide a slowdown of {:g}%. Take more repetitions",
                     percent);
}

// A name comes from a file, and must stay text.
std::string escaped(const std::string& name, bool for_markdown) {
  std::string text;
  for (const unsigned char letter : name) {
    if (for_markdown && std::ispunct(letter) != 0 && letter != '/' && letter != '-') {
      text += fmt::format("&#{};", int{letter});
    } else {
      text += std::iscntrl(letter) != 0 ? ' ' : static_cast<char>(letter);
    }
  }
  return text;
}

}  // namespace

std::string to_text(const std::vector<Comparison>& comparisons, const GateOptions& options) {
  std::string text =
      fmt::format("{:<36} {:>14} {:>14} {:>8}\n", "benchmark", "before", "after", "change");
  for (const Comparison& row : comparisons) {
    const Cells cells = cells_of(row, options);
    text += fmt::format("{:<36} {:>14} {:>14} {:>8}  {}\n", escaped(row.name, false), cells.before,
                        cells.after, cells.change, cells.verdict);
  }
  return text + conclusion(comparisons, options) + "\n";
}

std::string to_markdown(const std::vector<Comparison>& comparisons, const GateOptions& options) {
  std::string text =
      fmt::format("**{}**\n\n| benchmark | before | after | change | |\n|---|--:|--:|--:|---|\n",
                  conclusion(comparisons, options));
  for (const Comparison& row : comparisons) {
    const Cells cells = cells_of(row, options);
    text += fmt::format("| {} | {} | {} | {} | {} |\n", escaped(row.name, true), cells.before,
                        cells.after, cells.change, cells.verdict);
  }
  return text;
}

}  // namespace assay::bench
