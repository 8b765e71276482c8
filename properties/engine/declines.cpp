#include "assay/properties/engine/declines.h"

#include <fmt/ranges.h>

#include <vector>

namespace assay {

void DeclineCounter::add(const Settings& options, bool declined) {
  const auto count = [&](Count& of) {
    ++of.offered;
    of.declined += declined ? 1 : 0;
  };
  count(all_);
  for (const auto& [name, value] : options) count(by_option_[name][to_string(value)]);
}

Declines DeclineCounter::total() const {
  Declines best{.offered = all_.offered, .declined = all_.declined};
  for (const auto& [name, by_value] : by_option_) {
    std::vector<std::string> never_taken;
    int64_t cases = 0;
    for (const auto& [value, count] : by_value) {
      if (count.declined < count.offered) continue;
      never_taken.push_back(value);
      cases += count.offered;
    }
    if (all_.declined - cases >= best.declined || cases == all_.offered) continue;
    best = {.offered = all_.offered - cases,
            .declined = all_.declined - cases,
            .lacks = fmt::format("{}={}", name, fmt::join(never_taken, ","))};
  }
  return best;
}

}  // namespace assay
