#include "assay/fuzz/campaign/corpus.h"

#include <algorithm>
#include <cctype>

#include "assay/core/files.h"
#include "assay/properties/engine/case_file.h"

namespace assay::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFailedPrefix = "failed-";

std::string as_file_name(std::string text) {
  constexpr size_t kLongest = 200;
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return text.substr(text.size() - std::min(text.size(), kLongest));
}

}  // namespace

Corpus::Corpus(const fs::path& root, const Target& target) {
  if (root.empty()) return;
  folder_ = root / target.operation().name / as_file_name(target.name());
  require_writable(folder_ / "probe");
}

std::vector<Corpus::Entry> Corpus::entries() const {
  std::vector<Entry> found;
  if (folder_.empty()) return found;
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    if (path.extension() != ".safetensors") continue;
    found.push_back({path, path.filename().string().starts_with(kFailedPrefix)});
  }
  std::ranges::sort(found, {}, [](const Entry& e) { return std::pair(!e.has_failed, e.path); });
  return found;
}

void Corpus::offer(const Recipe& recipe, double budgets) {
  const auto known = hardest_.find(recipe.family);
  if (budgets <= (known == hardest_.end() ? 0 : known->second.budgets)) return;
  hardest_[recipe.family] = {recipe, budgets};
  if (folder_.empty()) return;
  // With no calls, the file holds the recipe alone.
  write_safetensors(folder_ / ("hardest-" + recipe.family + ".safetensors"),
                    to_file({.recipe = recipe}));
}

void Corpus::keep_failure(const Case& test_case) const {
  if (folder_.empty()) return;
  write_safetensors(folder_ / (kFailedPrefix + file_name(test_case)), to_file(test_case));
}

std::optional<Recipe> Corpus::pick(Random random) const {
  if (hardest_.empty()) return std::nullopt;
  constexpr int kContestants = 4;
  const auto contestant = [&](int round) {
    return &std::next(hardest_.begin(), random[round].below(std::ssize(hardest_)))->second;
  };
  const Hardest* winner = contestant(0);
  for (int round = 1; round < kContestants; ++round) {
    if (contestant(round)->budgets > winner->budgets) winner = contestant(round);
  }
  return winner->recipe;
}

std::vector<fs::path> stored_cases(const fs::path& root) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::path& operation : fs::directory_iterator(root, absent)) {
    for (const fs::path& kernel : fs::directory_iterator(operation, absent)) {
      for (const fs::path& path : fs::directory_iterator(kernel, absent)) {
        if (path.extension() == ".safetensors") found.push_back(path);
      }
    }
  }
  return found;
}

}  // namespace assay::fuzz
