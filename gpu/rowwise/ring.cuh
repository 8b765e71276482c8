// Rows on their way through shared memory. They take no registers while they are in flight, so
// memory stays busy while a block waits at a barrier or works out a router.
//
// A warp that reads only what it has copied needs no barrier.
#pragma once

#include "assay/gpu/rowwise/share.cuh"

namespace assay::gpu::rowwise {

// Numbered places for a block's row, in its dynamic shared memory.
template <class Access, int Count = kShare>
struct Slots {
  using Own = Share<Access, Count>;
  using Raw = typename Own::Raw;

  static size_t bytes(int slots, int threads) { return slots * threads * sizeof(Raw); }

  __device__ static Raw get(int slot, unsigned thread = threadIdx.x) {
    Raw raw;
#pragma unroll
    for (int i = 0; i < Own::kWords; ++i) raw.word[i] = *place(slot, i, thread);
    return raw;
  }
  __device__ static void put(int slot, const Raw& raw) {
#pragma unroll
    for (int i = 0; i < Own::kWords; ++i) *place(slot, i) = raw.word[i];
  }

  __device__ static void start_copy(int slot, const Own& share, const Input<1>& row) {
    if constexpr (Own::kLength == 1) {
      put(slot, share.fetch(row));
    } else {
      const auto* const from =
          static_cast<const char*>(row.data) + share.column(0) * int64_t{Access::size()};
#pragma unroll
      for (int i = 0; i < Own::kWords; ++i) {
        const int element = i * Own::kLength;
        // It reads as many bytes as the last operand says, and writes zeros for the rest.
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                         static_cast<uint32_t>(__cvta_generic_to_shared(place(slot, i)))),
                     "l"(from + share.past_first(element) * Access::size()),
                     "r"(share.has(element) ? 16 : 0)
                     : "memory");
      }
    }
  }

 private:
  __device__ static auto* place(int slot, int word, unsigned thread = threadIdx.x) {
    extern __shared__ uint4 slot_memory[];
    const int own = thread / 32 * 32 * Own::kWords + thread % 32;
    return reinterpret_cast<typename Access::Word*>(slot_memory) + own +
           slot * (blockDim.x * Own::kWords) + 32 * word;
  }
};

// Keeps `Depth` rows in flight. fill(slot) starts to copy the next row, if there is one. Row i
// takes slot i % `slots`, and stays until another does.
template <class Places, int Depth, class Fill>
class Ring {
 public:
  __device__ Ring(Fill fill, int slots) : fill_(fill), spare_(slots - Depth) {
#pragma unroll 1
    for (int slot = 0; slot < Depth; ++slot) start(slot);
  }

  __device__ typename Places::Raw next() {
    return take([&] { return Places::get(slot_); });
  }
  // What another lane of the warp has copied.
  __device__ typename Places::Raw next_of(int lane) {
    return take([&] {
      __syncwarp();
      const typename Places::Raw raw = Places::get(slot_, threadIdx.x / 32 * 32 + lane);
      __syncwarp();
      return raw;
    });
  }
  // The slot, which any thread may read until its next call. That takes a barrier and a spare slot.
  // before(slot) comes ahead of the barrier, when only this thread's copies have surely arrived.
  template <class Before>
  __device__ int next_for_block(Before before) {
    return take([&] {
      before(slot_);
      __syncthreads();
      return slot_;
    });
  }
  __device__ auto next_values() { return Places::Own::widen(next()); }

  // The next rows, which stay until each is dropped. Past the last row they hold anything.
  template <int Count>
  __device__ void peek(typename Places::Raw (&rows)[Count]) const {
    wait_for<Count>();
    unsigned slot = slot_;
#pragma unroll
    for (int i = 0; i < Count; ++i, slot = after(slot)) rows[i] = Places::get(slot);
  }
  __device__ void drop() {
    start(slot_ >= spare_ ? slot_ - spare_ : slot_ + Depth);
    slot_ = after(slot_);
  }

 private:
  template <int Count>
  __device__ static void wait_for() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Depth - Count) : "memory");
  }
  __device__ unsigned after(unsigned slot) const {
    return slot + 1 == Depth + spare_ ? 0 : slot + 1;
  }

  template <class Get>
  __device__ auto take(Get get) {
    wait_for<1>();
    const auto taken = get();
    drop();
    return taken;
  }

  __device__ void start(int slot) {
    fill_(slot);
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  Fill fill_;
  unsigned spare_;
  unsigned slot_ = 0;
};

template <class Places, int Depth, class Fill>
__device__ Ring<Places, Depth, Fill> ring_of(Fill fill, int slots = Depth) {
  return Ring<Places, Depth, Fill>(fill, slots);
}

// What a kernel reads of each token, in order.
template <int Capacity>
struct Reading {
  Reading(int of_tokens, std::initializer_list<Input<2>> first) : tokens(of_tokens) {
    for (const Input<2>& matrix : first) add(matrix);
  }
  void add(const Input<2>& matrix) { matrices[count++] = matrix; }

  int tokens;
  int count = 0;
  Input<2> matrices[Capacity];
};

// Of the tokens first, first + step, and so on.
template <int Depth, class Access, int Count, int Capacity>
__device__ auto token_rows(const Share<Access, Count>& share, const Reading<Capacity>& reading,
                           unsigned first = blockIdx.x, unsigned step = gridDim.x) {
  return ring_of<Slots<Access, Count>, depth_for<Access>(Depth)>(
      [&share, &reading, token = first, step, i = 0](int slot) mutable {
        if (token >= reading.tokens) return;
        Slots<Access, Count>::start_copy(slot, share, share.row(reading.matrices[i], token));
        if (++i < reading.count) return;
        i = 0;
        token += step;
      });
}

// For a kernel with token_rows<Depth>, and `more` slots behind them.
template <int Depth, class Access, int Count = kShare, class Kernel>
Grid token_grid(Kernel kernel, int tokens, int width, int more = 0) {
  Grid grid = whole_rows(tokens, width, Count);
  grid.shared_bytes = Slots<Access, Count>::bytes(depth_for<Access>(Depth) + more, grid.threads);
  return resident(kernel, grid);
}

// How many slots of this size fit beside a ring and a block's `other_bytes`, with so many blocks on
// a multiprocessor.
inline int spare_slots(size_t slot_bytes, int ring_slots, int other_bytes, int blocks) {
  const int room = shared_bytes_of_multiprocessor() / blocks - other_bytes;
  return std::max(room / static_cast<int>(slot_bytes) - ring_slots, 0);
}

}  // namespace assay::gpu::rowwise
