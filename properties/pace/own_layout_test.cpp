// A kernel whose pool has a layout of its own is judged in the plain one, through load_state and
// read_state.
#include <gmock/gmock.h>

#include <algorithm>
#include <memory>

#include "assay/cpu/pace/kernels.h"
#include "assay/cpu/pace/pool_kernel.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"
#include "assay/report/text.h"

namespace assay::pace {
namespace {

using namespace cpu;

// What the kernel keeps for one head of one slot: plain floats, in structures.
struct Kept {
  Quantized state;
  std::vector<Entry> entries;
  int64_t held = 0;
};

struct Store {
  std::vector<Kept> heads{};  // Slot by slot.
  bool forgets_scales = false;
};

// The arithmetic of the built-in kernel, on a Store. A slot's `Bytes` only carry its number.
struct OwnLayout : PoolKernel {
  OwnLayout(const assay_call& call, Store& its_store) : PoolKernel(call), store(its_store) {}

  std::optional<Bytes> slot_of(int64_t sequence) const override {
    const auto slot = static_cast<int64_t>(slots.load(sequence));
    return slot < 0 ? std::nullopt : std::optional(Bytes{nullptr, slot});
  }
  Kept& at(Bytes slot, int64_t head) const {
    return store.heads[slot.stride * format.heads + head];
  }
  Quantized read_state(Bytes slot, int64_t head) const override { return at(slot, head).state; }
  void write_state(Bytes slot, int64_t head, const Quantized& state) const override {
    at(slot, head).state = state;
  }
  int64_t read_held(Bytes slot, int64_t head) const override { return at(slot, head).held; }
  void write_held(Bytes slot, int64_t head, int64_t held) const override {
    at(slot, head).held = held;
  }
  Entry read_entry(Bytes slot, int64_t head, int64_t index) const override {
    return at(slot, head).entries[index];
  }
  void write_entry(Bytes slot, int64_t head, int64_t index, const Entry& entry) const override {
    at(slot, head).entries[index] = entry;
  }

  Store& store;
};

// Copies every number from the plain tensors to the store, or back. The groups lie along the keys.
void exchange(Store& store, const assay_call& call, bool loads) {
  const Format f(call);
  const auto link = [&](auto& own, const char* name, auto... indices) {
    const StridedView tensor(call, name);
    if (!tensor) return;
    if (loads) {
      own = tensor(indices...);
    } else if (!store.forgets_scales || name != std::string("scales")) {
      tensor.store(tensor.offset(indices...), own);
    }
  };
  const Entry blank{{Floats(f.key_dim)}, {Floats(f.value_dim)}, 0};
  const Kept empty{{Floats(f.entries()), std::vector<Grid>(f.groups())},
                   std::vector(f.period, blank)};
  if (loads) store.heads.assign(StridedView(call, "held").extent(0) * f.heads, empty);
  for (int64_t index = 0; index < std::ssize(store.heads); ++index) {
    const int64_t slot = index / f.heads;
    const int64_t head = index % f.heads;
    const int64_t key_head = head * f.key_heads / f.heads;
    auto& [state, entries, held] = store.heads[index];
    link(held, "held", slot, head);
    for (int64_t i = 0; i < f.entries(); ++i) {
      const int64_t row = i % f.key_dim;
      link(state.codes[i], "codes", slot, head, row, i / f.key_dim);
      if (row % f.group != 0) continue;
      Grid& grid = state.grids[i / f.group];
      link(grid.scale, "scales", slot, head, row / f.group, i / f.key_dim);
      link(grid.zero_point, "zero_points", slot, head, row / f.group, i / f.key_dim);
    }
    for (int64_t i = 0; i < f.period; ++i) {
      auto& [key, value, gate] = entries[i];
      link(gate, "gates", slot, head, i);
      link(key.scale, "key_scales", slot, key_head, i);
      link(value.scale, "value_scales", slot, head, i);
      for (int64_t k = 0; k < f.key_dim; ++k) link(key.codes[k], "keys", slot, key_head, i, k);
      for (int64_t v = 0; v < f.value_dim; ++v) link(value.codes[v], "values", slot, head, i, v);
    }
  }
}

template <bool Loads>
assay_status exchange_state(void* context, const assay_call* call) {
  exchange(*static_cast<Store*>(context), *call, Loads);
  return ASSAY_OK;
}

assay_status run_decode(void* context, const assay_call* call) {
  OwnLayout(*call, *static_cast<Store*>(context)).run_decode();
  return ASSAY_OK;
}

Report checked(Store store) {
  const Kernel kernel{{.name = "own-layout",
                       .declaration = R"({"op": "pace.decode", "precision": "fp32", "domain":
                           {"axis": "key", "key_dim": 64, "value_dim": 16, "key_heads": 1}})",
                       .run = run_decode,
                       .context = &store,
                       .workspace_bytes = nullptr,
                       .load_state = exchange_state<true>,
                       .read_state = exchange_state<false>}};
  return check(make_target(kernel), {.families = {"pace-4", "pace-4-8", "slots", "padding"},
                                     .stop_at_failure = true,
                                     .shrink = false});
}

TEST(OwnLayout, PassesThroughItsLoadAndRead) {
  const Report report = checked({});
  EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
}

TEST(OwnLayout, FailsIfItsReadLeavesAPartOut) {
  const Report report = checked({.forgets_scales = true});
  ASSERT_EQ(report.failures.size(), 1U);
  EXPECT_EQ(report.failures[0].tensor, "scales");
}

}  // namespace
}  // namespace assay::pace
