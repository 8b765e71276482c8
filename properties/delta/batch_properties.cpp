#include "assay/properties/delta/batch_properties.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"

namespace assay::delta {
namespace {

// The outputs of one call for each sequence, put together. A pool goes from each call to the next.
std::optional<Results> run_separately(const StreamOf& stream_of, Trial& trial) {
  constexpr int64_t kMostSequences = 8;
  const Call& call = trial.calls().front();
  const PrefillProblem stream = stream_of(call);
  if (trial.calls().size() > 1 || stream.sequences() < 2 || stream.sequences() > kMostSequences) {
    return std::nullopt;
  }
  Results alone;
  for (int64_t sequence = 0; sequence < stream.sequences(); ++sequence) {
    Call own = select_pieces(call, stream, {{sequence, 0, stream.length(sequence)}});
    if (sequence > 0 && own.inputs.contains("pool")) own.inputs["pool"] = alone.back().at("pool");
    alone.push_back(trial.run({own}).front());
  }
  TensorMap together = alone.back();
  for (auto& [name, tensor] : together) {
    std::vector<Tensor> parts;
    for (const TensorMap& outputs : alone) parts.push_back(outputs.at(name));
    if (name != "pool") tensor = concatenate(parts);
  }
  return Results{together};
}

PropertyOutcome packed_equals_separate(const StreamOf& stream_of, Trial& trial) {
  const auto separate = run_separately(stream_of, trial);
  if (!separate) return PropertyOutcome::not_applicable();
  return trial.judge(*separate, "with each sequence in a call of its own");
}

PropertyOutcome is_batch_invariant(const StreamOf& stream_of, Trial& trial) {
  const auto separate = run_separately(stream_of, trial);
  if (!separate) return PropertyOutcome::not_applicable();
  const auto tensor = first_different_tensor(*separate, trial.results());
  if (!tensor) return {};
  return {.fault = fmt::format("a sequence alone gives other bits in {} than in a batch", *tensor)};
}

// Kernels derive tables of chunks from cu_seqlens, and are tempted to keep them.
PropertyOutcome reads_fresh_offsets(const StreamOf& stream_of, Trial& trial) {
  const Call& call = trial.calls().front();
  const PrefillProblem stream = stream_of(call);
  Integers mirrored(stream.boundaries.rbegin(), stream.boundaries.rend());
  for (int64_t& boundary : mirrored) boundary = stream.tokens - boundary;
  if (mirrored == stream.boundaries) return PropertyOutcome::not_applicable();
  const Tensor& offsets = call.inputs.at("cu_seqlens");
  Call before = call;
  before.inputs["cu_seqlens"] =
      Tensor(offsets.dtype(), offsets.shape(), {mirrored.begin(), mirrored.end()});
  return trial.judge({trial.run({before, call}).back()},
                     "after a call with other lengths in the same cu_seqlens");
}

}  // namespace

Property packed_separate(const StreamOf& stream_of) {
  return {"packed-separate", "a batch equals its sequences one at a time",
          std::bind_front(packed_equals_separate, stream_of)};
}

Property batch_invariant(const StreamOf& stream_of) {
  return {"batch-invariant", "a sequence gives the same bits in any batch",
          std::bind_front(is_batch_invariant, stream_of), true};
}

Property fresh_offsets(const StreamOf& stream_of) {
  return {"fresh-offsets", "new lengths in the same cu_seqlens are read",
          std::bind_front(reads_fresh_offsets, stream_of)};
}

PropertyOutcome keeps_bits(Trial& trial, const Call& other,
                           const std::function<Tensor(const TensorMap&)>& part,
                           const std::function<std::string(int64_t row)>& fault) {
  constexpr int kReruns = 4;
  const Tensor known = part(trial.results().front());
  const auto index = first_difference(part(trial.run({other}).front()), known);
  if (!index) return {};
  for (int rerun = 0; rerun < kReruns; ++rerun) {
    if (first_difference(part(trial.run(trial.calls()).front()), known))
      return PropertyOutcome::not_applicable();
  }
  return {.fault = fault(*index / contiguous_strides(known.shape()).front())};
}

std::optional<int64_t> inner_token(const PrefillProblem& stream) {
  const Integers lengths = differences(stream.boundaries);
  const auto longest = std::ranges::max_element(lengths);
  if (*longest < 2) return std::nullopt;
  return stream.boundaries[longest - lengths.begin()] + ((*longest - 1) / 2 | 1);
}

}  // namespace assay::delta
