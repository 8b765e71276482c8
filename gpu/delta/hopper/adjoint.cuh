// The part of a chunk that depends on the state's gradient, which is what this pass carries:
//
//   dUᵀ = dSᵀ Kᵀ diag(write) + dOᵀ scores        Xᵀ = dUᵀ T
//   dSᵀ ← decay · dSᵀ + dOᵀ diag(read) Q + Xᵀ diag(recall) K, where recall has −β in it
#pragma once

#include "assay/gpu/delta/hopper/state_group.cuh"

namespace assay::gpu::hopper {

template <class C>
__device__ void run_adjoint(const Parameters& parameters, SharedMemory<C>& shared, int group,
                            int warp) {
  using Group = StateGroup<C>;
  Group states(parameters, shared, group, warp);
  states.run([&](int chunk) {
    const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
    const PreparedMatrices<C>& matrices = shared.matrices[chunk % kPrepareGroups];
    const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
    typename Group::template Left<Group::kNarrowBlocks> state;
    Accumulator d_u[4] = {};
    const auto& tile = states.begin_chunk(chunk, state, [&](int first) {
      states.start_recall(state, inputs.keys + first / 4, d_u, first > 0);
    });
    typename Group::template Left<C::kQueryBlocks> d_o;
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) d_o.blocks[j][0] = tile.load_transposed(j, warp);
    const TileColumnValues write(factors.write);
    wgmma_wait();
    fence_registers(d_u);

#pragma unroll
    for (int j = 0; j < 4; ++j) d_u[j] = scale_columns(d_u[j], write.block[j]);
    const TileColumnValues read(factors.read);
    d_o.fence_registers();
    fence_registers(d_u);
    wgmma_fence();
    states.template start_times<Operand::rows>(d_o, matrices.scores, d_u, true);
    typename Group::template Left<C::kQueryBlocks> to_read;
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j)
      to_read.set(j, scale_columns(widened<typename C::Element>(d_o.blocks[j][0]), read.block[j]));
    to_read.fence_registers();
    wgmma_wait();
    fence_registers(d_u);

    typename Group::template Left<4> left;
#pragma unroll
    for (int j = 0; j < 4; ++j) left.set(j, d_u[j]);
    left.fence_registers();
    fence_registers(states.state);
    Accumulator x[4] = {};
    wgmma_fence();
    states.template start_times<Operand::rows>(left, matrices.solver, x, false);
    // Nothing waits for this one, so it runs while X is scaled.
    states.start_write(to_read, inputs.queries);
    const TileColumnValues recall(factors.recall);
    wgmma_wait<1>();
    fence_registers(x);

#pragma unroll
    for (int j = 0; j < 4; ++j) left.set(j, scale_columns(x[j], recall.block[j]));
    left.fence_registers();
    wgmma_fence();
    states.start_write(left, inputs.keys);
    if (!finds_links<C::kPass>(parameters)) states.leave_results(chunk, x);
  });
}

}  // namespace assay::gpu::hopper
