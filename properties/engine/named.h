#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace assay {

// Null if there is none of this name.
template <class Named>
const Named* find_named(const std::vector<Named>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Named::name);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace assay
