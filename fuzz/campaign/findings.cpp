#include "assay/fuzz/campaign/findings.h"

#include <sstream>

namespace assay::fuzz {

std::string kind_of(const std::string& check, const std::string& tensor,
                    const std::string& summary) {
  std::string kind = check + " " + tensor + ":";
  std::istringstream words(summary);
  for (std::string word; words >> word;) {
    if (word.find_first_of("0123456789") == std::string::npos && word != "inf") kind += " " + word;
  }
  return kind;
}

size_t add_failure(std::vector<Failure>& failures, const Failure& failure) {
  const std::string kind = kind_of(failure.check, failure.tensor, failure.summary);
  for (size_t i = 0; i < failures.size(); ++i) {
    if (kind_of(failures[i].check, failures[i].tensor, failures[i].summary) != kind) continue;
    failures[i].cases += failure.cases;
    return i;
  }
  failures.push_back(failure);
  return failures.size() - 1;
}

}  // namespace assay::fuzz
