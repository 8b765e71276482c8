#include "assay/properties/delta/decode_contract.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/axes.h"
#include "assay/properties/delta/batch_properties.h"
#include "assay/properties/delta/decode_calls.h"
#include "assay/properties/delta/decode_families.h"
#include "assay/properties/delta/decode_inputs.h"
#include "assay/properties/delta/prefill_contract.h"
#include "assay/properties/delta/prefill_sizes.h"
#include "assay/properties/delta/slices.h"
#include "assay/properties/delta/stream.h"
#include "assay/properties/delta/swaps.h"
#include "assay/reference/delta/decode.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

PrefillProblem stream_of(const Call& call) { return decode_problem_of(call).tokens; }

// A bf16 pool would be rounded once more in between.
PropertyOutcome split_equals_whole(Trial& trial) {
  const Call& call = trial.calls().front();
  const DecodeProblem problem = decode_problem_of(call);
  const PrefillProblem& stream = problem.tokens;
  if (trial.calls().size() > 1 || problem.pool.dtype() != DType::fp32 ||
      call.inputs.contains("token_slots") || std::ranges::min(differences(stream.boundaries)) < 2) {
    return PropertyOutcome::not_applicable();
  }
  const auto cut = [](int64_t length) { return length / 2; };
  const std::vector<Piece> tails = pieces_of(stream, cut, std::identity{});
  Call continuation = select_pieces(call, stream, tails);
  continuation.inputs.erase("pool");
  continuation.inputs.erase("fresh");
  const Results results =
      trial.run({select_pieces(call, stream,
                               pieces_of(
                                   stream, [](int64_t) { return int64_t{0}; }, cut)),
                 continuation});
  const Tensor o = join_outputs(results[0].at("o"), results[1].at("o"), tails);
  return trial.judge({{{"o", o}, {"pool", results[1].at("pool")}}}, "with the tokens in two calls");
}

Dialect decode_dialect() {
  Dialect dialect = prefill_contract().outline().dialect;
  std::erase_if(dialect.names, [](const auto& item) { return item.second.ends_with("_state"); });
  for (const char* name : {"state", "ssm_state", "initial_state"}) dialect.names[name] = "pool";
  for (const char* name : {"ssm_state_indices", "initial_state_indices"})
    dialect.names[name] = "slots";
  dialect.names["a_log"] = "A_log";
  return dialect;
}

std::vector<Probe> decode_probes() {
  std::vector<Probe> probes = prefill_contract().outline().probes;
  for (Probe& probe : probes) {
    probe.knobs.erase("initial_state");
    probe.knobs = probe.knobs.with(
        {{"lengths", Integers{1, 1, 1}}, {"padding", "none"s}, {"raw_gates", false}});
  }
  return probes;
}

// In the kernel's types, if the calls are swaps throughout and every element is specified.
std::optional<Results> solve_exactly(const Calls& calls) {
  struct NotExact : std::exception {};
  try {
    return decode_in_turn(calls, [](const DecodeProblem& p) {
      if (p.a_log || p.stores.empty() || p.conventions.any_padded_output ||
          p.conventions.slot_zero == PoolConventions::SlotZero::scratch) {
        throw NotExact();
      }
      const auto by_swaps = [](const PrefillProblem& batch) {
        const auto results = solve_swaps(batch);
        if (!results || results->at("o").dtype() == DType::fp64) throw NotExact();
        return *results;
      };
      return decode(p, {{}, {}, by_swaps, p.tokens.v.dtype(), p.pool.dtype()});
    });
  } catch (const NotExact&) {
    return std::nullopt;
  }
}

class DecodeContract : public Contract {
 public:
  DecodeContract()
      : Contract({.name = "delta.decode",
                  .summary = "a few tokens of many sequences, whose states lie in a pool",
                  .tensors = {{"q"},
                              {"k"},
                              {"v"},
                              {"beta"},
                              {"g"},
                              {"a"},
                              {"b"},
                              {"A_log", Role::input, false},
                              {"dt_bias", Role::input, false},
                              {"cu_seqlens", Role::input, false},
                              {"slots", Role::input, false},
                              {"fresh", Role::input, false},
                              {"token_slots", Role::input, false},
                              {"o", Role::output},
                              {"pool", Role::in_out}},
                  .knobs = decode_knobs(),
                  .traits = prefill_contract().outline().traits,
                  .families = decode_families(),
                  .properties = {packed_separate(stream_of),
                                 {"split-whole", "the tokens in two calls equal one",
                                  split_equals_whole},
                                 batch_invariant(stream_of)},
                  .variants = decode_variants(),
                  .presets = decode_presets(),
                  .workloads = decode_workloads(),
                  .probes = decode_probes(),
                  .dialect = decode_dialect(),
                  .models = kModels,
                  .axes = stream_axes(false)}) {}

  Calls generate(const Recipe& recipe) const override { return generate_decode(recipe); }

  Settings with_traits(const Settings& knobs) const override {
    const bool in_order = pool_slots(knobs) == PrefillSizes(knobs).sequences();
    return with_stream_traits(knobs).with({{"scattered", !in_order}});
  }

  double bytes(const Settings& knobs) const override {
    return knobs.number("calls") * (prefill_contract().bytes(knobs) +
                                    static_cast<double>(pool_slots(knobs)) * state_bytes(knobs));
  }

  double seconds_to_judge(const Settings& knobs) const override {
    return 2 * knobs.number("calls") * seconds_to_judge_stream(knobs);
  }

  Cost least_cost(const Settings& knobs) const override {
    Cost cost = prefill_contract().least_cost(knobs.with({{"initial_state", true}}));
    const double saved = state_bytes(knobs.with({{"pool_type", "fp32"s}})) - state_bytes(knobs);
    cost.bytes -= 2 * saved * static_cast<double>(PrefillSizes(knobs).sequences());
    return cost;
  }

  Settings describe(const Call& call) const override {
    const DecodeProblem p = decode_problem_of(call);
    const int64_t padded = std::ranges::count(p.slots, DecodeProblem::kNoSlot);
    Settings knobs = describe_stream(call, p.tokens)
                         .with({{"raw_gates", p.a_log.has_value()},
                                {"fresh", call.inputs.contains("fresh")},
                                {"speculative", call.inputs.contains("token_slots")}});
    if (p.a_log) knobs.set("double_beta", p.largest_beta == 2);
    if (padded > 0) knobs.set("padding", padded == std::ssize(p.slots) ? "all"s : "some"s);
    if (!call.inputs.contains("pool")) return knobs;
    knobs.set("pool_type", std::string(name_of(p.pool.dtype())));
    if (p.pool.extent(0) > std::ssize(p.slots) + 1 || !std::ranges::is_sorted(p.slots))
      knobs.set("scattered", true);
    return knobs;
  }

  std::string phrase(const Calls& calls) const override {
    const DecodeProblem p = decode_problem_of(calls.front());
    const int64_t padded = std::ranges::count(p.slots, DecodeProblem::kNoSlot);
    return fmt::format("{}{}, {} of {}{}{}", phrase_stream(calls.front(), p.tokens),
                       p.a_log ? ", raw gates" : "", counted(p.pool.extent(0), "slot"),
                       name_of(p.pool.dtype()),
                       padded > 0 ? fmt::format(", {} padded", padded) : "",
                       calls.size() > 1 ? ", " + counted(std::ssize(calls), "call") : "");
  }

  void check_conventions(const Settings& conventions) const override {
    Settings rest = conventions;
    PoolConventions::take(rest);
    Conventions::parse(rest);
  }

  Call adapt(const Call& call, const Settings& conventions) const override {
    Settings rest = conventions;
    const auto slot_zero = PoolConventions::take(rest).slot_zero;
    Call result = adapt_stream(call, stream_of(call), Conventions::parse(rest));
    result.conventions = conventions;
    return slot_zero == PoolConventions::SlotZero::ordinary ? result
                                                            : with_reserved_slot(result, slot_zero);
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const PrefillProblem stream = stream_of(call);
    return {{"o", {stream.v.dtype(), stream.output_shape()}}};
  }

  std::vector<Settings> smaller(const Settings& knobs) const override {
    return prefill_contract().smaller(knobs);
  }

  std::vector<std::function<Calls()>> cuts(const Calls& calls) const override {
    if (calls.size() == 1) return {};
    return {[=] { return Calls(calls.begin(), calls.end() - 1); }};
  }

  Results reference(const Calls& calls) const override {
    if (const auto exact = solve_exactly(calls)) return *exact;
    return decode_in_turn(calls, [](const DecodeProblem& problem) { return decode(problem); });
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    return decode_in_turn(calls, [&](const DecodeProblem& problem) {
      return decode_model(problem, precision, index);
    });
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& truth) const override {
    return exact_unless_wide(truth.at(tensor));
  }

  std::vector<Block> blocks(const Call& call, const std::string& tensor,
                            const Shape& shape) const override {
    const DecodeProblem p = decode_problem_of(call);
    const auto is_specified = [&](int64_t index) {
      if (tensor == "o") return !p.conventions.any_padded_output || !p.is_padding(index);
      return index > 0 || p.conventions.slot_zero != PoolConventions::SlotZero::scratch;
    };
    const std::vector<Block> all =
        tensor == "o" ? row_blocks(p.tokens, shape) : state_blocks(shape);
    std::vector<Block> specified;
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      if (is_specified(i / p.tokens.value_heads)) specified.push_back(all[i]);
    }
    return specified;
  }

  std::optional<Complaint> stray_write(const Calls& calls, const Results& results) const override {
    return changed_idle_slot(calls, results);
  }

  std::string locate(const Call& call, const std::string& tensor, const Shape& shape,
                     int64_t index) const override {
    return tensor == "o" ? locate_in_rows(stream_of(call), shape, index)
                         : Contract::locate(call, tensor, shape, index);
  }

  std::vector<Rival> rivals(const Calls& calls, const Results& /*results*/) const override {
    return rivals_that_ignore({"fresh", "g", "l2norm", "scale", "double_beta"}, calls);
  }

 private:
  static double state_bytes(const Settings& knobs) {
    const PrefillSizes s(knobs);
    return static_cast<double>(s.value_heads() * s.key_dim * s.value_dim *
                               size_of(parse_dtype(knobs.text("pool_type"))));
  }
};

}  // namespace

const Contract& decode_contract() {
  static const DecodeContract contract;
  return contract;
}

}  // namespace assay::delta
