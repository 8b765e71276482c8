// A way into each parser that we wrote, for libFuzzer.
#pragma once

#include <string>
#include <vector>

namespace assay::fuzz {

struct ParserTarget {
  std::string name;
  // May throw InputError. Anything else that it throws, or that a sanitizer sees, is a bug.
  void (*parse)(const std::string& input);
  std::vector<std::string> (*seeds)();  // Inputs that it accepts.
};

const std::vector<ParserTarget>& parser_targets();

}  // namespace assay::fuzz
