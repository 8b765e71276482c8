#include "assay/properties/delta/prefill_contract.h"

#include "assay/properties/delta/axes.h"
#include "assay/properties/delta/prefill_dialect.h"
#include "assay/properties/delta/prefill_families.h"
#include "assay/properties/delta/prefill_inputs.h"
#include "assay/properties/delta/prefill_presets.h"
#include "assay/properties/delta/prefill_properties.h"
#include "assay/properties/delta/prefill_rivals.h"
#include "assay/properties/delta/prefill_shrinking.h"
#include "assay/properties/delta/prefill_workloads.h"
#include "assay/properties/delta/stream.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/delta/words.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

PrefillProblem checked(const Call& call) { return {call.inputs, call.options, call.conventions}; }

std::vector<Family> all_families() {
  std::vector<Family> families = prefill_families();
  for (const Family& family : word_families()) families.push_back(family);
  return families;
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
                  .families = all_families(),
                  .properties = prefill_properties(),
                  .variants = prefill_variants(),
                  .presets = prefill_presets(),
                  .workloads = prefill_workloads(),
                  .probes = prefill_probes(),
                  .dialect = prefill_dialect(),
                  .models = kModels,
                  .uses_tensor_cores = true,
                  .axes = stream_axes(true)}) {}

  Calls generate(const Recipe& recipe) const override {
    return {is_word_family(recipe.family) ? generate_words(recipe) : generate_prefill(recipe)};
  }

  Settings with_traits(const Settings& knobs) const override { return with_stream_traits(knobs); }

  double bytes(const Settings& knobs) const override {
    const PrefillSizes s(knobs);
    const int64_t per_row = s.key_heads * s.key_dim + s.value_heads() * s.value_dim;
    const int64_t per_sequence = 2 * s.value_heads() * s.key_dim * s.value_dim;
    return static_cast<double>(s.tokens()) * static_cast<double>((s.updates + 1) * per_row) *
               static_cast<double>(size_of(s.dtype)) +
           static_cast<double>(s.sequences()) * static_cast<double>(per_sequence) * sizeof(float);
  }

  double seconds_to_judge(const Settings& knobs) const override {
    return seconds_to_judge_stream(knobs);
  }

  Cost least_cost(const Settings& knobs) const override { return least_prefill_cost(knobs); }

  Settings describe(const Call& call) const override {
    const PrefillProblem p = checked(call);
    return describe_stream(call, p).with({{"initial_state", p.initial_state.has_value()}});
  }

  std::string phrase(const Calls& calls) const override {
    return phrase_stream(calls.front(), checked(calls.front()));
  }

  void check_conventions(const Settings& conventions) const override {
    Conventions::parse(conventions);
  }

  Call adapt(const Call& call, const Settings& conventions) const override {
    Call result = adapt_stream(call, checked(call), Conventions::parse(conventions));
    result.conventions = conventions;
    return result;
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const PrefillProblem p = checked(call);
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
      const PrefillProblem problem = checked(call);
      const auto exact = solve_swaps(problem);
      results.push_back(exact ? *exact : prefill(problem));
    }
    return results;
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    Results results;
    for (const Call& call : calls)
      results.push_back(prefill_model(checked(call), precision, index));
    return results;
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& truth) const override {
    return exact_unless_wide(truth.at(tensor));
  }

  std::vector<Block> blocks(const Call& call, const std::string& tensor,
                            const Shape& shape) const override {
    return tensor == "o" ? row_blocks(checked(call), shape) : state_blocks(shape);
  }

  std::string locate(const Call& call, const std::string& tensor, const Shape& shape,
                     int64_t index) const override {
    return tensor == "o" ? locate_in_rows(checked(call), shape, index)
                         : Contract::locate(call, tensor, shape, index);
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
