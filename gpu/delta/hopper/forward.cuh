// The part of a chunk that depends on the state, in the passes that go forwards:
//
//   Rᵀ = Vᵀ − Sᵀ Kᵀ diag(recall)       Uᵀ = Rᵀ solverᵀ
//   Oᵀ = Sᵀ Qᵀ diag(read) + Uᵀ scoresᵀ     Sᵀ ← decay · Sᵀ + Uᵀ diag(write) K
#pragma once

#include "assay/gpu/delta/hopper/carrier.cuh"

namespace assay::gpu::hopper {

// Finds R, and what the state recalls for each query.
template <class C>
__device__ void recall(Carrier<C>& carrier, const SharedMemory<C>& shared, int chunk, int warp,
                       bool never, typename Carrier<C>::template Left<4>& missing,
                       Sums (&outputs)[C::kQueryBlocks]) {
  // Whether the registers hold the state, its narrow copy, and two products of it at once.
  constexpr bool kTogether = C::kStateGroups == 1 || C::kKeyTiles == 1 || C::kQueryBlocks < 4;
  const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
  const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
  typename Carrier<C>::template Left<Carrier<C>::kNarrowBlocks> state;
  Sums recalled[4];
  const auto& values = carrier.begin_chunk(chunk, state, [&](int first) {
    carrier.start_recall(state, inputs.keys + first / 4, recalled, first > 0);
    if constexpr (C::kHasQueries && kTogether)
      carrier.start_recall(state, inputs.queries + first / 4, outputs, first > 0);
  });
  wait_for_products();
  settle(recalled);
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    missing.set(j, widened<typename C::Element>(values.load_transposed(j, warp)) -
                       scale_columns(recalled[j], ColumnValues(factors.recall + 16 * j)));
  }
  missing.settle();
  if constexpr (!kTogether) {
    // The compiler cannot see that the flag is false, so it must use the same registers again.
#pragma unroll
    for (int j = 0; j < 4; ++j) outputs[j] = recalled[j];
    begin_products();
    carrier.start_recall(state, inputs.queries, outputs, never);
    wait_for_products();
  }
  if constexpr (C::kHasQueries) settle(outputs);
}

template <class C, class... Between>
__device__ void run_forwards(const Parameters& parameters, SharedMemory<C>& shared, int group,
                             int warp, const Between&... between) {
  using Left = typename Carrier<C>::template Left<4>;
  Carrier<C> carrier(parameters, shared, group, warp);
  const auto advance = [&](int chunk) {
    const KeysAndQueries<C>& inputs = shared.inputs[chunk % C::kStages];
    const PreparedMatrices<C>& matrices = shared.matrices[chunk % kPrepareGroups];
    const ChunkFactors& factors = shared.factors[chunk % kPrepareGroups];
    Sums outputs[C::kQueryBlocks];
    Left missing;
    recall(carrier, shared, chunk, warp, parameters.arguments.updates == 0, missing, outputs);

    Sums corrections[4];
    begin_products();
    carrier.template start_times<Operand::columns>(missing, matrices.solver, corrections, false);
    if constexpr (C::kHasQueries) {
#pragma unroll
      for (int j = 0; j < C::kQueryBlocks; ++j)
        outputs[j] = scale_columns(outputs[j], ColumnValues(factors.read + 16 * j));
    }
    wait_for_products();
    settle(corrections);

    Left to_read;
    Left to_write;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      to_read.set(j, corrections[j]);
      to_write.set(j, scale_columns(corrections[j], ColumnValues(factors.write + 16 * j)));
    }
    settle(carrier.state);
    to_write.settle();
    if constexpr (C::kHasQueries) {
      settle(outputs);
      to_read.settle();
      begin_products();
      carrier.template start_times<Operand::columns>(to_read, matrices.scores, outputs, true);
      carrier.start_write(to_write, inputs.keys);
      wait_for_products<1>();
      settle(outputs);
      carrier.store_results(chunk, outputs);
    } else {
      begin_products();
      carrier.start_write(to_write, inputs.keys);
      if constexpr (C::kPass == Pass::checkpoints) {
        carrier.store_results(chunk, corrections);
      } else {
        sync_group(group);  // The next load overwrites values that every warp has read by now.
      }
    }
  };
  carrier.run(advance, between...);
}

}  // namespace assay::gpu::hopper
