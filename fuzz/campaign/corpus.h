// What a campaign leaves for the next: each family's hardest passing case, and the failures.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/core/random.h"
#include "assay/properties/engine/target.h"

namespace assay::fuzz {

// Each entry is a case file that is written whole, so shards may share the folder.
class Corpus {
 public:
  struct Entry {
    std::filesystem::path path;
    bool has_failed;
  };

  // The target has a folder of its own under `root`. If that is empty, nothing is stored.
  // Throws InputError if the folder cannot be written.
  Corpus(const std::filesystem::path& root, const Target& target);

  // What is stored now, failures first.
  std::vector<Entry> entries() const;
  // Keeps the recipe if it is its family's hardest so far.
  void offer(const Recipe& recipe, double budgets);
  void keep_failure(const Case& test_case) const;
  // One of the kept recipes. The harder it is, the likelier.
  std::optional<Recipe> pick(Random random) const;

 private:
  struct Hardest {
    Recipe recipe;
    double budgets = 0;
  };

  std::filesystem::path folder_;
  std::map<std::string, Hardest> hardest_;
};

// The files of every kernel's corpus under this folder, which need not exist.
std::vector<std::filesystem::path> stored_cases(const std::filesystem::path& root);

}  // namespace assay::fuzz
