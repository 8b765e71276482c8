// The part of a chunk that depends on the state, in the passes that go forwards:
//
//   Rᵀ = Vᵀ − Sᵀ Kᵀ diag(recall)       Eᵀ = Rᵀ solverᵀ
//   Oᵀ = Sᵀ Qᵀ diag(read) + Eᵀ scoresᵀ     Sᵀ ← decay · Sᵀ + Eᵀ diag(write) K
#pragma once

#include "assay/gpu/delta/hopper/state_group.cuh"

namespace assay::gpu::hopper {

// Finds R, and what the state recalls for each query.
template <class C>
__device__ void recall(StateGroup<C>& states, const SharedMemory<C>& shared, int chunk, int warp,
                       bool never, typename StateGroup<C>::template Left<4>& missing,
                       Accumulator (&outputs)[C::kQueryBlocks]) {
  // Whether the registers hold the state, its narrow copy, and two products of it at once.
  constexpr bool kTogether = C::kStateGroups == 1 || C::kKeyTiles == 1 || C::kQueryBlocks < 4;
  const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
  const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
  typename StateGroup<C>::template Left<StateGroup<C>::kNarrowBlocks> state;
  Accumulator recalled[4] = {};
  const auto& values = states.begin_chunk(chunk, state, [&](int first) {
    states.start_recall(state, inputs.keys + first / 4, recalled, first > 0);
    if constexpr (C::kHasQueries && kTogether)
      states.start_recall(state, inputs.queries + first / 4, outputs, first > 0);
  });
  wgmma_wait();
  fence_registers(recalled);
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    missing.set(j, widened<typename C::Element>(values.load_transposed(j, warp)) -
                       scale_columns(recalled[j], ColumnValues(factors.recall + 16 * j)));
  }
  missing.fence_registers();
  if constexpr (!kTogether) {
    // The compiler cannot see that the flag is false, so it must use the same registers again.
#pragma unroll
    for (int j = 0; j < 4; ++j) outputs[j] = recalled[j];
    wgmma_fence();
    states.start_recall(state, inputs.queries, outputs, never);
    wgmma_wait();
  }
  if constexpr (C::kHasQueries) fence_registers(outputs);
}

template <class C, class... Between>
__device__ void run_forwards(const Parameters& parameters, SharedMemory<C>& shared, int group,
                             int warp, const Between&... between) {
  using Left = typename StateGroup<C>::template Left<4>;
  StateGroup<C> states(parameters, shared, group, warp);
  const auto advance = [&](int chunk) {
    const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
    const PreparedMatrices<C>& matrices = shared.matrices[chunk % kPrepareGroups];
    const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
    Accumulator outputs[C::kQueryBlocks] = {};
    Left missing;
    recall(states, shared, chunk, warp, parameters.arguments.updates == 0, missing, outputs);

    Accumulator corrections[4] = {};
    wgmma_fence();
    states.template start_times<Operand::columns>(missing, matrices.solver, corrections, false);
    if constexpr (C::kHasQueries) {
#pragma unroll
      for (int j = 0; j < C::kQueryBlocks; ++j)
        outputs[j] = scale_columns(outputs[j], ColumnValues(factors.read + 16 * j));
    }
    wgmma_wait();
    fence_registers(corrections);

    Left to_read;
    Left to_write;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      to_read.set(j, corrections[j]);
      to_write.set(j, scale_columns(corrections[j], ColumnValues(factors.write + 16 * j)));
    }
    fence_registers(states.state);
    to_write.fence_registers();
    if constexpr (C::kHasQueries) {
      fence_registers(outputs);
      to_read.fence_registers();
      wgmma_fence();
      states.template start_times<Operand::columns>(to_read, matrices.scores, outputs, true);
      states.start_write(to_write, inputs.keys);
      wgmma_wait<1>();
      fence_registers(outputs);
      states.leave_results(chunk, outputs);
    } else {
      wgmma_fence();
      states.start_write(to_write, inputs.keys);
      if constexpr (C::kPass == Pass::checkpoints) states.leave_results(chunk, corrections);
    }
  };
  states.run(advance, between...);
}

}  // namespace assay::gpu::hopper
