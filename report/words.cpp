// The words that every form of the report shares.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "assay/report/escape.h"
#include "assay/report/text.h"

namespace assay {
namespace {

// "; 3 declined, 2 inconclusive, 1 family skipped"
std::string not_judged(const Report& report) {
  int64_t declined = 0;
  int64_t inconclusive = 0;
  int64_t skipped = 0;
  for (const FamilyResult& family : report.families) {
    declined += family.declined;
    inconclusive += family.inconclusive;
    skipped +=
        family.passed + family.failed + family.known + family.declined + family.inconclusive == 0
            ? 1
            : 0;
  }
  std::vector<std::string> parts;
  if (declined > 0) {
    const std::string& lacks = report.extent.declines.lacks;
    parts.push_back(fmt::format("{} declined{}", declined,
                                lacks.empty() ? "" : fmt::format(" (it takes no {})", lacks)));
  }
  if (inconclusive > 0) parts.push_back(fmt::format("{} inconclusive", inconclusive));
  if (skipped > 0) {
    parts.push_back(fmt::format("{} {} skipped", skipped, skipped == 1 ? "family" : "families"));
  }
  return parts.empty() ? "" : fmt::format("; {}", fmt::join(parts, ", "));
}

std::string why_not_judged(const Report& report) {
  if (report.judged_cases() == 0) return "no conclusive case ran";
  if (!report.extent.declines.are_most()) return "some family had no conclusive case";
  return fmt::format(
      "it declined most of its domain, and passed {}. Declare what it covers with --domain",
      counted(report.judged_cases(), "case"));
}

// With two digits that count.
std::string percentage(double fraction) {
  const double percent = 100 * fraction;
  if (percent < 1e-6 || percent >= 1e5) return fmt::format("{:.1e}%", percent);
  const int decimals = 1 - static_cast<int>(std::floor(std::log10(percent)));
  return fmt::format("{:.{}f}%", percent, std::max(decimals, 0));
}

// Such a word would not survive being printed, so its bytes are spelt out.
std::string quoted_by_code(const std::string& word) {
  std::string text = "$'";
  for (const unsigned char letter : word) {
    text += std::isalnum(letter) != 0 ? std::string(1, static_cast<char>(letter))
                                      : fmt::format("\\{:03o}", int{letter});
  }
  return text + "'";
}

}  // namespace

Conclusion conclusion_of(const Report& report, bool strict) {
  const std::string cases = counted(report.judged_cases(), "case");
  const Status status = report.status(strict);
  const std::string rest = not_judged(report);
  if (status == Status::failed) {
    const auto failed = std::ranges::count_if(report.families, &FamilyResult::failed);
    if (failed == 0 && report.failures.front().check == "known") {
      return {"FAILED", "the list of known failures is out of date"};
    }
    return {"FAILED", fmt::format("wrong on {} of {} families of inputs, {:.0f} s{}", failed,
                                  report.families.size(), report.seconds, rest)};
  }
  if (!report.complete) {
    return {"INCOMPLETE", fmt::format("no failure in {}, {:.0f} s{}", cases, report.seconds, rest)};
  }
  if (status == Status::nothing_judged) return {"NOT JUDGED", why_not_judged(report) + rest};
  const int64_t known = std::ranges::count_if(report.known, &KnownFailure::cases);
  return {"PASSED",
          fmt::format("{}{}, worst error {} times what rounding explains (limit {}), strictest "
                      "class {}, {:.0f} s{}",
                      cases, known == 0 ? "" : " beside " + counted(known, "known failure"),
                      format_budgets(report.worst_budgets()), report.limit,
                      report.strictest_precision, report.seconds, rest)};
}

std::string extent_of(const Report& report) {
  const Extent& extent = report.extent;
  std::vector<std::string> sizes;
  sizes.reserve(extent.largest.size());
  for (const auto& [name, size] : extent.largest) sizes.push_back(fmt::format("{}={}", name, size));
  if (extent.types.empty() && sizes.empty()) return "";
  return fmt::format("judged{}{}{}{}", extent.types.empty() ? "" : " in ",
                     fmt::join(extent.types, ", "), sizes.empty() ? "" : " up to ",
                     fmt::join(sizes, ", "));
}

std::string remark_on(const FamilyResult& family) {
  std::vector<std::string> remarks;
  if (family.known > 0) remarks.push_back(counted(family.known, "known failure"));
  if (family.inconclusive > 0)
    remarks.push_back(fmt::format("{} inconclusive", family.inconclusive));
  if (family.declined > 0) remarks.push_back(fmt::format("{} declined", family.declined));
  if (!family.reason.empty()) remarks.push_back(family.reason);
  if (family.first_wrong_length > 0) {
    remarks.push_back(fmt::format("first wrong at length {}", family.first_wrong_length));
  } else if (family.longest_word > 0) {
    remarks.push_back(fmt::format("right to length {}", family.longest_word));
  }
  if (remarks.empty() && family.passed + family.failed == 0) return "no case ran";
  return fmt::format("{}", fmt::join(remarks, ": "));
}

std::vector<std::string> other_failures(const Report& report) {
  struct Way {
    std::string kind;
    std::string example;
    std::vector<std::string> families{};
  };
  std::vector<Way> ways;
  for (const FamilyResult& family : report.families) {
    if (family.failed == 0 ||
        std::ranges::count(report.failures, family.name, &Failure::family) > 0)
      continue;
    std::string kind = family.reason;
    std::erase_if(kind, [](unsigned char letter) { return std::isalpha(letter) == 0; });
    auto way = std::ranges::find(ways, kind, &Way::kind);
    if (way == ways.end()) way = ways.insert(way, {.kind = kind, .example = family.reason});
    way->families.push_back(family.name);
  }
  std::vector<std::string> lines;
  for (const auto& [kind, example, families] : ways) {
    lines.push_back(fmt::format("{}: {}", families.front(), example));
    if (families.size() == 1) continue;
    lines.back() +=
        fmt::format(". Likewise {}", fmt::join(families.begin() + 1, families.end(), ", "));
  }
  return lines;
}

std::vector<std::string> details_of(const Failure& failure) {
  std::vector<std::string> lines;
  if (!failure.family_summary.empty()) lines.push_back("inputs: " + failure.family_summary);
  if (!failure.smallest_case.empty()) lines.push_back("smallest case: " + failure.smallest_case);
  if (failure.cases > 1) lines.push_back(fmt::format("{} cases failed like this", failure.cases));
  lines.insert(lines.end(), failure.hints.begin(), failure.hints.end());
  return lines;
}

std::vector<std::string> notes_of(const Report& report) {
  std::vector<std::string> notes = report.notes;
  for (const KnownFailure& known : report.known) {
    if (known.cases == 0) continue;
    notes.push_back(
        fmt::format("known failure of {} ({}): {}", known.name, known.reason, known.summary));
  }
  return notes;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_budgets(double budgets) {
  if (budgets >= 1e50) return "inf";
  if (budgets >= 1e6) return fmt::format("{:.1e}", budgets);
  return fmt::format("{:.{}f}", budgets, budgets < 10 ? 1 : 0);
}

std::string off_by(double budgets, double relative_error, double rounding_error) {
  // Where the truth is zero, or is lost in the rounding, a share of it says nothing.
  if (rounding_error > 0 && rounding_error < 1 && relative_error > rounding_error) {
    return fmt::format("{} off; rounding explains {}", percentage(relative_error),
                       percentage(rounding_error));
  }
  if (budgets > 1e12) return "off where rounding explains no error";
  return fmt::format("off by {} times what rounding explains", format_budgets(budgets));
}

std::pair<std::string, std::string> told_apart(double a, double b) {
  constexpr int kMostDigits = 17;
  // A NaN's sign depends on the processor, and means nothing.
  if (std::isnan(a)) a = NAN;
  for (int digits = 6;; ++digits) {
    std::pair texts{fmt::format("{:.{}g}", a, digits), fmt::format("{:.{}g}", b, digits)};
    if (texts.first != texts.second || digits == kMostDigits) return texts;
  }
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
    if (word.find('\n') != std::string::npos || plain_text(word) != word) {
      line += quoted_by_code(word);
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

}  // namespace assay
