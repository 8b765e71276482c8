#include "assay/reference/ncp/optimizers.h"

#include <algorithm>

#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

TensorSpec updated(const char* name, Kind kind = Kind::state) {
  return {name, "R C", kind, Role::in_out, DType::fp32, false};
}

}  // namespace

Entries optimizers() {
  const TensorSpec gradient = stopped(rows("gradient", "R C"));
  const Option rate{"rate", {0.5, 0.02}};
  const Option decay{"decay", {0.0, 0.1}, 0.1};
  const Axis shorter{.name = "", .symbol = "m", .follows = [](const Problem& problem) {
                       return std::min(problem["R"], problem["C"]);
                     }};
  return {{{.name = "muon",
            .summary = "one step of Muon, in place",
            .axes = {shorter},
            .tensors = {updated("weight"), gradient, updated("buffer")},
            .options = {rate,
                        decay,
                        {"momentum", {0.5, 0.95}, 0.95},
                        flag("nesterov", true),
                        {"update_scale", {1.0, 0.2}, 0.2}},
            // Five iterations, of which only the last product has no symmetry to exploit.
            .products = std::vector<Dims>(5, "m R C"),
            // Cut to four rows, a matrix of a model's width has singular values of 1/2, where the
            // iteration is so steep that bf16 products leave no verdict.
            .seconds_per_case = 0.2},
           [](In a) -> Vars {
             const Settings& o = a.options;
             const Muon muon{o.number("momentum"), o.number("decay"), o.flag("nesterov"),
                             o.number("update_scale")};
             const auto next =
                 muon.step({a["weight"], a["buffer"]}, a["gradient"], o.number("rate"));
             return {next.weight, next.momentum};
           }},
          {{.name = "adamw",
            .summary = "one step of AdamW, in place",
            .tensors = {updated("weight"), gradient, updated("mean"),
                        updated("square", Kind::positive)},
            .options = {rate,
                        decay,
                        {.name = "step", .choices = as_values({1, 2, 10, 3000}), .least = 1},
                        {"beta1", {0.5, 0.9}, 0.9},
                        {"beta2", {0.75, 0.95}, 0.95},
                        {"epsilon", {1e-8, 1e-3}, 1e-8}}},
           [](In a) -> Vars {
             const Settings& o = a.options;
             const AdamW adamw{o.number("beta1"), o.number("beta2"), o.number("epsilon"),
                               o.number("decay")};
             const auto next = adamw.step({a["weight"], a["mean"], a["square"]}, a["gradient"],
                                          o.number("rate"), o.integer("step"));
             return {next.weight, next.mean, next.square};
           }}};
}

}  // namespace assay::ncp
