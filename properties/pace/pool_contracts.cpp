// pace.prefill and pace.decode.
#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/axes.h"
#include "assay/properties/delta/prefill_contract.h"
#include "assay/properties/delta/prefill_sizes.h"
#include "assay/properties/delta/stream.h"
#include "assay/properties/pace/contracts.h"
#include "assay/properties/pace/pool_cases.h"
#include "assay/properties/pace/pool_judge.h"
#include "assay/properties/pace/pool_properties.h"
#include "assay/reference/pace/schedule.h"
#include "assay/report/text.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

std::vector<TensorSpec> tensors_of(Phase phase) {
  std::vector<TensorSpec> tensors{{"q"},
                                  {"k"},
                                  {"v"},
                                  {"beta"},
                                  {"g"},
                                  {"slots", Role::input, false},
                                  {"wide", Role::input, false}};
  if (phase == Phase::prefill)
    tensors.insert(tensors.end(),
                   {{"cu_seqlens", Role::input, false}, {"fresh", Role::input, false}});
  tensors.push_back({"o", Role::output});
  for (const std::string& name : pool_tensor_names())
    tensors.push_back({name, Role::in_out, name == "pool" || name == "codes"});
  return tensors;
}

Dialect dialect_of(Phase phase) {
  const Dialect& plain = delta::prefill_contract().outline().dialect;
  const auto to_kernel_types = [&plain](Call& call) {
    Call stream = stream_part(call);
    plain.to_kernel_types(stream);
    for (const auto& [name, tensor] : stream.inputs) call.inputs[name] = tensor;
    convert_state_inputs(call);
  };
  const auto check_knobs = [&plain, phase](const Settings& knobs) {
    plain.check_knobs(stream_knobs(phase, knobs));
    pool_format_of(phase, knobs);
  };
  return {.to_kernel_types = to_kernel_types, .check_knobs = check_knobs};
}

std::vector<assay::Axis> pool_axes(Phase phase) {
  // A group of the state must fit in a head.
  const Settings heads{{"key_dim", int64_t{64}}, {"value_dim", int64_t{64}}};
  std::vector<assay::Axis> axes{
      delta::value_heads_axis(), {"key_dim", {192}}, {"value_dim", {192}}};
  if (phase == Phase::decode) axes.push_back({"sequences", {131}});
  const Settings others = axes.front().prefers.with(heads).with({{"sequences", int64_t{1}}});
  for (assay::Axis& axis : axes) axis.prefers = others;
  return axes;
}

class PoolContract : public Contract {
 public:
  PoolContract(Phase phase, const char* name, const char* summary)
      : Contract({.name = name,
                  .summary = summary,
                  .tensors = tensors_of(phase),
                  .knobs = pool_knobs(phase),
                  .traits = phase == Phase::decode ? std::vector{"value_heads"s, "square"s}
                                                   : delta::prefill_contract().outline().traits,
                  .families = pool_families(phase),
                  .properties = pool_properties(phase),
                  .variants = pool_variants(),
                  .presets = format_presets(pool_knobs(phase), true),
                  .workloads = pool_workloads(phase),
                  .dialect = dialect_of(phase),
                  .models = kModels,
                  .words = format_words(),
                  .judged_stepwise = true,
                  .uses_tensor_cores = phase == Phase::prefill,
                  .axes = pool_axes(phase)}),
        phase_(phase) {}

  Calls generate(const Recipe& recipe) const override {
    return generate_pool_calls(phase_, recipe);
  }

  Settings with_traits(const Settings& knobs) const override {
    pool_format_of(phase_, knobs);
    return delta::with_stream_traits(stream_knobs(phase_, knobs));
  }

  double bytes(const Settings& knobs) const override {
    const Settings stream = stream_knobs(phase_, knobs);
    const delta::PrefillSizes s(stream);
    const double slot =
        static_cast<double>(s.value_heads()) *
        (2 * knobs.number("key_dim") * knobs.number("value_dim") +
         knobs.number("period") * static_cast<double>(4 * (s.key_dim + s.value_dim)));
    return knobs.number("calls") * (delta::prefill_contract().bytes(stream) +
                                    slot * static_cast<double>(pool_slots(phase_, knobs)));
  }

  double seconds_to_judge(const Settings& knobs) const override {
    return 8 * knobs.number("calls") * delta::seconds_to_judge_stream(stream_knobs(phase_, knobs));
  }

  // A decode step reads the states and half of the buffers, and writes its share of both.
  Cost least_cost(const Settings& knobs) const override {
    const Settings stream = stream_knobs(phase_, knobs);
    const PoolFormat format = pool_format_of(phase_, knobs);
    const auto states = static_cast<double>(StateLayout(format.states).bytes);
    const double buffers = static_cast<double>(SlotLayout(format).bytes) - states;
    const auto period = static_cast<double>(format.period);
    const double moved =
        phase_ == Phase::prefill
            ? 2 * states
            : states * (1 + 1 / period) + buffers * (period - 1) / period * (0.5 + 1 / period);
    const delta::PrefillSizes s(stream);
    const auto rows = static_cast<double>(
        s.tokens() * 2 * (s.key_heads * s.key_dim + s.value_heads() * s.value_dim));
    return {
        rows * static_cast<double>(size_of(s.dtype)) + moved * static_cast<double>(s.sequences()),
        phase_ == Phase::prefill ? delta::prefill_contract().least_cost(stream).flops : 0};
  }

  Settings describe(const Call& call) const override {
    const PoolProblem p = problem_of(call);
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

  std::string phrase(const Calls& calls) const override {
    const PoolProblem p = problem_of(calls.front());
    return fmt::format("{}; {}; period {} with {}-bit keys and {}-bit values{}",
                       delta::phrase_stream(calls.front(), p.tokens),
                       phrase_format(p.format.states), p.format.period, p.format.key_bits,
                       p.format.value_bits,
                       calls.size() > 1 ? ", " + counted(std::ssize(calls), "call") : "");
  }

  void check_conventions(const Settings& conventions) const override { is_packed(conventions); }

  Call adapt(const Call& call, const Settings& conventions) const override {
    const std::optional<Pool> pool = problem_of(call).pool;
    Call result = call;
    result.conventions = conventions;
    if (!pool) return result;
    for (const auto& [name, tensor] : pool->tensors()) result.inputs.erase(name);
    const Pool adapted = pool->in_layout(is_packed(conventions));
    result.inputs.insert(adapted.tensors().begin(), adapted.tensors().end());
    return result;
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const delta::PrefillProblem tokens = problem_of(call).tokens;
    return {{"o", {tokens.v.dtype(), tokens.output_shape()}}};
  }

  std::vector<Settings> smaller(const Settings& knobs) const override {
    if (phase_ == Phase::decode) return {};
    std::vector<Settings> candidates =
        delta::prefill_contract().smaller(stream_knobs(phase_, knobs));
    for (Settings& candidate : candidates) {
      for (const char* name : {"updates", "initial_state", "repeats"}) candidate.erase(name);
    }
    return candidates;
  }

  std::vector<std::function<Calls()>> cuts(const Calls& calls) const override {
    if (calls.size() == 1) return {};
    return {[=] { return Calls(calls.begin(), calls.end() - 1); }};
  }

  Results reference(const Calls& calls) const override { return in_turn(calls, {}); }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    return in_turn(calls, {Solver::Kind::model, precision, index});
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& /*truth*/) const override {
    return tensor == "o" ? JudgeKind::budget : JudgeKind::custom;
  }

  std::vector<Block> blocks(const Call& call, const std::string& /*tensor*/,
                            const Shape& shape) const override {
    return delta::row_blocks(problem_of(call).tokens, shape);
  }

  std::optional<Complaint> judge_custom(const Call& call, const TensorMap& outputs,
                                        const Precision& precision) const override {
    const PoolProblem p = problem_of(call);
    return judge_pool(p, *Pool::find(p.format, outputs, is_packed(call.conventions)), precision);
  }

  std::optional<Complaint> stray_write(const Calls& calls, const Results& results) const override {
    return changed_idle_slot(problem_of(calls.front()), results.front());
  }

  std::string locate(const Call& call, const std::string& /*tensor*/, const Shape& shape,
                     int64_t index) const override {
    return delta::locate_in_rows(problem_of(call).tokens, shape, index);
  }

  std::vector<Rival> rivals(const Calls& calls, const Results& /*results*/) const override {
    return delta::rivals_that_ignore({"g", "l2norm", "scale"}, calls);
  }

 private:
  PoolProblem problem_of(const Call& call) const {
    return {phase_, call.inputs, call.options, call.conventions};
  }

  Results in_turn(const Calls& calls, const Solver& solver) const {
    Results results;
    for (Call call : calls) {
      for (const auto& [name, tensor] : results.empty() ? TensorMap{} : results.back()) {
        if (name != "o") call.inputs.try_emplace(name, tensor);
      }
      results.push_back(solve(problem_of(call), solver));
    }
    return results;
  }

  Phase phase_;
};

}  // namespace

const Contract& prefill_contract() {
  static const PoolContract contract(
      Phase::prefill, "pace.prefill",
      "whole sequences, with the state rounded at intervals and left in a pool");
  return contract;
}

const Contract& decode_contract() {
  static const PoolContract contract(
      Phase::decode, "pace.decode",
      "one token of many sequences, on quantized states with buffered updates");
  return contract;
}

}  // namespace assay::pace
