#include "assay/reference/pace/pool_format.h"

#include "assay/core/error.h"

namespace assay::pace {

PoolChoice choose_pool(const Scheme& scheme, int64_t key_heads, int64_t value_heads,
                       const StateShape& shape, const Integers& wide_heads) {
  constexpr int64_t kLargest = 1 << 16;
  const Quantizer& q = scheme.quantizer;
  if (scheme.state != StateType::integer || scheme.wide == Wide::rows || q.grid == Grid::dsq ||
      q.rotate || scheme.rotate_wide || q.fp32_scales || q.free_range || scheme.round_prompt) {
    reject("scheme {} has no packed form: a pool holds integers on a plain grid, in whole heads",
           scheme.name);
  }
  for (const int64_t size : {key_heads, value_heads, shape.key_dim, shape.value_dim}) {
    if (size < 1 || size > kLargest)
      reject("heads and sizes are from 1 to {}, not {}", kLargest, size);
  }
  if (value_heads % key_heads != 0)
    reject("value_heads is {}, which is no multiple of key_heads, {}", value_heads, key_heads);
  if (wide_heads.empty() != (scheme.wide == Wide::none)) {
    reject("scheme {} {}", scheme.name,
           wide_heads.empty() ? "needs wide_heads: `assay calibrate` chooses them"
                              : "has no wide_heads");
  }
  Tensor wide(DType::boolean, {value_heads});
  for (const int64_t head : wide_heads) {
    if (head < 0 || head >= value_heads) {
      reject("wide_heads names head {}, but there are {}: was it chosen for another model?", head,
             value_heads);
    }
    wide.set(head, 1);
  }
  const Settings options = Settings{{"wide_bits", int64_t{scheme.wide_bits}}}.with(scheme.parts());
  return {options, PoolFormat::parse({{"wide", wide}}, options, key_heads, value_heads, shape)};
}

}  // namespace assay::pace
