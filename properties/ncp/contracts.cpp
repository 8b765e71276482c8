#include "assay/properties/ncp/contracts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "assay/core/error.h"
#include "assay/properties/ncp/assignment_judge.h"
#include "assay/properties/ncp/cases.h"
#include "assay/properties/ncp/causal_property.h"
#include "assay/properties/ncp/fitting.h"
#include "assay/properties/ncp/presets.h"
#include "assay/properties/ncp/workloads.h"

namespace assay::ncp {
namespace {

// In elements, for `lightened`. A check has dozens of cases, and a workload one.
constexpr double kWorkOfACase = 2e5;
constexpr double kWorkOfAWorkload = 2e6;
constexpr double kSecondsPerElement = 6e-7;

void to_kernel_types(const Operation& operation, Call& call) {
  call = parse(operation, call).call;
  const DType given = input_type(operation, call);
  for (const Input& input : operation.inputs) {
    const DType type = fixed_type(input).value_or(given == DType::fp64 ? DType::fp32 : given);
    call.inputs[input.name] = call.inputs[input.name].to(type);
  }
  if (!call.inputs.contains("cu_seqlens")) return;
  call.inputs["cu_seqlens"] = call.inputs["cu_seqlens"].to(DType::int32);
}

Contract::Outline outline_of(const Operation& operation) {
  Contract::Outline outline{
      .name = operation.name,
      .summary = operation.summary,
      .tensors = {},
      .knobs = knobs_of(operation),
      .families = families_of(operation),
      .workloads = workloads_of(operation),
      .dialect = {.to_kernel_types = [&](Call& call) { to_kernel_types(operation, call); },
                  .check_knobs = [&](const Settings& knobs) { sized(operation, knobs); }},
      .models = kHonestModels,
      .uses_tensor_cores = !operation.products.empty(),
      .axes = axes_of(operation)};
  for (const Input& input : operation.inputs) {
    outline.tensors.push_back(
        {input.name, is_updated(input.kind) ? Role::in_out : Role::input, !input.axes.empty()});
  }
  if (operation.packing != Packing::none)
    outline.tensors.push_back({"cu_seqlens", Role::input, false});
  for (const Output& output : operation.outputs) {
    outline.tensors.push_back({output.name, Role::output, !output.axes.empty()});
  }
  outline.presets = presets_of(operation);
  if (operation.norm_gain) outline.probes = norm_probes();
  if (operation.norm_gain == "") outline.probes.erase(outline.probes.begin());
  for (const char axis : derived_axes(operation)) outline.traits.emplace_back(size_name(axis));
  for (const Option& option : operation.options) {
    for (const Value& choice : option.choices) {
      if (const auto* word = std::get_if<std::string>(&choice)) {
        outline.words[option.name].push_back(*word);
      }
    }
  }
  if (operation.packing != Packing::none && operation.outputs.front().name == "out") {
    outline.properties = {{"causal", "a changed future leaves the past bit-identical",
                           [&](Trial& trial) { return ignores_the_future(operation, trial); }}};
  }
  return outline;
}

class TableContract : public Contract {
 public:
  explicit TableContract(const Operation& operation)
      : Contract(outline_of(operation)), operation_(operation) {}

  Calls generate(const Recipe& recipe) const override { return {draw_call(operation_, recipe)}; }

  Settings with_traits(const Settings& knobs) const override {
    return ncp::with_traits(operation_, knobs);
  }

  Settings fitted(const Settings& knobs, const Domain& domain) const override try {
    return lightened(operation_, with_allowed_width(operation_, knobs, domain), domain,
                     kWorkOfACase);
  } catch (const InputError&) {
    return knobs;  // The engine says why they make no case.
  }

  Settings judged_for(const Settings& knobs, const Domain& domain) const override {
    return lightened(operation_, knobs, domain, kWorkOfAWorkload);
  }

  double bytes(const Settings& knobs) const override { return least_cost(knobs).bytes; }

  double seconds_to_judge(const Settings& knobs) const override {
    // A score of attention is an element too, though no tensor holds it.
    const Problem problem = sized(operation_, knobs);
    const double scores = problem.sizes.contains('W') ? problem.count("THW") : 0;
    return (work_of(operation_, knobs) + scores * (operation_.is_backward ? 2 : 0.7)) *
           kSecondsPerElement;
  }

  Cost least_cost(const Settings& knobs) const override {
    const Problem problem = sized(operation_, knobs);
    const DType dtype = parse_dtype(knobs.text("dtype"));
    Cost cost;
    for (const Input& input : operation_.inputs) {
      if (operation_.is_backward && operation_.is_linear && input.has_gradient) continue;
      // A state is read and written in fp32.
      size_t each = is_updated(input.kind) || input.kind == Kind::labels ? 8 : size_of(dtype);
      if (input.kind == Kind::index) each = size_of(DType::int32);
      cost.bytes += problem.count(input.axes) * each;
    }
    for (const Output& output : operation_.outputs) {
      cost.bytes += problem.count(output.axes) * size_of(output.dtype.value_or(dtype));
    }
    for (const std::string& axes : operation_.products) cost.flops += 2 * problem.count(axes);
    return cost;
  }

  Settings describe(const Call& call) const override {
    const Problem problem = parse(operation_, call);
    Settings knobs = problem.call.options.with(
        sizes_of(problem, free_axes(operation_) + derived_axes(operation_)));
    knobs.set("dtype", std::string(name_of(input_type(operation_, call))));
    if (knob("packed") != nullptr) knobs.set("packed", call.inputs.contains("cu_seqlens"));
    return knobs;
  }

  std::string phrase(const Calls& calls) const override {
    Settings knobs = describe(calls.front());
    knobs.erase("packed");
    if (!calls.front().inputs.contains("cu_seqlens")) return to_string(knobs);
    knobs.erase("tokens");
    return fmt::format("documents of {} tokens, {}",
                       fmt::join(parse(operation_, calls.front()).documents.lengths(), " + "),
                       to_string(knobs));
  }

  void check_conventions(const Settings& conventions) const override {
    conventions_of(operation_, conventions);
  }

  // A kernel gets every option.
  Call adapt(const Call& call, const Settings& conventions) const override {
    Call result = parse(operation_, call).call;
    result.conventions = conventions;
    if (conventions_of(operation_, conventions).adds_one) {
      Tensor& gain = result.inputs.at(*operation_.norm_gain);
      std::vector<double> values = gain.values();
      for (double& value : values) value -= 1;
      gain = Tensor(gain.dtype(), gain.shape(), values);
    }
    return result;
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const Problem problem = parse(operation_, call);
    std::map<std::string, TensorType> types;
    for (const Output& output : operation_.outputs) {
      types[output.name] = {output.dtype.value_or(input_type(operation_, call)),
                            problem.shape_of(output.axes)};
    }
    return types;
  }

  std::vector<Settings> smaller(const Settings& knobs) const override {
    std::vector<Settings> candidates;
    const Integers lengths = knobs.has("lengths") ? knobs.integers("lengths") : Integers{};
    for (size_t i = 0; i < lengths.size(); ++i) {
      Integers fewer = lengths;
      fewer.erase(fewer.begin() + static_cast<int64_t>(i));
      if (!fewer.empty()) candidates.push_back(knobs.with({{"lengths", fewer}}));
      for (const int64_t length : {lengths[i] / 2, lengths[i] - 1}) {
        Integers shorter = lengths;
        shorter[i] = length;
        if (length > 0) candidates.push_back(knobs.with({{"lengths", shorter}}));
      }
    }
    return candidates;
  }

  Results reference(const Calls& calls) const override {
    return solved(calls, [](DType) { return fp64_tape(); }, false);
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    return solved(
        calls, [&](DType type) { return model_tape(precision.level, type, index); }, true);
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& /*tensor*/,
                       const TensorMap& /*truth*/) const override {
    return operation_.judge;
  }

  std::optional<Complaint> judge_custom(const Call& call, const TensorMap& results,
                                        const Precision& precision) const override {
    return judge_assignment(parse(operation_, call), results.at("index"), precision);
  }

  std::vector<Block> blocks(const Call& call, const std::string& name,
                            const Shape& shape) const override {
    const auto output = std::ranges::find(operation_.outputs, name, &Output::name);
    if (output == operation_.outputs.end() || output->axes != "THc") {
      return Contract::blocks(call, name, shape);
    }
    std::vector<Block> heads(shape[1]);
    for (int64_t head = 0; head < shape[1]; ++head) {
      heads[head] = {head * shape[2], shape[0], shape[1] * shape[2], shape[2]};
    }
    return heads;
  }

  std::vector<Rival> rivals(const Calls& calls, const Results& results) const override {
    std::vector<Rival> all;
    const auto add = [&](const std::string& summary, const Call& call) {
      if (calls.size() == 1 && fits(call, results.front())) all.push_back({summary, "", {call}});
    };
    const Call call = parse(operation_, calls.front()).call;
    Call joined = call;
    if (joined.inputs.erase("cu_seqlens") > 0) add("ignores cu_seqlens", joined);
    for (const Option& option : operation_.options) {
      const Value& given = call.options.at(option.name);
      std::vector<Value> others = option.choices;
      if (const auto* number = std::get_if<int64_t>(&given)) others = {*number + 1, *number - 1};
      for (const Value& other : others) {
        if (other == given) continue;
        add(fmt::format("takes {} as {}", option.name, to_string(other)),
            {call.inputs, call.options.with({{option.name, other}}), call.conventions});
      }
    }
    return all;
  }

 private:
  bool fits(const Call& call, const TensorMap& results) const try {
    return std::ranges::all_of(outputs(call), [&](const auto& entry) {
      return results.at(entry.first).shape() == entry.second.shape;
    });
  } catch (const InputError&) {
    return false;
  }

  Results solved(const Calls& calls, const std::function<std::unique_ptr<Tape>(DType)>& make_tape,
                 bool as_stored) const {
    Results all;
    for (const Call& call : calls) {
      const Problem problem = parse(operation_, call);
      const auto types = outputs(call);
      TensorMap results = solve(operation_, problem, *make_tape(input_type(operation_, call)));
      for (auto& [name, result] : results) {
        const DType type =
            types.contains(name) ? types.at(name).dtype : call.inputs.at(name).dtype();
        if (as_stored || !is_floating(type)) result = result.to(type);
      }
      all.push_back(results);
    }
    return all;
  }

  const Operation& operation_;
};

}  // namespace

const std::vector<const Contract*>& contracts() {
  static const std::deque<TableContract> held(operations().begin(), operations().end());
  static const std::vector<const Contract*> all = [] {
    std::vector<const Contract*> pointers;
    pointers.reserve(held.size());
    for (const Contract& contract : held) pointers.push_back(&contract);
    return pointers;
  }();
  return all;
}

}  // namespace assay::ncp
