#include <algorithm>

#include "assay/core/size_limits.h"
#include "assay/properties/engine/hard_values.h"
#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

using namespace std::string_literals;

TensorSpec loss() { return output("loss", "", DType::fp32); }

Option normalization(const std::string& fallback) {
  return {"normalization", as_words(normalization_names()), fallback};
}

Normalization normalization_of(In a) {
  const std::vector<std::string>& names = normalization_names();
  return static_cast<Normalization>(std::ranges::find(names, a.options.text("normalization")) -
                                    names.begin());
}

Entry concept_loss_entry() {
  const auto is_packed = [](const Call& call) { return call.inputs.contains("cu_seqlens"); };
  const auto per_segment = [](const Call& call) {
    return call.options.has("normalization") &&
           call.options.at("normalization") == Value("algorithm"s);
  };
  // No tensor has a row for each token.
  const auto count_tokens = [=](Problem& problem) {
    if (!is_packed(problem.call))
      problem.sizes["T"] = problem["M"] * problem.settings.integer("span");
  };
  return {
      {.name = "concept_loss",
       .summary = "the squared distance from each prediction to the next concept",
       .axes = {usual_axis("S"), usual_axis("w")},
       .tensors = {rows("predicted", "M d"), stopped(rows("concepts", "M d")), offsets(), loss()},
       .options = {{"segments", as_values({2, 3, 4}), int64_t{1}, 1, per_segment},
                   normalization("equation"),
                   {"span", span().choices, int64_t{1}, 1, is_packed}},
       .families = {offset_family()},
       .own = {.relate = count_tokens}},
      [](In a) -> Vars {
        return {concept_loss(a["predicted"], a["concepts"],
                             documents_of(a).concepts(a.options.integer("span")), a.problem["S"],
                             normalization_of(a))
                    .mean()};
      }};
}

// With the labels, the loss and the options of every loss on tokens.
Operation on_tokens(Operation operation) {
  const Settings per_token{{"reduction", "none"s}};
  TensorSpec total = loss();
  total.unless = per_token;
  TensorSpec each = output("loss", "T", DType::fp32);
  each.when = per_token;
  const TensorSpec labels{.name = "labels", .axes = "T", .kind = Kind::label, .bound = "V"};
  operation.tensors.insert(operation.tensors.end(), {labels, offsets(), total, each});
  operation.options = {
      {"ahead", as_values({0, 1, 2}), int64_t{1}},
      {.name = "reduction", .choices = as_words({"mean", "sum", "none"}), .on_request = true},
      {.name = "label_smoothing", .choices = {0.0, 0.1}, .on_request = true},
      {.name = "softcap", .choices = {0.0, 30.0, 2.0}, .on_request = true}};
  return operation;
}

Vars token_loss(In a, const Var& logits) {
  const double cap = a.options.number("softcap");
  const TokenLosses found = token_losses(
      cap == 0 ? logits : cap * apply(Function::tanh, logits / cap), a.integers("labels"),
      documents_of(a), a.options.integer("ahead"), a.options.number("label_smoothing"));
  const std::string& reduction = a.options.text("reduction");
  if (reduction == "none") return {found.each};
  const Loss total{sum(found.each), found.count};
  return {reduction == "sum" ? total.total : total.mean()};
}

Entry head_loss_entry() {
  // The reference takes the product of these.
  Axis vocabulary = usual_axis("V");
  vocabulary.of_models = {259, 515, 2051, 512};
  Axis width = usual_axis("d");
  width.of_models = {256, 128, 64, 128};
  return {on_tokens({.name = "head_loss",
                     .summary = "the same, fused with the head",
                     .axes = {vocabulary, width},
                     .tensors = {rows("hidden", "T d"), {"weight", "V d", Kind::weight}},
                     .products = {"T V d"}}),
          [](In a) {
            // It holds each logit several times over, in fp64.
            require_memory("the reference", 32 * a.problem.count("T V"), case_memory_limit());
            return token_loss(a, linear(a["hidden"], a["weight"]));
          }};
}

}  // namespace

Entries losses() {
  const TensorSpec index{.name = "index", .axes = "M S", .kind = Kind::index, .bound = "N"};
  return {concept_loss_entry(),
          {{.name = "vq_loss",
            .summary = "the squared distance from each segment to its assigned codeword",
            .tensors = {stopped(rows("concepts", "M d")), rows("codebook", "S N w"), index, loss()},
            .options = {normalization("algorithm"), {"commitment", {0.0, 0.25}, 0.0}},
            .families = {offset_family()}},
           [](In a) -> Vars {
             return {vq_loss(a["concepts"], a["codebook"], a.integers("index"), normalization_of(a),
                             a.options.number("commitment"))
                         .mean()};
           }},
          {on_tokens({.name = "cross_entropy",
                      .summary = "the mean loss on the label so many places ahead, for NTP and MTP",
                      .tensors = {{"logits", "T V", Kind::logit}}}),
           [](In a) { return token_loss(a, a["logits"]); }},
          head_loss_entry()};
}

}  // namespace assay::ncp
