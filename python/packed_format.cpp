// What assay.ops needs to know of a scheme.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "assay/properties/pace/operations.h"
#include "assay/python/parts.h"
#include "assay/reference/pace/layout.h"
#include "assay/reference/pace/pool_format.h"

namespace assay::python {
namespace {

// The options as a plugin gets them, and the bytes of one sequence's states and of a slot.
std::tuple<std::map<std::string, int64_t>, int64_t, int64_t> packed_format(
    const std::string& scheme, int64_t key_heads, int64_t value_heads, int64_t key_dim,
    int64_t value_dim, const Integers& wide_heads) {
  const auto [options, format] = pace::choose_pool(pace::Scheme::parse(scheme), key_heads,
                                                   value_heads, {key_dim, value_dim}, wide_heads);
  std::map<std::string, int64_t> numbers;
  for (const std::string& name : pace::PoolFormat::option_names())
    numbers[name] = static_cast<int64_t>(pace::decode_operation().option_number(options, name));
  return {numbers, pace::StateLayout(format.states).bytes, pace::SlotLayout(format).bytes};
}

}  // namespace

void define_packed_format(nanobind::module_& module) { module.def("packed_format", packed_format); }

}  // namespace assay::python
