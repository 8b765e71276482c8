#include "assay/properties/stream/workloads.h"

#include "assay/properties/stream/sizes.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

struct Heads {
  int64_t key;
  int64_t value;
};

Workload workload(const char* name, const char* summary, const Integers& lengths, Heads heads,
                  const Settings& changes = {}) {
  const Settings usual{{"dtype", "bf16"s},
                       {"beta_type", "fp32"s},
                       {"index_type", "int64"s},
                       {"key_dim", int64_t{128}},
                       {"value_dim", int64_t{128}},
                       {"key_heads", heads.key},
                       {"group", heads.value / heads.key},
                       {"updates", int64_t{1}},
                       {"lengths", lengths},
                       {"repeats", int64_t{1}},
                       {"packed", true},
                       {"gate", true},
                       {"initial_state", false},
                       {"l2norm", false},
                       {"scale", "default"s}};
  Workload result{
      .name = name, .summary = summary, .family = "ordinary", .knobs = usual.with(changes)};
  // A dense batch comes first, since some kernels wait for the device in order to read cu_seqlens.
  if (lengths == Integers(lengths.size(), lengths.front()))
    result.equivalents = {{{"packed", false}}, {}};
  return result;
}

// A kernel with no DeltaProduct is timed on the stream that it would have to be given, in which
// each update is a token. Making that stream is not counted.
Workload product(const char* name, const char* summary, int64_t updates) {
  Workload result = workload(name, summary, Integers(8, 4096), {16, 16}, {{"updates", updates}});
  result.equivalents.push_back({{"updates", int64_t{1}}, {"lengths", Integers(8, 4096 * updates)}});
  return result;
}

Workload packed(Workload workload) {
  workload.equivalents = {Settings{}};
  return workload;
}

Workload on_request(Workload workload) {
  workload.by_default = false;
  return workload;
}

// 32,768 tokens in 32 sequences: the r-th longest has about 1/r of the longest's, in no order.
Integers long_tailed_lengths() {
  Integers lengths(32);
  int64_t rest = 32768;
  for (int64_t rank = 2; rank <= 32; ++rank) rest -= lengths[rank * 21 % 32] = 8074 / rank;
  lengths[21] = rest;
  return lengths;
}

}  // namespace

std::vector<Workload> prefill_workloads() {
  const Integers batch(8, 4096);
  const Settings wide{{"key_dim", int64_t{256}}, {"value_dim", int64_t{256}}};
  return {
      workload("P1", "8 x 4096 tokens, 16 key and 32 value heads", batch, {16, 32}),
      product("P2", "8 x 4096 tokens, 16 heads, n = 2", 2),
      product("P3", "8 x 4096 tokens, 16 heads, n = 3", 3),
      workload("P4", "1 x 8192 tokens, 16 key and 32 value heads", {8192}, {16, 32}),
      workload("P5", "1 x 32768 tokens, 4 key and 8 value heads", {32768}, {4, 8}),
      on_request(packed(workload("P1-packed", "P1 with cu_seqlens", batch, {16, 32}))),
      on_request(workload("P1-l2norm", "P1 with l2norm", batch, {16, 32}, {{"l2norm", true}})),
      on_request(packed(workload("even", "32 x 1024 tokens with cu_seqlens, P1's heads",
                                 Integers(32, 1024), {16, 32}))),
      on_request(workload("long-tail", "as many tokens and sequences, from 252 to 8087 long",
                          long_tailed_lengths(), {16, 32})),
      on_request(workload("head-256", "8 x 4096 tokens, 4 key and 8 value heads of size 256", batch,
                          {4, 8}, wide)),
      on_request(workload("64k", "1 x 65536 tokens, 1 key and 2 value heads", {1 << 16}, {1, 2})),
      on_request(workload("1m", "1 x 1048576 tokens, 1 key and 2 value heads", {1 << 20}, {1, 2})),
      on_request(workload("small", "1 x 1024 tokens, 2 key and 4 value heads", {1024}, {2, 4})),
  };
}

// Each input read once and each output written once, and the recurrence's own products.
Cost least_prefill_cost(const Settings& knobs) {
  const PrefillSizes s(knobs);
  const auto size = static_cast<int64_t>(size_of(s.dtype));
  const int64_t per_row =
      size * (s.key_heads * s.key_dim + s.value_heads() * s.value_dim) + 4 * s.value_heads();
  const int64_t state = s.value_heads() * s.key_dim * s.value_dim;
  const int64_t states = s.sequences() * (knobs.flag("initial_state") ? 2 : 1);
  return {.bytes = static_cast<double>(s.tokens() * (s.updates + 1) * per_row + 4 * states * state),
          .flops = static_cast<double>(s.tokens() * (2 * s.updates + 1) * 2 * state)};
}

}  // namespace assay::delta
