// A long search for a failure. Its memory does not grow with the number of cases.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/runner.h"
#include "assay/report/report.h"

namespace assay::fuzz {

// Shard 2 of 3 has the cases 1, 4, 7 and so on.
struct Shard {
  // From "2/3". Throws InputError.
  static Shard parse(const std::string& text);

  int64_t number = 1;
  int64_t count = 1;
};

struct CampaignOptions {
  uint64_t seed = 0;
  // It ends at whichever comes first, or when interrupted().
  std::optional<double> seconds{};
  std::optional<int64_t> cases{};  // Of all shards together, not counting the corpus.
  Shard shard{};
  std::vector<std::string> families{};  // Empty: all.
  bool huge = false;
  bool climb = true;
  std::filesystem::path corpus_folder{};   // Empty: keep none.
  std::filesystem::path failure_folder{};  // Empty: save nothing.
  std::function<void(int64_t done, int64_t total, std::string_view activity)> progress{};
};

Report run_campaign(const Target& target, Runner& runner, const CampaignOptions& options);

}  // namespace assay::fuzz
