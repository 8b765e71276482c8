// For an operation that was inferred from an example. Its kernel has declared no domain, so it may
// refuse any size or layout but the example's.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/declaration.h"

namespace assay {

class Refusals {
 public:
  void add(const std::string& reason);
  // One for each kind of reason.
  std::vector<std::string> notes() const;

 private:
  struct Entry {
    std::string first;
    int64_t cases = 0;
  };

  std::map<std::string, Entry> by_wording_;  // Without its digits.
};

// The same family's values at sizes that are more like the example's, the least changed first.
std::vector<Recipe> nearer_the_example(const Declaration& declaration, const Recipe& refused);

}  // namespace assay
