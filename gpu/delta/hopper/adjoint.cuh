// The part of a chunk that depends on the state's gradient, which is what this pass carries:
//
//   dUᵀ = dSᵀ Kᵀ diag(write) + dOᵀ scores        Xᵀ = dUᵀ T
//   dSᵀ ← decay · dSᵀ + dOᵀ diag(read) Q + Xᵀ diag(recall) K, where recall has −β in it
#pragma once

#include "assay/gpu/delta/hopper/carrier.cuh"

namespace assay::gpu::hopper {

template <class C>
__device__ void run_adjoint(const Parameters& parameters, SharedMemory<C>& shared, int group,
                            int warp) {
  using Group = Carrier<C>;
  Group carrier(parameters, shared, group, warp);
  carrier.run([&](int chunk) {
    const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
    const PreparedMatrices<C>& matrices = shared.matrices[chunk % kPrepareGroups];
    const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
    typename Group::template Left<Group::kNarrowBlocks> state;
    Sums d_u[4];
    const auto& tile = carrier.begin_chunk(chunk, state, [&](int first) {
      carrier.start_recall(state, inputs.keys + first / 4, d_u, first > 0);
    });
    wait_for_products();
    settle(d_u);

    typename Group::template Left<C::kQueryBlocks> d_o;
    typename Group::template Left<C::kQueryBlocks> to_read;
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) {
      d_o.blocks[j][0] = tile.load_transposed(j, warp);
      to_read.set(j, scale_columns(widened<typename C::Element>(d_o.blocks[j][0]),
                                   ColumnValues(factors.read + 16 * j)));
    }
#pragma unroll
    for (int j = 0; j < 4; ++j)
      d_u[j] = scale_columns(d_u[j], ColumnValues(factors.write + 16 * j));
    d_o.settle();
    to_read.settle();
    settle(d_u);
    settle(carrier.state);
    begin_products();
    carrier.template start_times<Operand::rows>(d_o, matrices.scores, d_u, true);
    carrier.start_write(to_read, inputs.queries);
    wait_for_products();
    settle(d_u);

    typename Group::template Left<4> left;
#pragma unroll
    for (int j = 0; j < 4; ++j) left.set(j, d_u[j]);
    left.settle();
    Sums x[4];
    begin_products();
    carrier.template start_times<Operand::rows>(left, matrices.solver, x, false);
    wait_for_products();
    settle(x);

#pragma unroll
    for (int j = 0; j < 4; ++j)
      left.set(j, scale_columns(x[j], ColumnValues(factors.recall + 16 * j)));
    left.settle();
    settle(carrier.state);
    begin_products();
    carrier.start_write(left, inputs.keys);
    carrier.store_results(chunk, x);
  });
}

}  // namespace assay::gpu::hopper
