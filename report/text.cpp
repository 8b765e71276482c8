#include "assay/report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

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
  for (const char letter : text) {
    if (letter == '\n') {
      result += "\n    ";
    } else {
      result += std::iscntrl(static_cast<unsigned char>(letter)) != 0 ? ' ' : letter;
    }
  }
  return result;
}

std::string family_line(const FamilyResult& family, const TextStyle& style) {
  const int64_t judged = family.passed + family.failed;
  std::vector<std::string> remarks;
  if (family.inconclusive > 0)
    remarks.push_back(fmt::format("{} inconclusive", family.inconclusive));
  if (family.declined > 0) remarks.push_back(fmt::format("{} declined", family.declined));
  if (!family.reason.empty()) remarks.push_back(printable(family.reason));
  if (family.first_wrong_length > 0) {
    remarks.push_back(fmt::format("first wrong at length {}", family.first_wrong_length));
  } else if (family.longest_word > 0) {
    remarks.push_back(fmt::format("right to length {}", family.longest_word));
  }
  const std::string remark = fmt::format("{}", fmt::join(remarks, ": "));
  if (judged == 0) {
    return fmt::format("  {:<18} {}  {}\n", family.name, paint("-   ", kYellow, style),
                       remark.empty() ? "no case ran" : remark);
  }
  return fmt::format("  {:<18} {}  {:>5} {:>8} {:>9.1e}{}{}\n", family.name,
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
  std::string text = fmt::format("\n{} {}  {}  {}\n", paint("FAIL", kRed, style), report.op,
                                 printable(failure.family), printable(failure.summary));
  text += fmt::format("  smallest case: {}\n", failure.smallest_case);
  if (failure.cases > 1) text += fmt::format("  {} cases failed like this\n", failure.cases);
  for (const std::string& hint : failure.hints) text += fmt::format("  {}\n", printable(hint));
  if (!failure.command.empty()) text += fmt::format("  {}\n", printable(failure.command));
  return text;
}

std::string closing_line(const Report& report, const TextStyle& style) {
  const std::string cases = counted(report.judged_cases(), "case");
  const std::string target = printable(report.target);
  const Status status = report.status(style.strict);
  if (status == Status::failed) {
    const auto failed = std::ranges::count_if(report.families, &FamilyResult::failed);
    return fmt::format("{} {}: {} of {} families, {:.0f} s\n", paint("FAILED", kRed, style), target,
                       failed, report.families.size(), report.seconds);
  }
  if (!report.complete) {
    return fmt::format("{} {}: no failure in {}, {:.0f} s\n", paint("INCOMPLETE", kYellow, style),
                       target, cases, report.seconds);
  }
  if (status == Status::nothing_judged) {
    return fmt::format("{} {}: {}\n", paint("NOT JUDGED", kYellow, style), target,
                       report.judged_cases() == 0 ? "no conclusive case ran"
                                                  : "some family had no conclusive case");
  }
  return fmt::format("{} {}: {}, worst {} budgets (limit {}), strictest class {}, {:.0f} s\n",
                     paint("PASSED", kGreen, style), target, cases,
                     format_budgets(report.worst_budgets()), report.limit,
                     report.strictest_precision, report.seconds);
}

}  // namespace

std::string to_text(const Report& report, const TextStyle& style) {
  std::string text =
      fmt::format("{}  {}  on {}, class {}, seed {}\n", report.op, printable(report.target),
                  report.device, report.precision, report.seed);
  text += fmt::format("  {:<24} {:>5} {:>8} {:>9}\n", "family", "cases", "budgets", "relative");
  for (const FamilyResult& family : report.families) text += family_line(family, style);
  std::string properties;
  for (const PropertyResult& result : report.properties) properties += property_line(result, style);
  if (!properties.empty()) text += "  property\n" + properties;
  if (const CampaignPart& part = report.campaign; part.shard_count > 0) {
    text += fmt::format("  campaign: {} of {}; {} replayed, {} drawn, {} climbed\n",
                        part.shards.size() == 1 ? fmt::format("shard {}", part.shards.front())
                                                : counted(std::ssize(part.shards), "shard"),
                        part.shard_count, part.replayed, part.drawn, part.climbed);
  }
  for (const std::string& note : report.notes) text += fmt::format("  note: {}\n", printable(note));
  for (const Failure& failure : report.failures) text += failure_lines(report, failure, style);
  return text + "\n" + closing_line(report, style);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_budgets(double budgets) {
  if (budgets >= 1e50) return "inf";
  if (budgets >= 1e6) return fmt::format("{:.1e}", budgets);
  return fmt::format("{:.{}f}", budgets, budgets < 10 ? 1 : 0);
}

std::string shell_command(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=:,./@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && std::ranges::all_of(word, is_plain)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

}  // namespace assay
