#include "assay/reference/ncp/operations.h"

#include <algorithm>

namespace assay::ncp {
namespace {

// Part `index` of `parts` equal ones.
Range part_of(int64_t extent, int64_t index, int64_t parts) {
  return {extent / parts * index, extent / parts * (index + 1)};
}

Var squared_norm(const Var& x) { return sum(x * x); }

Var route(const Var& x, const Router& router) {
  return linear(apply(Function::gelu, linear(x, router.w1)), router.w2);
}

Var weighted_sum(const Var& weights, const Vars& sources) {
  Var total = columns_of(weights, {0, 1}) * sources.front();
  for (int64_t j = 1; j < std::ssize(sources); ++j) {
    total = total + columns_of(weights, {j, j + 1}) * sources[j];
  }
  return total;
}

}  // namespace

Var pool(const Var& hidden, const Documents& documents, int64_t span) {
  Integers rows;
  for (const auto [begin, end] : documents.ranges()) {
    for (int64_t row = begin; span <= end - row; row += span) rows.push_back(row);
  }
  Vars terms{take_rows(hidden, rows)};
  for (int64_t place = 1; place < span && !rows.empty(); ++place) {
    for (int64_t& row : rows) ++row;
    terms.push_back(take_rows(hidden, rows));
  }
  return hidden.tape().add_all(terms) / static_cast<double>(span);
}

Integers assign(const Var& concepts, const Var& codebook) {
  const int64_t segments = concepts.columns() / codebook.columns();
  Integers assignment(concepts.rows() * segments);
  for (int64_t s = 0; s < segments; ++s) {
    const Integers chosen =
        concepts.tape().nearest(columns_of(concepts, part_of(concepts.columns(), s, segments)),
                                rows_of(codebook, part_of(codebook.rows(), s, segments)));
    for (int64_t m = 0; m < concepts.rows(); ++m) assignment[m * segments + s] = chosen[m];
  }
  return assignment;
}

Var mixture(const Var& logits, const Var& codebook, int64_t segments, bool raw) {
  Vars parts;
  for (int64_t s = 0; s < segments; ++s) {
    const Range codewords = part_of(codebook.rows(), s, segments);
    const Var z = columns_of(logits, codewords);
    parts.push_back(linear(raw ? z : softmax(z), transposed(rows_of(codebook, codewords))));
  }
  return side_by_side(parts);
}

Var shift(const Var& predicted, const Documents& documents, int64_t span) {
  return take_rows(predicted, documents.latest_concepts(span));
}

Var Loss::mean() const { return total / static_cast<double>(std::max<int64_t>(divisor, 1)); }

Loss operator+(const Loss& a, const Loss& b) {
  return {a.total ? a.total + b.total : b.total, a.divisor + b.divisor};
}

const std::vector<std::string>& normalization_names() {
  static const std::vector<std::string> names{"equation", "algorithm", "element"};
  return names;
}

int64_t divisor_of(Normalization normalization, int64_t segments, int64_t width) {
  if (normalization == Normalization::equation) return 1;
  return normalization == Normalization::algorithm ? segments : width;
}

TokenLosses token_losses(const Var& logits, const Integers& labels, const Documents& documents,
                         int64_t ahead, double smoothing) {
  Integers targets = documents.ahead(ahead);
  for (int64_t& target : targets) {
    target = target == kNone || labels[target] == kIgnoredLabel ? kNone : labels[target];
  }
  Tape& tape = logits.tape();
  Var each = tape.surprisal(logits, targets);
  if (smoothing > 0) {
    // The mean surprisal exceeds the label's by the mean of z_label − z.
    const int64_t classes = logits.columns();
    const auto of_labelled_rows = [&](const Source& column) {
      return tape.gather(logits, logits.rows(), classes, [&](int64_t i, int64_t j) {
        return targets[i] == kNone ? kNone : i * classes + column(i, j);
      });
    };
    const Var gaps = of_labelled_rows([&](int64_t i, int64_t) { return targets[i]; }) -
                     of_labelled_rows([](int64_t, int64_t j) { return j; });
    each = each + smoothing * tape.row_sums(gaps / static_cast<double>(classes));
  }
  return {each, std::ssize(targets) - std::ranges::count(targets, kNone)};
}

Loss cross_entropy(const Var& logits, const Integers& labels, const Documents& documents,
                   int64_t ahead) {
  const auto [each, count] = token_losses(logits, labels, documents, ahead);
  return {sum(each), count};
}

Loss concept_loss(const Var& predicted, const Var& targets, const Documents& documents,
                  int64_t segments, Normalization normalization) {
  Integers next = documents.ahead(1);
  std::erase(next, kNone);
  Integers own = next;
  for (int64_t& row : own) --row;
  return {squared_norm(take_rows(predicted, own) - take_rows(targets, next)),
          std::ssize(own) * divisor_of(normalization, segments, predicted.columns())};
}

Loss vq_loss(const Var& concepts, const Var& codebook, const Integers& assignment,
             Normalization normalization, double commitment) {
  const int64_t segments = concepts.columns() / codebook.columns();
  Integers rows = assignment;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] += part_of(codebook.rows(), i % segments, segments).begin;
  }
  const Var total =
      squared_norm(with_columns(concepts, codebook.columns()) - take_rows(codebook, rows));
  return {total + commitment * stop_gradient(total),
          concepts.rows() * divisor_of(normalization, segments, concepts.columns())};
}

Var irc(const Vars& states, const Router& router, const Var& bias, bool with_softmax) {
  const Var weights = route(states.back(), router) + bias;
  return weighted_sum(with_softmax ? softmax(weights) : weights, states);
}

Var crc_update(const Var& target, const Vars& sources, const Router& router, const Var& scale) {
  return scale * weighted_sum(softmax(route(target, router)), sources);
}

Var attn_res(const Vars& sources, const Var& query, double epsilon) {
  Vars scores;
  for (const Var& source : sources) {
    scores.push_back(linear(query.tape().normalize(source, false, epsilon), query));
  }
  return weighted_sum(softmax(side_by_side(scores)), sources);
}

Var rms_normalized(const Var& x, double epsilon) {
  return x.tape().activation(x.tape().normalize(x, false, epsilon));
}

Var rms_norm(const Var& x, const Var& weight, double epsilon) {
  const Var groups = with_columns(x, weight.columns());
  return with_columns(rms_normalized(groups, epsilon) * weight, x.columns());
}

Var layer_norm(const Var& x, const Var& weight, const Var& bias, double epsilon) {
  return x.tape().normalize(x, true, epsilon) * weight + bias;
}

Var rotate_by(const Var& x, const Var& cosines, const Var& sines, int64_t heads) {
  Integers tokens(x.rows());
  for (int64_t row = 0; row < x.rows(); ++row) tokens[row] = row / heads;
  const Var cosine = take_rows(cosines, tokens);
  const Var sine = take_rows(sines, tokens);
  const Var first = columns_of(x, part_of(x.columns(), 0, 2));
  const Var second = columns_of(x, part_of(x.columns(), 1, 2));
  // Frameworks store each product before they add, in the backward pass too.
  const auto times = [&tape = x.tape()](const Var& a, const Var& b) {
    return tape.activation(tape.activation(a) * b);
  };
  return side_by_side(
      {times(first, cosine) - times(second, sine), times(first, sine) + times(second, cosine)});
}

Var swiglu(const Var& gate, const Var& up) {
  return gate.tape().activation(apply(Function::silu, gate)) * up;
}

Ranges causal_ranges(const Integers& positions, int64_t window, int64_t cached) {
  Ranges visible;
  for (const int64_t position : positions) {
    const int64_t own = cached + std::ssize(visible);
    visible.push_back({own - (window == 0 ? position : std::min(position, window - 1)), own + 1});
  }
  return visible;
}

}  // namespace assay::ncp
