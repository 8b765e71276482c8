// How much of its domain a kernel declined.
#pragma once

#include <map>
#include <string>

#include "assay/core/settings.h"
#include "assay/report/report.h"

namespace assay {

// A kernel may lack one option, and about half of all cases have any one. So the cases that one
// option accounts for are set aside, and the kernel must take most of the rest.
class DeclineCounter {
 public:
  void add(const Settings& options, bool declined);
  Declines total() const;

 private:
  struct Count {
    int64_t offered = 0;
    int64_t declined = 0;
  };

  Count all_;
  std::map<std::string, std::map<std::string, Count>> by_option_;  // Then by value.
};

}  // namespace assay
