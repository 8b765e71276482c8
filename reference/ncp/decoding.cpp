#include "assay/reference/ncp/decoding.h"

#include <algorithm>
#include <numeric>

#include "assay/core/error.h"

namespace assay::ncp {
namespace {

void append(States& earlier, const States& later) {
  earlier.output = appended(earlier.output, later.output);
  earlier.layers.resize(later.layers.size());
  for (size_t l = 0; l < later.layers.size(); ++l) {
    earlier.layers[l] = appended(earlier.layers[l], later.layers[l]);
  }
}

States taken(const States& states, const Integers& rows) {
  States result{take_rows(states.output, rows)};
  for (const Var& layer : states.layers) result.layers.push_back(take_rows(layer, rows));
  return result;
}

}  // namespace

Integers positions_between(int64_t begin, int64_t end) {
  Integers positions(end - begin);
  std::iota(positions.begin(), positions.end(), begin);
  return positions;
}

Decoding::Decoding(const Model& model) : network_(model.config, on_tape(*tape_, model.weights)) {
  require_weights(parameters_of(model.config), model.weights);
  // This gives every state its width, and no rows.
  feed({});
}

void Decoding::complete_concepts() {
  const int64_t span = network_.config().span;
  const int64_t known = predicted_.output ? predicted_.output.rows() : 0;
  const int64_t complete = length_ / span;
  if (predicted_.output && complete == known) return;
  const Integers rows = positions_between(known * span, complete * span);
  const States concepts = network_.pooled(taken(encoded_, rows), Documents({std::ssize(rows)}));
  append(predicted_,
         network_.predict(concepts, {positions_between(known, complete), &concept_cache_}));
}

Integers Decoding::concepts_from(int64_t position) const {
  const Integers latest = Documents({length_}).latest_concepts(network_.config().span);
  return {latest.begin() + position, latest.end()};
}

Tensor Decoding::feed(const Integers& tokens) {
  require_tokens(tokens, network_.config().vocabulary);
  const int64_t first = length_;
  length_ += std::ssize(tokens);
  const Context context{positions_between(first, length_), &token_cache_};
  const States encoder = network_.encode(tokens, context);
  append(encoded_, encoder);
  complete_concepts();
  const States shifted = taken(predicted_, concepts_from(first));
  const Var state = network_.decode(encoder, {shifted.output, {shifted.layers}}, context).output;
  decoded_ = appended(decoded_, state);
  return value_of(network_.logits(state, "decoder.norm"));
}

void Decoding::keep(int64_t length) {
  if (length < 0 || length > length_) reject("cannot keep {} of {} tokens", length, length_);
  length_ = length;
  const int64_t concepts = length / network_.config().span;
  for (auto& [name, rows] : token_cache_) rows = rows_of(rows, {0, length});
  for (auto& [name, rows] : concept_cache_) rows = rows_of(rows, {0, concepts});
  encoded_ = taken(encoded_, positions_between(0, length));
  predicted_ = taken(predicted_, positions_between(0, concepts));
  decoded_ = rows_of(decoded_, {0, length});
}

Var Decoding::prediction() const {
  return take_rows(predicted_.output, length_ == 0 ? Integers{kNone} : concepts_from(length_ - 1));
}

Integers greedy_choices(const Tensor& logits) {
  Integers choices;
  for (int64_t row = 0; row < logits.extent(0); ++row) {
    const std::vector<double> scores = logits.slice(0, row, row + 1).values();
    choices.push_back(std::ranges::max_element(scores) - scores.begin());
  }
  return choices;
}

Integers generate(const Model& model, const Integers& prompt, int64_t count) {
  if (prompt.empty()) reject("the prompt is empty");
  Decoding decoding(model);
  Integers tokens;
  while (std::ssize(tokens) < count) {
    const Tensor logits = decoding.feed(tokens.empty() ? prompt : Integers{tokens.back()});
    tokens.push_back(greedy_choices(logits).back());
  }
  return tokens;
}

}  // namespace assay::ncp
