// The forward pass is one sweep over the state's columns.
#include "assay/gpu/delta/portable.cuh"

namespace assay::gpu {
namespace portable {
namespace {

template <int Length>
struct ForwardRow : StagedRow<Length> {
  float value[Length];
};

template <int Length>
__global__ void __launch_bounds__(kThreads)
    delta_prefill_portable(const __grid_constant__ DeltaPrefill a) {
  using Row = ForwardRow<Length>;
  __shared__ Row staged[kStagedRows];
  for_each_item(a, a.value_dim, [&](const Item& item) {
    LinePart<Length> column;
    column.template load<true>(a, item, a.initial_state);
    const auto load = [&](Row& to, int64_t row) {
      to.load(a, row, item.head);
      stage(a.v, a.type, row, item.head, a.value_dim, false, to.value);
    };
    sweep(a, item.sequence, false, staged, load, [&](const Row& row) {
      column.scale(row.decay);
      column.add(row.beta * (row.value[item.line()] - column.dot(row.key)), row.key);
      if (row.read_token < 0) return;
      const float output = a.scale * column.dot(row.query);
      if (item.is_first_lane() && item.line() < a.value_dim) {
        store_float(a.o.data, a.type, offset(a.o, row.read_token, item.head, item.line()), output);
      }
    });
    column.store_column(a, item, a.final_state);
  });
}

}  // namespace
}  // namespace portable

cudaError_t launch_portable(const DeltaPrefill& a, cudaStream_t stream) {
  using namespace portable;
  return with_length(a, [&](auto length) {
    delta_prefill_portable<length.value><<<blocks_for(a, a.value_dim), kThreads, 0, stream>>>(a);
  });
}

}  // namespace assay::gpu
