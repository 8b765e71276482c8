#pragma once

#include <string>
#include <utility>
#include <vector>

#include "assay/core/error.h"

namespace assay {

// An operation was given an option that it does not have.
class UnknownOption : public InputError {
 public:
  UnknownOption(const std::string& message, std::vector<std::string> known)
      : InputError(message), known_(std::move(known)) {}

  const std::vector<std::string>& known() const { return known_; }

 private:
  std::vector<std::string> known_;
};

}  // namespace assay
