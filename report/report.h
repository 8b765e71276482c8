// What a check found.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

// The values are the program's exit statuses.
enum class Status : uint8_t { passed = 0, failed = 1, bad_input = 2, nothing_judged = 3 };

struct FamilyResult {
  std::string name{};
  // Cases, by how they ended.
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t inconclusive = 0;
  int64_t declined = 0;
  double worst_budgets = 0;
  double relative_error = 0;  // The largest of any output of any case.
  bool applies = true;        // False if it lies outside the kernel's domain, or is an opt-in.
  std::string reason{};       // Why it does not apply, or why a case was declined.
  // For a family of words: the longest that was tried, and where the kernel first decoded one
  // wrongly, or 0. Rounding alone leads there in the end, so it is a measure and no failure.
  int64_t longest_word = 0;
  int64_t first_wrong_length = 0;
  int64_t known = 0;  // Cases that ended in a known failure. They do not count as failed.
  double seconds = 0;
  int64_t partly_conclusive = 0;  // The inconclusive cases in which some head was conclusive.
  std::string summary{};          // What its inputs are like.
};

struct PropertyResult {
  std::string name{};
  bool required = true;  // False for one that a correct kernel may lack, unless it is promised.
  int64_t held = 0;
  int64_t broken = 0;
};

// The error of one output over its budget: a line for each head, say, with a cell for each token.
struct HeatMap {
  struct Cell {
    std::optional<double> budgets{};  // Nothing where the rows are not judged.
    std::string where{};
  };
  struct Line {
    std::string label{};
    std::vector<Cell> cells{};
  };

  std::string tensor{};
  std::string test_case{};
  int64_t rows_per_cell = 1;
  int64_t lines_left_out = 0;
  std::vector<Line> lines{};
  std::string along{};   // What the cells of a line count: "token".
  std::string across{};  // What a line's label counts: "sequence, head".
};

// A failure that the kernel's author has recorded.
struct KnownFailure {
  std::string name{};  // Of a family or a property.
  std::string reason{};
  int64_t cases = 0;
  std::string summary{};  // Of the first of them.
};

struct Failure {
  std::string family{};
  std::string check{};  // "verdict", "guard", "error", "repeated", or a property.
  std::string tensor{};
  std::string summary{};
  double budgets = 0;  // 0 unless the error has a budget.
  std::string smallest_case{};
  std::vector<std::string> hints{};
  std::string file{};                // Empty if the case was not saved.
  std::string command{};             // Reruns the file.
  int64_t cases = 1;                 // How many failing cases of a campaign it stands for.
  std::vector<HeatMap> heat_maps{};  // Of the case before it was shrunk.
  // The failing row's error and its budget, each over the truth's size. 0 unless it has a budget.
  double relative_error = 0;
  double rounding_error = 0;
  std::string family_summary{};  // What the family's inputs are like.
  std::string script{};          // Shows the fault without assay. Empty if none was written.
};

// Which part of a campaign a report covers, and where its cases came from.
struct CampaignPart {
  int64_t shard_count = 0;        // 0 for a check.
  std::vector<int64_t> shards{};  // Counted from 1.
  int64_t replayed = 0;
  int64_t drawn = 0;
  int64_t climbed = 0;
};

// Of the cases inside the kernel's domain, those with an option that it lacks aside.
struct Declines {
  bool are_most() const { return 2 * declined > offered; }

  int64_t offered = 0;
  int64_t declined = 0;
  std::string lacks{};  // "l2norm=true"
};

// What the verdict covers.
struct Extent {
  void include(const Extent& other);

  // Of the cases that passed or failed.
  std::set<std::string> types{};
  std::map<std::string, int64_t> largest{};
  Declines declines{};
};

struct Report {
  // With `strict`, every family that applies needs a case with a conclusive head.
  Status status(bool strict = false) const;
  int64_t judged_cases() const;
  double worst_budgets() const;

  std::string op{};
  std::string target{};
  std::string device{};
  std::string precision{};
  std::string strictest_precision{};  // That the kernel met on every case. Empty after a failure.
  uint64_t seed = 0;
  double limit = 0;  // In budgets.
  double seconds = 0;
  double kernel_seconds = 0;
  std::vector<FamilyResult> families{};
  std::vector<PropertyResult> properties{};
  std::vector<Failure> failures{};
  std::vector<std::string> notes{};
  // False if it was interrupted, ran out of time or lacks a shard. It then cannot pass.
  bool complete = true;
  CampaignPart campaign{};
  std::vector<KnownFailure> known{};
  std::vector<HeatMap> heat_maps{};  // Of the worst case that passed.
  Extent extent{};
};

// A failure outranks a check that judged nothing, which outranks a pass.
Status overall_status(const std::vector<Report>& reports, bool strict = false);
std::string_view name_of(Status status);

}  // namespace assay
