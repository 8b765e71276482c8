#include "assay/properties/delta/prefill_contract.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/delta/prefill_dialect.h"
#include "assay/properties/delta/prefill_families.h"
#include "assay/properties/delta/prefill_inputs.h"
#include "assay/properties/delta/prefill_presets.h"
#include "assay/properties/delta/prefill_properties.h"
#include "assay/properties/delta/prefill_rivals.h"
#include "assay/properties/delta/prefill_shrinking.h"
#include "assay/properties/delta/prefill_slices.h"
#include "assay/properties/delta/prefill_workloads.h"
#include "assay/properties/delta/swaps.h"
#include "assay/reference/delta/prefill.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

std::string type_name(const Tensor& tensor) { return std::string(name_of(tensor.dtype())); }

// The reference takes any floating-point types. Kernels get these.
void require_kernel_types(const Call& call) {
  const DType input = call.inputs.at("v").dtype();
  if (input == DType::fp64) reject("v has type fp64, but must be bf16, fp16 or fp32");
  for (const auto& [name, tensor] : call.inputs) {
    const DType type = tensor.dtype();
    if (name == "cu_seqlens") {
      if (type == DType::int32 || type == DType::int64) continue;
      reject("cu_seqlens has type {}, but must be int32 or int64", name_of(type));
    }
    const bool like_input = name == "q" || name == "k" || name == "v";
    if (type == (like_input ? input : DType::fp32) || (name == "beta" && type == input)) continue;
    reject("{} has type {}, but must be {}", name, name_of(type),
           like_input ? fmt::format("{}, as v is", name_of(input)) : "fp32");
  }
}

template <class Sizes>
Settings traits_of(const Sizes& sizes, int64_t value_heads) {
  return {{"lengths", differences(sizes.boundaries)},
          {"tokens", sizes.boundaries.back()},
          {"sequences", sizes.sequences()},
          {"value_heads", value_heads},
          {"square", sizes.key_dim == sizes.value_dim}};
}

Call with_tiled_heads(const Call& call) {
  const PrefillProblem problem = problem_of(call);
  Integers key_heads(problem.key_heads);
  std::iota(key_heads.begin(), key_heads.end(), 0);
  Integers value_heads;
  const int64_t group = problem.value_heads / problem.key_heads;
  for (int64_t member = 0; member < group; ++member) {
    for (const int64_t head : key_heads) value_heads.push_back(head * group + member);
  }
  return select_heads(call, key_heads, value_heads);
}

class PrefillContract : public Contract {
 public:
  PrefillContract()
      : Contract({.name = "delta.prefill",
                  .summary = "the gated delta rule and DeltaProduct over whole sequences",
                  .tensors = {{"q"},
                              {"k"},
                              {"v"},
                              {"beta"},
                              {"g"},
                              {"initial_state"},
                              {"cu_seqlens", Role::input, false},
                              {"o", Role::output},
                              {"final_state", Role::output}},
                  .knobs = prefill_knobs(),
                  .traits = {"tokens", "sequences", "value_heads", "square"},
                  .families = prefill_families(),
                  .properties = prefill_properties(),
                  .variants = prefill_variants(),
                  .presets = prefill_presets(),
                  .workloads = prefill_workloads(),
                  .probes = prefill_probes(),
                  .dialect = prefill_dialect(),
                  .models = kModels}) {}

  Calls generate(const Recipe& recipe) const override { return {generate_prefill(recipe)}; }

  Settings with_traits(const Settings& knobs) const override {
    const PrefillSizes sizes(knobs);
    return knobs.with(traits_of(sizes, sizes.value_heads()));
  }

  double bytes(const Settings& knobs) const override {
    const PrefillSizes s(knobs);
    const int64_t per_row = s.key_heads * s.key_dim + s.value_heads() * s.value_dim;
    const int64_t per_sequence = 2 * s.value_heads() * s.key_dim * s.value_dim;
    return static_cast<double>(s.tokens()) * static_cast<double>((s.updates + 1) * per_row) *
               static_cast<double>(size_of(s.dtype)) +
           static_cast<double>(s.sequences()) * static_cast<double>(per_sequence) * sizeof(float);
  }

  Cost least_cost(const Settings& knobs) const override { return least_prefill_cost(knobs); }

  Settings describe(const Call& call) const override {
    const PrefillProblem p = problem_of(call);
    require_kernel_types(call);
    const bool dense = call.options.has("dense") && call.options.flag("dense");
    const bool packed = call.inputs.contains("cu_seqlens") && !dense;
    const auto is_infinite = [](double gate) { return std::isinf(gate); };
    Settings knobs{{"dtype", type_name(p.v)},
                   {"key_dim", p.key_dim},
                   {"value_dim", p.value_dim},
                   {"key_heads", p.key_heads},
                   {"group", p.value_heads / p.key_heads},
                   {"packed", packed},
                   {"gate", p.g.has_value()},
                   {"initial_state", p.initial_state.has_value()},
                   {"l2norm", p.l2norm},
                   {"infinite_gates", p.g && std::ranges::any_of(p.g->values(), is_infinite)},
                   {"scale", p.scale ? Value(*p.scale) : Value(std::string("default"))}};
    if (p.tokens > 0) knobs.set("updates", p.updates);
    if (packed) knobs.set("index_type", type_name(call.inputs.at("cu_seqlens")));
    if (p.v.dtype() != DType::fp32) {
      knobs.set("beta_type", std::string(p.beta.dtype() == DType::fp32 ? "fp32" : "input"));
    }
    return knobs.with(traits_of(p, p.value_heads));
  }

  std::string phrase(const Calls& calls) const override {
    constexpr int64_t kMostListed = 6;
    const PrefillProblem p = problem_of(calls.front());
    std::vector<std::string> parts;
    if (p.sequences() == 1 || p.sequences() > kMostListed) {
      parts.push_back(fmt::format("{} of {}{}", counted(p.sequences(), "sequence"),
                                  counted(p.tokens, "token"), p.sequences() > 1 ? " in all" : ""));
    } else {
      parts.push_back(fmt::format("{} sequences of {} tokens", p.sequences(),
                                  fmt::join(differences(p.boundaries), " + ")));
    }
    parts.push_back(counted(p.value_heads, "head"));
    if (p.key_heads != p.value_heads) parts.back() += " on " + counted(p.key_heads, "key head");
    parts.push_back(p.key_dim == p.value_dim
                        ? fmt::format("K = V = {}", p.key_dim)
                        : fmt::format("K = {}, V = {}", p.key_dim, p.value_dim));
    if (p.updates > 1) parts.push_back(fmt::format("n = {}", p.updates));
    parts.push_back(type_name(p.v));
    for (const char* name : {"g", "initial_state", "cu_seqlens"}) {
      if (calls.front().inputs.contains(name)) parts.emplace_back(name);
    }
    if (p.l2norm) parts.emplace_back("l2norm");
    if (p.scale) parts.push_back(fmt::format("scale {}", *p.scale));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  void check_conventions(const Settings& conventions) const override {
    Conventions::parse(conventions);
  }

  Call adapt(const Call& call, const Settings& conventions) const override {
    const Conventions wanted = Conventions::parse(conventions);
    Call result = wanted.tiled_heads ? with_tiled_heads(call) : call;
    result.conventions = conventions;
    if (wanted.transposed_state && result.inputs.contains("initial_state")) {
      result.inputs["initial_state"] = result.inputs["initial_state"].transposed();
    }
    if (wanted.linear_gate && result.inputs.contains("g")) {
      std::vector<double> gates = result.inputs["g"].values();
      for (double& gate : gates) gate = portable::exp(gate);
      result.inputs["g"] = Tensor(DType::fp32, result.inputs["g"].shape(), gates);
    }
    return result;
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const PrefillProblem p = problem_of(call);
    return {{"o", {p.v.dtype(), p.output_shape()}},
            {"final_state", {DType::fp32, p.state_shape()}}};
  }

  std::vector<Settings> smaller(const Settings& knobs) const override {
    return smaller_prefills(knobs);
  }

  std::vector<std::function<Calls()>> cuts(const Calls& calls) const override {
    return prefill_cuts(calls.front());
  }

  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) {
      const PrefillProblem problem = problem_of(call);
      const auto exact = solve_swaps(problem);
      results.push_back(exact ? *exact : prefill(problem));
    }
    return results;
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    Results results;
    for (const Call& call : calls)
      results.push_back(prefill_model(problem_of(call), precision, index));
    return results;
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& truth) const override {
    return truth.at(tensor).dtype() == DType::fp64 ? JudgeKind::budget : JudgeKind::exact;
  }

  std::vector<Block> blocks(const Call& call, const std::string& tensor,
                            const Shape& shape) const override {
    const PrefillProblem p = problem_of(call);
    std::vector<Block> blocks;
    for (int64_t index = 0; index < p.sequences() * p.value_heads; ++index) {
      const int64_t sequence = index / p.value_heads;
      const int64_t row = p.boundaries[sequence] * p.value_heads + index % p.value_heads;
      blocks.push_back(
          tensor == "o"
              ? Block{index, row * p.value_dim, p.length(sequence), shape[1] * shape[2], shape[2]}
              : Block{index, index * shape[2] * shape[3], shape[2], shape[3], shape[3]});
    }
    return blocks;
  }

  std::string locate(const Call& call, const std::string& tensor, const Shape& shape,
                     int64_t index) const override {
    if (tensor != "o") return Contract::locate(call, tensor, shape, index);
    const PrefillProblem p = problem_of(call);
    const int64_t token = index / (p.value_heads * p.value_dim);
    const auto start = std::ranges::upper_bound(p.boundaries, token) - 1;
    return fmt::format(
        "token {}{}, head {}, channel {}", token - *start,
        p.sequences() > 1 ? fmt::format(" of sequence {}", start - p.boundaries.begin()) : "",
        index / p.value_dim % p.value_heads, index % p.value_dim);
  }

  std::vector<Rival> rivals(const Calls& calls, const Results& results) const override {
    if (calls.size() != 1) return {};
    return prefill_rivals(calls.front(), results.front());
  }
};

}  // namespace

const Contract& prefill_contract() {
  static const PrefillContract contract;
  return contract;
}

}  // namespace assay::delta
