#include "assay/properties/engine/toy_operations.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/core/random.h"
#include "assay/core/strided_view.h"

namespace assay::toy {
namespace {

Tensor drawn(const Shape& shape, const std::function<double(int64_t, int64_t)>& element) {
  Tensor tensor(DType::fp32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, element(i / shape[1], i % shape[1]));
  return tensor;
}

Calls generate_terms(const Recipe& recipe) {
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

Results totals(const Operation& /*operation*/, const Calls& calls,
               const std::optional<HonestModel>& model) {
  Results results;
  Tensor total;
  for (const Call& call : calls) {
    total = (call.inputs.contains("total") ? call.inputs.at("total") : total)
                .to(model ? DType::fp32 : DType::fp64)
                .clone();
    for (int64_t i = 0; i < total.size(); ++i)
      total.set(i, total.get(i) / 2 + call.inputs.at("x").get(i));
    results.push_back({{"total", total}});
  }
  return results;
}

// It has knobs of its own.
Operation accumulate_description() {
  const auto describe = [](const Call& call) {
    return Settings{{"width", call.inputs.at("x").extent(1)}};
  };
  return {
      .name = "toy.accumulate",
      .summary = "",
      .tensors = {{"x"}, {.name = "total", .role = Role::in_out}},
      .forms = totals,
      .models = 1,
      .knobs = {{"calls", as_values({1, 2, 3, 5})},
                {"width", as_values({1, 8, 33}), {}, KnobCost::variant}},
      .families = {{.name = "plain", .summary = "", .cases = 12},
                   {.name = "padded", .summary = "", .needs = {{"layout", std::string("padded")}}}},
      .variants = {{{"width", int64_t{8}}}, {{"width", int64_t{33}}}},
      .own = {.generate = generate_terms,
              .with_traits = std::identity{},
              .describe = describe,
              .phrase = [=](const Calls& calls) {
                return fmt::format("calls={}, {}", calls.size(), to_string(describe(calls[0])));
              }}};
}

std::vector<double> row_of(const Call& call, int64_t row) {
  return call.inputs.at("scores").slice(0, row, row + 1).values();
}

TensorMap least_scores(const Operation& /*operation*/, const Call& call,
                       const std::optional<HonestModel>& /*model*/) {
  Tensor index(DType::int32, {call.inputs.at("scores").extent(0)});
  for (int64_t i = 0; i < index.size(); ++i) {
    const std::vector<double> row = row_of(call, i);
    index.set(i, static_cast<double>(std::ranges::min_element(row) - row.begin()));
  }
  return {{"index", index}};
}

std::optional<Complaint> judge_least(const Call& call, const TensorMap& outputs,
                                     const Precision& /*precision*/) {
  const Tensor& index = outputs.at("index");
  for (int64_t i = 0; i < index.size(); ++i) {
    const std::vector<double> row = row_of(call, i);
    const auto chosen = static_cast<int64_t>(index.get(i));
    if (chosen < 0 || chosen >= std::ssize(row) || row[chosen] != std::ranges::min(row))
      return Complaint{"index", fmt::format("index {} is not a least score of row {}", chosen, i)};
  }
  return std::nullopt;
}

// The engine derives its knobs from its axes.
Operation argmin_description() {
  const auto generate = [](const Recipe& recipe) {
    const auto score = [&](int64_t i, int64_t j) {
      return static_cast<double>(Random(recipe.seed)[i][j].below(6));
    };
    const Shape shape{recipe.knobs.integer("rows"), recipe.knobs.integer("columns")};
    return Calls{{.inputs = {{"scores", drawn(shape, score)}}}};
  };
  TensorSpec index = output("index", "R", DType::int32);
  index.judge = JudgeKind::custom;
  return {.name = "toy.argmin",
          .summary = "",
          .axes = {{.name = "rows", .symbol = "R", .only = {1, 4, 20}},
                   {.name = "columns", .symbol = "C", .only = {1, 2, 8, 9, 17}}},
          .tensors = {{.name = "scores", .axes = "R C", .dtype = DType::fp32}, index},
          .forms = call_by_call(least_scores),
          .families = {{.name = "ties",
                        .summary = "",
                        .prefers = {{"rows", int64_t{20}}},
                        .sweeps = {{"columns", as_values({8, 17})}}}},
          .own = {.generate = generate, .judge = judge_least}};
}

template <Function Functions::* Member>
assay_status forward(void* context, const assay_call* call) {
  return (static_cast<Functions*>(context)->*Member)(*call);
}

}  // namespace

const std::vector<const Operation*>& operations() {
  static const Operation accumulate_operation = complete(accumulate_description());
  static const Operation argmin_operation = complete(argmin_description());
  static const std::vector<const Operation*> all{&accumulate_operation, &argmin_operation};
  return all;
}

Target target_of(const std::string& declaration, Functions functions, const Device& device) {
  const auto held = std::make_shared<Functions>(std::move(functions));
  Kernel kernel{.address = "toy", .owner = held};
  kernel.functions.name = "toy";
  kernel.functions.declaration = "{}";
  kernel.functions.context = held.get();
  kernel.functions.run = forward<&Functions::run>;
  if (held->load_state) kernel.functions.load_state = forward<&Functions::load_state>;
  if (held->read_state) kernel.functions.read_state = forward<&Functions::read_state>;
  return {kernel, parse_declaration({declaration}, operations()), device};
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
