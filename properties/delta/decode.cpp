#include "assay/properties/delta/decode.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/batch_properties.h"
#include "assay/properties/delta/decode_calls.h"
#include "assay/properties/delta/decode_families.h"
#include "assay/properties/delta/decode_inputs.h"
#include "assay/properties/delta/prefill.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/engine/blocks.h"
#include "assay/properties/stream/aliases.h"
#include "assay/properties/stream/axes.h"
#include "assay/properties/stream/shrinking.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/properties/stream/stream.h"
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

Aliases decode_aliases() {
  Aliases aliases = prefill_operation().aliases;
  std::erase_if(aliases.names, [](const auto& item) { return item.second.ends_with("_state"); });
  for (const char* name : {"state", "ssm_state", "initial_state"}) aliases.names[name] = "pool";
  for (const char* name : {"ssm_state_indices", "initial_state_indices"})
    aliases.names[name] = "slots";
  return aliases;
}

std::vector<Probe> decode_probes() {
  std::vector<Probe> probes = prefill_operation().probes;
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

Results solve_calls(const Operation& /*operation*/, const Calls& calls,
                    const std::optional<HonestModel>& model) {
  if (const auto exact = model ? std::nullopt : solve_exactly(calls)) return *exact;
  return decode_in_turn(calls, [&](const DecodeProblem& problem) {
    return model ? decode_model(problem, model->precision, model->index) : decode(problem);
  });
}

double state_bytes(const Settings& knobs) {
  const PrefillSizes s(knobs);
  return static_cast<double>(s.value_heads() * s.key_dim * s.value_dim *
                             size_of(parse_dtype(knobs.text("pool_type"))));
}

Settings with_pool_traits(const Settings& knobs) {
  const bool in_order = pool_slots(knobs) == PrefillSizes(knobs).sequences();
  return with_stream_traits(knobs).with({{"scattered", !in_order}});
}

double bytes_of(const Settings& knobs) {
  return knobs.number("calls") * (prefill_operation().bytes(knobs.with({{"initial_state", true}})) +
                                  static_cast<double>(pool_slots(knobs)) * state_bytes(knobs));
}

Cost least_cost(const Settings& knobs) {
  Cost cost = prefill_operation().least_cost(knobs.with({{"initial_state", true}}));
  const double saved = state_bytes(knobs.with({{"pool_type", "fp32"s}})) - state_bytes(knobs);
  cost.bytes -= 2 * saved * static_cast<double>(PrefillSizes(knobs).sequences());
  return cost;
}

Settings describe_call(const Call& call) {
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

std::string phrase_calls(const Calls& calls) {
  const DecodeProblem p = decode_problem_of(calls.front());
  const int64_t padded = std::ranges::count(p.slots, DecodeProblem::kNoSlot);
  return fmt::format("{}, {} of {}{}{}", phrase_stream(calls.front(), p.tokens),
                     counted(p.pool.extent(0), "slot"), name_of(p.pool.dtype()),
                     padded > 0 ? fmt::format(", {} padded", padded) : "",
                     calls.size() > 1 ? ", " + counted(std::ssize(calls), "call") : "");
}

void check_conventions(const Settings& conventions) {
  Settings rest = conventions;
  PoolConventions::take(rest);
  Conventions::parse(rest);
}

Call adapt(const Call& call, const Settings& conventions) {
  Settings rest = conventions;
  const auto slot_zero = PoolConventions::take(rest).slot_zero;
  Call result = adapt_stream(call, stream_of(call), Conventions::parse(rest));
  result.conventions = conventions;
  return slot_zero == PoolConventions::SlotZero::ordinary ? result
                                                          : with_reserved_slot(result, slot_zero);
}

std::vector<Block> specified_blocks(const Call& call, const std::string& tensor,
                                    const Shape& shape) {
  const DecodeProblem p = decode_problem_of(call);
  const auto is_specified = [&](int64_t index) {
    if (tensor == "o") return !p.conventions.any_padded_output || !p.is_padding(index);
    return index > 0 || p.conventions.slot_zero != PoolConventions::SlotZero::scratch;
  };
  const std::vector<Block> all =
      blocks_of(decode_operation(), tensor, shape, differences(p.tokens.boundaries));
  std::vector<Block> specified;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (is_specified(i / p.tokens.value_heads)) specified.push_back(all[i]);
  }
  return specified;
}

Extras decode_extras() {
  return {.generate = generate_decode,
          .with_traits = with_pool_traits,
          .describe = describe_call,
          .to_kernel_types = to_stream_types,
          .check_knobs = check_stream_knobs,
          .bytes = bytes_of,
          .seconds_to_judge =
              [](const Settings& knobs) {
                return 2 * knobs.number("calls") * seconds_to_judge_stream(knobs);
              },
          .least_cost = least_cost,
          .phrase = phrase_calls,
          .outputs = [](const Call& call) -> TensorTypes {
            const PrefillProblem stream = stream_of(call);
            return {{"o", {stream.v.dtype(), stream.output_shape()}}};
          },
          .check_conventions = check_conventions,
          .adapt = adapt,
          .smaller = smaller_prefills,
          .blocks = specified_blocks,
          .locate =
              [](const Call& call, const std::string& tensor, const Shape& shape, int64_t index) {
                return tensor == "o" ? std::optional(locate_in_rows(stream_of(call), shape, index))
                                     : std::nullopt;
              },
          .stray_write = changed_idle_slot,
          .slips =
              [](const Calls& calls, const Results& /*results*/) {
                return slips_that_ignore({"fresh", "g", "l2norm", "scale", "double_beta"}, calls);
              }};
}

Operation described() {
  std::vector<Axis> axes = stream_axes(false);
  axes.push_back({"", "slots", AxisRole::independent});
  std::vector<TensorSpec> tensors = stream_tensors({{"gate", true}, {"raw_gates", false}});
  tensors.insert(tensors.end(), {{"a", "T HV"},
                                 {"b", "T·n HV"},
                                 contiguous({"A_log", "HV"}),
                                 contiguous({"dt_bias", "HV"}),
                                 {"cu_seqlens", {}, Kind::offsets},
                                 contiguous({"slots", "N"}),
                                 contiguous({"fresh", "N"}),
                                 contiguous({"token_slots", "T"}),
                                 output("o", "T HV V"),
                                 {"pool", "slots HV K V", Kind::given, Role::in_out}});
  return {.name = "delta.decode",
          .summary = "a few tokens of many sequences, whose states lie in a pool",
          .axes = axes,
          .tensors = tensors,
          .packing = Packing{"T", "N"},
          .forms = solve_calls,
          .models = kModels,
          .roundings = stream_roundings(),
          .small_case = {{"gate", true}, {"key_heads", int64_t{2}}, {"group", int64_t{1}}},
          .knobs = decode_knobs(),
          .traits = {"square"},
          .families = decode_families(),
          .properties = {packed_separate(stream_of),
                         {"split-whole", "the tokens in two calls equal one", split_equals_whole},
                         batch_invariant(stream_of)},
          .variants = decode_variants(),
          .presets = decode_presets(),
          .workloads = decode_workloads(),
          .probes = decode_probes(),
          .aliases = decode_aliases(),
          .own = decode_extras()};
}

}  // namespace

const Operation& decode_operation() {
  static const Operation operation = complete(described());
  return operation;
}

}  // namespace assay::delta
