// The backward pass with no state kept for any token.
//
// Over columns, a sweep forwards finds each update's e = v − Sᵀk, and one backwards its x = dSᵀk.
// With those known the rows evolve apart too, so the same two sweeps over rows find
//
//   d_q = S d_o        d_k = β (dS e − S x)
//
// Those have no feedback. They round each write exactly as the first two did, since any other error
// would outlast a matrix that has since shrunk.
//
// Last, d_v = β x and d_β = x·e, and d_g sums q·d_q − v·d_v back from ⟨final_state, d_final_state⟩.
#include "assay/gpu/delta/portable.cuh"

namespace assay::gpu {
namespace portable {
namespace {

struct Parameters {
  DeltaBackward a;
  BackwardBuffers buffers;
};

__device__ float& element(const Strided<void, 3>& buffer, int64_t row, int head, int channel) {
  return static_cast<float*>(buffer.data)[offset(buffer, row, head, channel)];
}

template <int Length>
struct BackwardRow : StagedRow<Length> {
  __device__ void load(const DeltaBackward& a, int64_t of_row, int head) {
    StagedRow<Length>::load(a, of_row, head);
    if ((of_row + 1) % a.updates == 0)
      stage(a.d_o, a.type, of_row / a.updates, head, a.value_dim, false, d_o);
  }

  float d_o[Length];     // If this is the token's last update.
  float first[Length];   // v, or e.
  float second[Length];  // x
};

template <int Length>
__global__ void __launch_bounds__(kThreads)
    delta_backward_columns(const __grid_constant__ Parameters p) {
  using Row = BackwardRow<Length>;
  __shared__ Row staged[kStagedRows];
  const DeltaBackward& a = p.a;
  for_each_item(a, a.value_dim, [&](const Item& item) {
    const bool stores = item.is_first_lane() && item.line() < a.value_dim;
    const auto load = [&](Row& to, int64_t row) {
      to.load(a, row, item.head);
      stage(a.v, a.type, row, item.head, a.value_dim, false, to.first);
    };
    const bool backwards = blockIdx.y == 1;
    LinePart<Length> column;
    column.template load<true>(a, item, backwards ? a.d_final_state : a.initial_state);
    sweep(a, item.sequence, backwards, staged, load, [&](const Row& row) {
      if (backwards) {
        if (row.read_token >= 0) column.add(a.scale * row.d_o[item.line()], row.query);
        const float x = column.dot(row.key);
        column.add(-row.beta * x, row.key);
        column.scale(row.decay);
        if (stores) element(p.buffers.x, row.row, item.head, item.line()) = x;
      } else {
        column.scale(row.decay);
        const float e = row.first[item.line()] - column.dot(row.key);
        column.add(row.beta * e, row.key);
        if (stores) element(p.buffers.e, row.row, item.head, item.line()) = e;
      }
    });
    if (backwards) column.store_column(a, item, a.d_initial_state);
  });
}

template <int Length>
__global__ void __launch_bounds__(kThreads)
    delta_backward_rows(const __grid_constant__ Parameters p) {
  using Row = BackwardRow<Length>;
  __shared__ Row staged[kStagedRows];
  const DeltaBackward& a = p.a;
  for_each_item(a, a.key_dim, [&](const Item& item) {
    const int line = item.line();
    const bool stores = item.is_first_lane() && line < a.key_dim;
    const auto load = [&](Row& to, int64_t row) {
      to.load(a, row, item.head);
      stage(p.buffers.e, FloatType::fp32, row, item.head, a.value_dim, false, to.first);
      stage(p.buffers.x, FloatType::fp32, row, item.head, a.value_dim, false, to.second);
    };
    LinePart<Length> state;
    state.template load<false>(a, item, a.initial_state);
    sweep(a, item.sequence, false, staged, load, [&](const Row& row) {
      state.scale(row.decay);
      const float d_k = -row.beta * state.dot(row.second);
      if (stores) element(p.buffers.d_k, row.row, item.head, line) = d_k;
      state.add_transposed(row.key[line], row.beta, row.first);
      if (row.read_token < 0) return;
      const float d_q = a.scale * state.dot(row.d_o);
      if (stores) element(p.buffers.d_q, row.read_token, item.head, line) = d_q;
    });
    float closing = 0;
    state.template with_state<false>(a, item, a.d_final_state,
                                     [&](float x, float d) { closing += x * d; });
    closing = sum_over_lanes<kLanesPerLine>(closing);
    if (stores)
      p.buffers.closing[(item.sequence * a.value_heads + item.head) * a.key_dim + line] = closing;

    LinePart<Length> d_state;
    d_state.template load<false>(a, item, a.d_final_state);
    sweep(a, item.sequence, true, staged, load, [&](const Row& row) {
      if (row.read_token >= 0) d_state.add_transposed(row.query[line], a.scale, row.d_o);
      const float d_k = row.beta * d_state.dot(row.first);
      if (stores) element(p.buffers.d_k, row.row, item.head, line) += d_k;
      d_state.add_transposed(row.key[line], -row.beta, row.second);
      d_state.scale(row.decay);
    });
  });
}

// By a warp.
template <class Term>
__device__ float sum_of(int count, Term term) {
  float sum = 0;
  for (int i = threadIdx.x % 32; i < count; i += 32) sum += term(i);
  return sum_over_lanes<32>(sum);
}

// By a warp: stores one update's d_v and d_β, and returns what it adds to d_g.
__device__ float finish_row(const Parameters& p, int64_t row, int head) {
  const DeltaBackward& a = p.a;
  const float beta = load_float(a.beta.data, a.beta_type, offset(a.beta, row, head));
  const auto x = [&](int i) { return element(p.buffers.x, row, head, i); };
  const float d_beta =
      sum_of(a.value_dim, [&](int i) { return x(i) * element(p.buffers.e, row, head, i); });
  if (threadIdx.x % 32 == 0)
    store_float(a.d_beta.data, a.beta_type, offset(a.d_beta, row, head), d_beta);
  const float written = sum_of(a.value_dim, [&](int i) {
    store_float(a.d_v.data, a.type, offset(a.d_v, row, head, i), beta * x(i));
    return beta * x(i) * load_float(a.v.data, a.type, offset(a.v, row, head, i));
  });
  if ((row + 1) % a.updates != 0) return -written;
  const int64_t token = row / a.updates;
  const auto q = [&](int i) {
    return load_float(a.q.data, a.type, offset(a.q, token, key_head_of(a, head), i));
  };
  const float factor =
      a.l2norm ? rsqrtf(sum_of(a.key_dim, [&](int i) { return q(i) * q(i); }) + kNormEpsilon) : 1;
  return factor * sum_of(a.key_dim,
                         [&](int i) { return q(i) * element(p.buffers.d_q, token, head, i); }) -
         written;
}

__global__ void __launch_bounds__(kThreads)
    delta_backward_scalars(const __grid_constant__ Parameters p) {
  struct Term {
    float value;
    int64_t row;
  };
  __shared__ Term staged[kStagedRows];
  const DeltaBackward& a = p.a;
  for_each_item(a, 1, [&](const Item& item) {
    const float* closing =
        p.buffers.closing + (item.sequence * a.value_heads + item.head) * a.key_dim;
    float d_g = sum_of(a.key_dim, [&](int i) { return closing[i]; });
    const auto load = [&](Term& to, int64_t row) {
      const float value = finish_row(p, row, item.head);
      if (threadIdx.x % 32 == 0) to = {value, row};
    };
    sweep(a, item.sequence, true, staged, load, [&](const Term& term) {
      if (threadIdx.x != 0 || a.d_g.data == nullptr) return;
      d_g += term.value;
      if (term.row % a.updates == 0)
        a.d_g.data[offset(a.d_g, term.row / a.updates, item.head)] = d_g;
    });
  });
}

}  // namespace
}  // namespace portable

cudaError_t launch_portable(const DeltaBackward& a, const BackwardBuffers& buffers,
                            cudaStream_t stream) {
  using namespace portable;
  const Parameters p{a, buffers};
  return with_length(a, [&](auto length) {
    delta_backward_columns<length.value>
        <<<dim3(blocks_for(a, a.value_dim), 2), kThreads, 0, stream>>>(p);
    delta_backward_rows<length.value><<<blocks_for(a, a.key_dim), kThreads, 0, stream>>>(p);
    delta_backward_scalars<<<blocks_for(a, 1), kThreads, 0, stream>>>(p);
  });
}

}  // namespace assay::gpu
