#include "assay/properties/engine/toy_contracts.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/core/random.h"
#include "assay/core/strided_view.h"

namespace assay::toy {
namespace {

Knob size_knob(const char* name, const Integers& choices, KnobCost cost = KnobCost::free) {
  return {name, {choices.begin(), choices.end()}, {}, cost};
}

Tensor drawn(const Shape& shape, const std::function<double(int64_t, int64_t)>& element) {
  Tensor tensor(DType::fp32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, element(i / shape[1], i % shape[1]));
  return tensor;
}

class Accumulate : public Contract {
 public:
  Accumulate()
      : Contract({.name = "toy.accumulate",
                  .summary = "",
                  .tensors = {{"x"}, {"total", Role::in_out}},
                  .knobs = {size_knob("calls", {1, 2, 3, 5}),
                            size_knob("width", {1, 8, 33}, KnobCost::variant)},
                  .families = {{.name = "plain", .summary = "", .cases = 12},
                               {.name = "padded",
                                .summary = "",
                                .needs = {{"layout", std::string("padded")}}}},
                  .variants = {{{"width", int64_t{8}}}, {{"width", int64_t{33}}}}}) {}

  Calls generate(const Recipe& recipe) const override {
    const Shape shape{2, recipe.knobs.integer("width")};
    const auto values = [&](int64_t key) {
      return drawn(shape,
                   [&](int64_t i, int64_t j) { return Random(recipe.seed)[key][i][j].normal(); });
    };
    Calls calls(recipe.knobs.integer("calls"));
    for (int64_t i = 0; i < std::ssize(calls); ++i) calls[i].inputs["x"] = values(i);
    calls[0].inputs["total"] = values(-1);
    return calls;
  }
  Settings describe(const Call& call) const override {
    return {{"width", call.inputs.at("x").extent(1)}};
  }
  std::string phrase(const Calls& calls) const override {
    return fmt::format("calls={}, {}", calls.size(), to_string(describe(calls[0])));
  }
  std::map<std::string, TensorType> outputs(const Call& /*call*/) const override { return {}; }
  Results reference(const Calls& calls) const override { return solve(calls, DType::fp64); }
  Results model(const Calls& calls, const Precision& /*precision*/, int /*index*/) const override {
    return solve(calls, DType::fp32);
  }

 private:
  static Results solve(const Calls& calls, DType dtype) {
    Results results;
    Tensor total;
    for (const Call& call : calls) {
      total = (call.inputs.contains("total") ? call.inputs.at("total") : total).to(dtype).clone();
      for (int64_t i = 0; i < total.size(); ++i)
        total.set(i, total.get(i) / 2 + call.inputs.at("x").get(i));
      results.push_back({{"total", total}});
    }
    return results;
  }
};

class Argmin : public Contract {
 public:
  Argmin()
      : Contract({.name = "toy.argmin",
                  .summary = "",
                  .tensors = {{"scores"}, {"index", Role::output}},
                  .knobs = {size_knob("rows", {1, 4, 20}), size_knob("columns", {1, 2, 8, 9, 17})},
                  .families = {{.name = "ties",
                                .summary = "",
                                .prefers = {{"rows", int64_t{20}}},
                                .sweeps = {{"columns", {int64_t{8}, int64_t{17}}}}}}}) {}

  Calls generate(const Recipe& recipe) const override {
    const auto score = [&](int64_t i, int64_t j) {
      return static_cast<double>(Random(recipe.seed)[i][j].below(6));
    };
    return {{.inputs = {
                 {"scores",
                  drawn({recipe.knobs.integer("rows"), recipe.knobs.integer("columns")}, score)}}}};
  }
  Settings describe(const Call& call) const override {
    return {{"rows", call.inputs.at("scores").extent(0)},
            {"columns", call.inputs.at("scores").extent(1)}};
  }
  std::string phrase(const Calls& calls) const override { return to_string(describe(calls[0])); }
  std::map<std::string, TensorType> outputs(const Call& call) const override {
    return {{"index", {DType::int32, {call.inputs.at("scores").extent(0)}}}};
  }
  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) {
      Tensor index(DType::int32, outputs(call).at("index").shape);
      for (int64_t i = 0; i < index.size(); ++i) {
        const std::vector<double> row = row_of(call, i);
        index.set(i, static_cast<double>(std::ranges::min_element(row) - row.begin()));
      }
      results.push_back({{"index", index}});
    }
    return results;
  }
  Results model(const Calls& calls, const Precision& /*precision*/, int /*index*/) const override {
    return reference(calls);
  }
  JudgeKind judge_kind(const Call& /*call*/, const std::string& /*tensor*/,
                       const TensorMap& /*truth*/) const override {
    return JudgeKind::custom;
  }
  std::optional<Complaint> judge_custom(const Call& call, const TensorMap& outputs,
                                        const Precision& /*precision*/) const override {
    const Tensor& index = outputs.at("index");
    for (int64_t i = 0; i < index.size(); ++i) {
      const std::vector<double> row = row_of(call, i);
      const auto chosen = static_cast<int64_t>(index.get(i));
      if (chosen < 0 || chosen >= std::ssize(row) || row[chosen] != std::ranges::min(row)) {
        return Complaint{"index",
                         fmt::format("index {} is not a least score of row {}", chosen, i)};
      }
    }
    return std::nullopt;
  }

 private:
  static std::vector<double> row_of(const Call& call, int64_t row) {
    return call.inputs.at("scores").slice(0, row, row + 1).values();
  }
};

template <Function Functions::* Member>
assay_status forward(void* context, const assay_call* call) {
  return (static_cast<Functions*>(context)->*Member)(*call);
}

}  // namespace

const std::vector<const Contract*>& contracts() {
  static const Accumulate accumulate_contract;
  static const Argmin argmin_contract;
  static const std::vector<const Contract*> all{&accumulate_contract, &argmin_contract};
  return all;
}

Target target_of(const std::string& declaration, Functions functions, const Device& device) {
  const auto held = std::make_shared<Functions>(std::move(functions));
  Kernel kernel{.address = "toy", .owner = held};
  kernel.functions.name = "toy";
  kernel.functions.context = held.get();
  kernel.functions.run = forward<&Functions::run>;
  if (held->load_state) kernel.functions.load_state = forward<&Functions::load_state>;
  if (held->read_state) kernel.functions.read_state = forward<&Functions::read_state>;
  return {kernel, parse_declaration({declaration}, contracts()), device};
}

assay_status accumulate(const assay_call& call) {
  const StridedView x(call, "x");
  const StridedView total(call, "total");
  for (int64_t i = 0; i < x.extent(0); ++i) {
    for (int64_t j = 0; j < x.extent(1); ++j)
      total.store(total.offset(i, j), total(i, j) / 2 + x(i, j));
  }
  return ASSAY_OK;
}

}  // namespace assay::toy
