// pace.prefill and pace.decode.
#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/prefill.h"
#include "assay/properties/engine/blocks.h"
#include "assay/properties/pace/operations.h"
#include "assay/properties/pace/pool_cases.h"
#include "assay/properties/pace/pool_judge.h"
#include "assay/properties/pace/pool_properties.h"
#include "assay/properties/stream/aliases.h"
#include "assay/properties/stream/axes.h"
#include "assay/properties/stream/shrinking.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/stream.h"
#include "assay/reference/pace/schedule.h"
#include "assay/report/text.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

PoolProblem problem_of(Phase phase, const Call& call) {
  return {phase, call.inputs, call.options, call.conventions};
}

std::vector<TensorSpec> tensors_of(Phase phase) {
  std::vector<TensorSpec> tensors = delta::stream_tensors({{"gate", true}});
  // Its own families choose the values that a quantizer finds hard.
  for (TensorSpec& spec : tensors) spec.kind = Kind::given;
  tensors.insert(tensors.end(), {contiguous({"slots"}), contiguous({"wide"})});
  if (phase == Phase::prefill)
    tensors.insert(tensors.end(), {contiguous({"cu_seqlens"}), contiguous({"fresh"})});
  tensors.push_back(output("o", "T HV V"));
  for (const std::string& name : pool_tensor_names()) {
    tensors.push_back({.name = name,
                       .role = Role::in_out,
                       .strided = name == "pool" || name == "codes",
                       .judge = JudgeKind::custom});
  }
  return tensors;
}

std::vector<assay::Axis> pool_axes(Phase phase) {
  // A group of the state must fit in a head.
  const Settings heads{{"key_dim", int64_t{64}}, {"value_dim", int64_t{64}}};
  const auto stretched = [](const char* name, const char* symbol, int64_t size) {
    return assay::Axis{.name = name, .symbol = symbol, .stretched = Integers{size}};
  };
  std::vector<assay::Axis> axes{delta::value_heads_axis(), stretched("key_dim", "K", 192),
                                stretched("value_dim", "V", 192)};
  if (phase == Phase::decode) axes.push_back(stretched("sequences", "N", 131));
  const Settings others = axes.front().prefers.with(heads).with({{"sequences", int64_t{1}}});
  for (assay::Axis& axis : axes) axis.prefers = others;
  return axes;
}

void to_kernel_types(Call& call) {
  Call stream = stream_part(call);
  delta::to_stream_types(stream);
  for (const auto& [name, tensor] : stream.inputs) call.inputs[name] = tensor;
  convert_state_inputs(call);
}

double bytes_of(Phase phase, const Settings& knobs) {
  const Settings stream = stream_knobs(phase, knobs);
  const delta::PrefillSizes s(stream);
  const double slot = static_cast<double>(s.value_heads()) *
                      (2 * knobs.number("key_dim") * knobs.number("value_dim") +
                       knobs.number("period") * static_cast<double>(4 * (s.key_dim + s.value_dim)));
  return knobs.number("calls") * (delta::prefill_operation().bytes(stream) +
                                  slot * static_cast<double>(pool_slots(phase, knobs)));
}

// A decode step reads the states and half of the buffers, and writes its share of both.
Cost least_cost(Phase phase, const Settings& knobs) {
  const Settings stream = stream_knobs(phase, knobs);
  const PoolFormat format = pool_format_of(phase, knobs);
  const auto states = static_cast<double>(StateLayout(format.states).bytes);
  const double buffers = static_cast<double>(SlotLayout(format).bytes) - states;
  const auto period = static_cast<double>(format.period);
  const double moved =
      phase == Phase::prefill
          ? 2 * states
          : states * (1 + 1 / period) + buffers * (period - 1) / period * (0.5 + 1 / period);
  const delta::PrefillSizes s(stream);
  const auto rows = static_cast<double>(s.tokens() * 2 *
                                        (s.key_heads * s.key_dim + s.value_heads() * s.value_dim));
  return {rows * static_cast<double>(size_of(s.dtype)) + moved * static_cast<double>(s.sequences()),
          phase == Phase::prefill ? delta::prefill_operation().least_cost(stream).flops : 0};
}

Settings describe_call(Phase phase, const Call& call) {
  const PoolProblem p = problem_of(phase, call);
  require_types(call.inputs, Pool::types(p.format, 0, is_packed(call.conventions)));
  require_types(call.inputs, {{"wide", {DType::boolean, {}}}});
  Settings knobs = delta::describe_stream(stream_part(call), p.tokens)
                       .with(describe_format(p.format.states))
                       .with({{"key_bits", int64_t{p.format.key_bits}},
                              {"value_bits", int64_t{p.format.value_bits}},
                              {"period", p.format.period},
                              {"interval", p.interval},
                              {"fresh", call.inputs.contains("fresh")}});
  const int64_t padded = std::ranges::count(p.slots, PoolProblem::kNoSlot);
  if (padded > 0) knobs.set("padding", padded == std::ssize(p.slots) ? "all"s : "some"s);
  return knobs;
}

std::string phrase_calls(Phase phase, const Calls& calls) {
  const PoolProblem p = problem_of(phase, calls.front());
  return fmt::format("{}; {}; period {} with {}-bit keys and {}-bit values{}",
                     delta::phrase_stream(calls.front(), p.tokens), phrase_format(p.format.states),
                     p.format.period, p.format.key_bits, p.format.value_bits,
                     calls.size() > 1 ? ", " + counted(std::ssize(calls), "call") : "");
}

Call adapt(Phase phase, const Call& call, const Settings& conventions) {
  const std::optional<Pool> pool = problem_of(phase, call).pool;
  Call result = call;
  if (!pool) return result;
  for (const auto& [name, tensor] : pool->tensors()) result.inputs.erase(name);
  const Pool adapted = pool->in_layout(is_packed(conventions));
  result.inputs.insert(adapted.tensors().begin(), adapted.tensors().end());
  return result;
}

std::vector<Settings> smaller(Phase phase, const Settings& knobs) {
  if (phase == Phase::decode) return {};
  std::vector<Settings> candidates = delta::smaller_prefills(stream_knobs(phase, knobs));
  for (Settings& candidate : candidates) {
    for (const char* name : {"updates", "initial_state", "repeats"}) candidate.erase(name);
  }
  return candidates;
}

Results solve_calls(Phase phase, const Operation& /*operation*/, const Calls& calls,
                    const std::optional<HonestModel>& model) {
  const Solver solver =
      model ? Solver{Solver::Kind::model, model->precision, model->index} : Solver{};
  Results results;
  for (Call call : calls) {
    for (const auto& [name, tensor] : results.empty() ? TensorMap{} : results.back()) {
      if (name != "o") call.inputs.try_emplace(name, tensor);
    }
    results.push_back(solve(problem_of(phase, call), solver));
  }
  return results;
}

Extras extras_of(Phase phase) {
  const auto tokens_of = [=](const Call& call) { return problem_of(phase, call).tokens; };
  return {
      .generate = std::bind_front(generate_pool_calls, phase),
      .with_traits =
          [=](const Settings& knobs) {
            pool_format_of(phase, knobs);
            return delta::with_stream_traits(stream_knobs(phase, knobs));
          },
      .describe = std::bind_front(describe_call, phase),
      .to_kernel_types = to_kernel_types,
      .check_knobs =
          [=](const Settings& knobs) {
            delta::check_stream_knobs(stream_knobs(phase, knobs));
            pool_format_of(phase, knobs);
          },
      .bytes = std::bind_front(bytes_of, phase),
      .seconds_to_judge =
          [=](const Settings& knobs) {
            return 8 * knobs.number("calls") *
                   delta::seconds_to_judge_stream(stream_knobs(phase, knobs));
          },
      .least_cost = std::bind_front(least_cost, phase),
      .phrase = std::bind_front(phrase_calls, phase),
      .outputs = [=](const Call& call) -> assay::TensorTypes {
        const delta::PrefillProblem tokens = tokens_of(call);
        return {{"o", {tokens.v.dtype(), tokens.output_shape()}}};
      },
      .check_conventions = is_packed,
      .adapt = std::bind_front(adapt, phase),
      .smaller = std::bind_front(smaller, phase),
      .blocks =
          [=](const Call& call, const std::string& tensor, const Shape& shape) {
            return blocks_of(delta::prefill_operation(), tensor, shape,
                             delta::differences(tokens_of(call).boundaries));
          },
      .locate = [=](const Call& call, const std::string& /*tensor*/, const Shape& shape,
                    int64_t index) { return delta::locate_in_rows(tokens_of(call), shape, index); },
      .judge =
          [=](const Call& call, const TensorMap& outputs, const Precision& precision) {
            const PoolProblem p = problem_of(phase, call);
            return judge_pool(p, *Pool::find(p.format, outputs, is_packed(call.conventions)),
                              precision);
          },
      .stray_write =
          [=](const Calls& calls, const Results& results) {
            return changed_idle_slot(problem_of(phase, calls.front()), results.front());
          },
      .slips =
          [](const Calls& calls, const Results& /*results*/) {
            return delta::slips_that_ignore({"g", "l2norm", "scale"}, calls);
          }};
}

Operation described(Phase phase, const char* name, const char* summary) {
  return complete({.name = name,
                   .summary = summary,
                   .axes = pool_axes(phase),
                   .tensors = tensors_of(phase),
                   .forms = std::bind_front(solve_calls, phase),
                   .models = kModels,
                   .uses_tensor_cores = phase == Phase::prefill,
                   .roundings = delta::stream_roundings(),
                   .judged_stepwise = true,
                   .knobs = pool_knobs(phase),
                   .traits = phase == Phase::decode
                                 ? std::vector{"square"s}
                                 : std::vector{"tokens"s, "sequences"s, "square"s},
                   .families = pool_families(phase),
                   .properties = pool_properties(phase),
                   .words = format_words(),
                   .variants = pool_variants(),
                   .presets = format_presets(pool_knobs(phase), true),
                   .workloads = pool_workloads(phase),
                   .own = extras_of(phase)});
}

}  // namespace

const Operation& prefill_operation() {
  static const Operation operation =
      described(Phase::prefill, "pace.prefill",
                "whole sequences, with the state rounded at intervals and left in a pool");
  return operation;
}

const Operation& decode_operation() {
  static const Operation operation =
      described(Phase::decode, "pace.decode",
                "one token of many sequences, on quantized states with buffered updates");
  return operation;
}

}  // namespace assay::pace
