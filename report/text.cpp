#include "assay/report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "assay/report/escape.h"

namespace assay {
namespace {

constexpr std::string_view kRed = "31";
constexpr std::string_view kGreen = "32";
constexpr std::string_view kYellow = "33";

std::string paint(std::string_view text, std::string_view colour, const TextStyle& style) {
  return style.colour ? fmt::format("\033[{}m{}\033[0m", colour, text) : std::string(text);
}

// A kernel's name or error text must not steer the terminal, or pass for a line of the report.
std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : plain_text(text)) {
    if (letter == '\n') {
      result += "\n    ";
    } else {
      result += letter;
    }
  }
  return result;
}

std::string family_line(const FamilyResult& family, const TextStyle& style) {
  const int64_t judged = family.passed + family.failed;
  const std::string name = printable(family.name);
  const std::string remark = printable(remark_on(family));
  if (judged == 0)
    return fmt::format("  {:<18} {}  {}\n", name, paint("-   ", kYellow, style), remark);
  return fmt::format("  {:<18} {}  {:>5} {:>8} {:>9.1e}{}{}\n", name,
                     family.failed > 0 ? paint("FAIL", kRed, style) : paint("ok  ", kGreen, style),
                     judged, format_budgets(family.worst_budgets), family.relative_error,
                     remark.empty() ? "" : "  ", remark);
}

std::string property_line(const PropertyResult& property, const TextStyle& style) {
  const int64_t tried = property.held + property.broken;
  if (tried == 0) return "";
  if (property.broken == 0) {
    return fmt::format("  {:<18} {}  {:>5}\n", property.name, paint("ok  ", kGreen, style), tried);
  }
  return fmt::format("  {:<18} {}  {:>5}  broken in {}{}\n", property.name,
                     property.required ? paint("FAIL", kRed, style) : paint("no  ", kYellow, style),
                     tried, property.broken, property.required ? "" : ", and not promised");
}

std::string failure_lines(const Report& report, const Failure& failure, const TextStyle& style) {
  std::string text =
      fmt::format("{} {}  {}  {}\n", paint("FAIL", kRed, style), printable(report.op),
                  printable(failure.family), printable(failure.summary));
  for (const std::string& line : details_of(failure))
    text += fmt::format("  {}\n", printable(line));
  if (failure.command.empty()) return text;
  text += fmt::format("  to try this case again{}:\n    {}\n",
                      failure.script.empty() ? "" : ", with assay or without it",
                      printable(failure.command));
  if (failure.script.empty()) return text;
  return text + fmt::format("    {}\n", printable(shell_command({"python", failure.script})));
}

// Each part ends with an empty line.
std::string failures_of(const Report& report, const TextStyle& style) {
  std::string text;
  for (size_t i = style.failures_shown; i < report.failures.size(); ++i) {
    text += failure_lines(report, report.failures[i], style) + "\n";
  }
  const std::vector<std::string> others = other_failures(report);
  if (others.empty()) return text;
  text +=
      "These families fail too, perhaps from the same fault. Check one alone for its details.\n";
  for (const std::string& line : others) text += fmt::format("  {}\n", printable(line));
  return text + "\n";
}

std::string closing_line(const Report& report, const TextStyle& style) {
  const Status status = report.status(style.strict);
  const std::string_view colour = status == Status::failed ? kRed : kYellow;
  const auto [word, sentence] = conclusion_of(report, style.strict);
  return fmt::format("{} {}: {}\n", paint(word, status == Status::passed ? kGreen : colour, style),
                     printable(report.target), printable(sentence));
}

std::string tables_of(const Report& report, const TextStyle& style) {
  std::string text =
      fmt::format("  {:<24} {:>5} {:>8} {:>9}\n", "family", "cases", "budgets", "relative");
  for (const FamilyResult& family : report.families) text += family_line(family, style);
  std::string properties;
  for (const PropertyResult& result : report.properties) properties += property_line(result, style);
  return properties.empty() ? text : text + "  property\n" + properties;
}

// What the table would tell of them.
std::string declines_of(const Report& report) {
  constexpr size_t kMostReasons = 3;
  std::set<std::string> reasons;
  std::string text;
  for (const FamilyResult& family : report.families) {
    if (family.declined == 0 || family.failed > 0 || reasons.size() == kMostReasons) continue;
    if (reasons.insert(family.reason).second)
      text += fmt::format("  declined: {}\n", printable(family.reason));
  }
  return text;
}

}  // namespace

std::string to_text(const Report& report, const TextStyle& style) {
  std::string text = failures_of(report, style);
  text += fmt::format("{} on {}, precision class {}, seed {}\n", printable(report.op),
                      printable(report.device), printable(report.precision), report.seed);
  // Where too little was judged, only the table says why.
  const bool lacks_cases = report.complete && report.status(style.strict) == Status::nothing_judged;
  text += style.verbose || lacks_cases ? tables_of(report, style) : declines_of(report);
  if (const CampaignPart& part = report.campaign; part.shard_count > 0) {
    text += fmt::format("  campaign: {} of {}; {} replayed, {} drawn, {} climbed\n",
                        part.shards.size() == 1 ? fmt::format("shard {}", part.shards.front())
                                                : counted(std::ssize(part.shards), "shard"),
                        part.shard_count, part.replayed, part.drawn, part.climbed);
  }
  for (const std::string& note : notes_of(report))
    text += fmt::format("  note: {}\n", printable(note));
  if (const std::string extent = extent_of(report); !extent.empty())
    text += printable(extent) + "\n";
  return text + closing_line(report, style);
}

std::string to_brief_text(const Report& report, const TextStyle& style) {
  return failures_of(report, style) + closing_line(report, style);
}

std::string failure_text(const Report& report, const Failure& failure, const TextStyle& style) {
  return failure_lines(report, failure, style);
}

}  // namespace assay
