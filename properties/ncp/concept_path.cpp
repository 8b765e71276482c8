#include "assay/properties/engine/hard_values.h"
#include "assay/properties/ncp/assignment_judge.h"
#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

Var shifted(In a) { return shift(a["predicted"], documents_of(a), a.options.integer("span")); }

TensorSpec judged(TensorSpec spec, JudgeKind kind) {
  spec.judge = kind;
  return spec;
}

Family tied_codewords() {
  Family family = ties_family();
  family.prefers = {{"concepts", int64_t{40}}};
  family.follows = {{"codewords", as_values({16, 300})}};
  return family;
}

}  // namespace

Entries concept_path() {
  return {
      {{.name = "pool",
        .summary = "the mean of each complete chunk of tokens",
        .tensors = {rows("hidden", "T d"), offsets(), output("concepts", "M d")},
        .options = {span()}},
       [](In a) -> Vars { return {pool(a["hidden"], documents_of(a), a.options.integer("span"))}; },
       true},
      {{.name = "assign",
        .summary = "each segment's nearest codeword",
        .tensors = {stopped(rows("concepts", "M d")), stopped(rows("codebook", "S N w")),
                    judged(output("index", "M S", DType::int32), JudgeKind::custom)},
        .products = {"M S N w"},
        .families = {offset_family(), tied_codewords()},
        .own = {.judge = judge_assignment}},
       [](In a) -> Vars {
         const Tensor index = assay::tensor_of(assign(a["concepts"], a["codebook"]));
         return {a["concepts"].tape().input(index, false)};
       }},
      {{.name = "mixture",
        .summary = "codewords weighted by logits, or by their softmax",
        .tensors = {{"logits", "M S N", Kind::logit},
                    {"codebook", "S N w", Kind::weight},
                    output("predicted", "M d")},
        .options = {flag("raw")},
        .products = {"M S N w"}},
       [](In a) -> Vars {
         return {mixture(with_columns(a["logits"], a.problem["S"] * a.problem["N"]), a["codebook"],
                         a.problem["S"], a.options.flag("raw"))};
       }},
      {{.name = "shift",
        .summary = "for each token, the row of the last complete concept",
        .tensors = {rows("predicted", "M d"), offsets(),
                    judged(output("out", "T d"), JudgeKind::exact)},
        .options = {span()},
        .packing = Packing{.tokens = "T", .is_required = true}},
       [](In a) -> Vars { return {shifted(a)}; },
       true},
      {{.name = "inject",
        .summary = "token states plus the shifted prediction",
        .tensors = {rows("hidden", "T d"), rows("predicted", "M d"), offsets(),
                    output("out", "T d")},
        .options = {span()}},
       [](In a) -> Vars { return {a["hidden"] + shifted(a)}; },
       true}};
}

}  // namespace assay::ncp
