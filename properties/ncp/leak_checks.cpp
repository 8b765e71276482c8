// The checks on which tokens a row may depend.
#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/engine/property.h"
#include "assay/properties/ncp/agreement.h"
#include "assay/properties/ncp/model_checks.h"

namespace assay::ncp {
namespace {

constexpr int64_t kLongestProbe = 1 << 20;

// As [tokens, columns]. A leading batch axis of 1 is allowed.
Tensor as_rows(const Tensor& result, int64_t tokens) {
  Shape shape = result.shape();
  if (shape.size() > 2 && shape.front() == 1) shape.erase(shape.begin());
  if (shape.empty() || shape.front() != tokens || result.size() == 0) {
    reject("the model returned shape {} for {} tokens, but must give a row for each",
           to_string(result.shape()), tokens);
  }
  if (!std::isfinite(rms(result))) reject("the model returned values that are not finite");
  return result.reshaped({tokens, result.size() / tokens});
}

Tensor run(const Forward& forward, const Integers& tokens) {
  return as_rows(forward(tokens), std::ssize(tokens));
}

void require_same_width(const Tensor& a, const Tensor& b) {
  if (a.extent(1) == b.extent(1)) return;
  reject("the model returned rows of {} and of {} numbers", a.extent(1), b.extent(1));
}

std::optional<int64_t> first_changed_row(const Tensor& a, const Tensor& b) {
  require_same_width(a, b);
  const auto index = first_difference(a, b);
  return index ? std::optional(*index / a.extent(1)) : std::nullopt;
}

Tensor run_twice(const Forward& forward, const Integers& tokens) {
  Tensor rows = run(forward, tokens);
  if (first_changed_row(rows, run(forward, tokens))) {
    reject("the model gives other bits on the same tokens: turn off dropout and any kept cache");
  }
  return rows;
}

Integers changed(Integers tokens, Range range, const Subject& subject) {
  for (int64_t i = range.begin; i < range.end; ++i) {
    const int64_t step = 1 + Random(subject.seed)["change"][i].below(subject.vocabulary - 1);
    tokens[i] = (tokens[i] + step) % subject.vocabulary;
  }
  return tokens;
}

Integers part(const Integers& tokens, Range range) {
  return {tokens.begin() + range.begin, tokens.begin() + range.end};
}

Tensor row(const Tensor& rows, int64_t index) { return rows.slice(0, index, index + 1); }

// `reach` has, for each token, the first row that it changes.
std::string likely_cause(const Integers& reach, int64_t span) {
  const auto everywhere = [&](const auto& first_row) {
    for (int64_t p = 0; p < std::ssize(reach) / span * span; ++p) {
      if (reach[p] != std::max<int64_t>(first_row(p), 0)) return false;
    }
    return true;
  };
  if (everywhere([&](int64_t p) { return p / span * span; })) {
    return ". Each chunk sees its own end: a route from the concept module is not shifted";
  }
  if (everywhere([&](int64_t p) { return std::min(p, p / span * span + span - 2); })) {
    return ". The concept signal comes one position early";
  }
  if (everywhere([](int64_t) { return int64_t{0}; })) {
    return ". Every position sees every token: an attention mask is missing";
  }
  return "";
}

}  // namespace

void Subject::validate() const {
  if (vocabulary < 2) reject("vocabulary is {}, but must be at least 2", vocabulary);
  if (span < 1 || span > kLongestProbe) {
    reject("span is {}, but must be from 1 to {}", span, kLongestProbe);
  }
  if (length != 0 && (length <= span || length > kLongestProbe)) {
    reject("length is {}, but must be from {} to {}", length, span + 1, kLongestProbe);
  }
}

Integers Subject::tokens(int64_t count) const {
  Integers drawn(count);
  for (int64_t i = 0; i < count; ++i) drawn[i] = Random(seed)["tokens"][i].below(vocabulary);
  return drawn;
}

CheckResult check_causality(const Forward& forward, const Subject& subject, int64_t lookahead) {
  subject.validate();
  if (lookahead < 0) reject("lookahead is {}, but must not be negative", lookahead);
  const int64_t length = subject.usual_length();
  const Integers tokens = subject.tokens(length);
  const Tensor plain = run_twice(forward, tokens);
  Integers reach;
  std::optional<int64_t> leaking;
  int64_t furthest = 0;
  for (int64_t p = 0; p < length; ++p) {
    const Tensor other = run(forward, changed(tokens, {p, p + 1}, subject));
    reach.push_back(first_changed_row(plain, other).value_or(length));
    if (reach[p] < p - lookahead && reach[p] <= leaking.value_or(length)) {
      leaking = reach[p];
      furthest = p;
    }
  }
  if (std::ranges::min(reach) == length) return {false, "no token changes any row"};
  if (!leaking) return {true, fmt::format("none of {} positions sees the future", length)};
  return {false,
          fmt::format("position {} leaks: it changes with token {}{}", *leaking, furthest,
                      likely_cause(reach, subject.span)),
          leaking};
}

CheckResult check_concept_timing(const Forward& forward, const Forward& disturbed,
                                 const Subject& subject) {
  subject.validate();
  const int64_t due = subject.span - 1;
  // In the second, the first concept is also the last, which a port may drop for having no target.
  for (const int64_t length : {subject.usual_length(), subject.span}) {
    const Integers tokens = subject.tokens(length);
    const auto first = first_changed_row(run_twice(forward, tokens), run(disturbed, tokens));
    if (!first) {
      return {false, fmt::format("in {} tokens, the concept signal reaches no position", length),
              due};
    }
    if (*first == due) continue;
    return {false,
            fmt::format("the concept signal is {}: it first reaches position {}, not {}",
                        *first > due ? "late" : "early", *first, due),
            std::min(*first, due)};
  }
  return {true, fmt::format("the concept signal first reaches position {}", due)};
}

CheckResult check_isolation(const PackedForward& forward, const Subject& subject) {
  subject.validate();
  const int64_t k = subject.span;
  // Most start off the grid of chunks, and one is too short for a concept.
  const Documents documents({k + 1, 2 * k + 1, 1, 2 * k, subject.usual_length()});
  const Integers tokens = subject.tokens(documents.rows());
  const Forward packed = [&](const Integers& all) { return forward(all, documents.offsets()); };
  const Tensor plain = run_twice(packed, tokens);
  const Ranges& ranges = documents.ranges();
  for (size_t from = 0; from < ranges.size(); ++from) {
    const Tensor other = run(packed, changed(tokens, ranges[from], subject));
    for (size_t to = 0; to < ranges.size(); ++to) {
      const auto [begin, end] = ranges[to];
      const auto first = first_changed_row(plain.slice(0, begin, end), other.slice(0, begin, end));
      if (to == from && !first) return {false, fmt::format("document {} ignores its tokens", to)};
      if (to == from || !first) continue;
      return {false,
              fmt::format("position {} of document {} changes with document {}", *first, to, from),
              begin + *first};
    }
  }
  const double limit = half_the_digits(plain.dtype(), subject.computes_in);
  double worst = 0;
  for (size_t index = 0; index < ranges.size(); ++index) {
    const auto [begin, end] = ranges[index];
    const Tensor alone =
        as_rows(forward(part(tokens, ranges[index]), {0, end - begin}), end - begin);
    require_same_width(alone, plain);
    for (int64_t p = 0; p < end - begin; ++p) {
      worst = std::max(worst, relative_gap(row(plain, begin + p), row(alone, p)));
      if (worst <= limit) continue;
      return {false,
              fmt::format("position {} of document {} is {:.2g} off what it is alone (limit "
                          "{:.2g}): pooling, positions or the shift do not restart",
                          p, index, worst, limit),
              begin + p};
    }
  }
  return {true, fmt::format("{} documents are isolated, and within {:.2g} of what they are alone",
                            ranges.size(), worst)};
}

CheckResult check_decoding(const Forward& forward, const std::function<Forward()>& start,
                           const Subject& subject) {
  subject.validate();
  const int64_t length = subject.usual_length();
  const Integers tokens = subject.tokens(length);
  const Tensor whole = run_twice(forward, tokens);
  const int64_t columns = whole.extent(1);
  double worst = 0;
  // A prompt may end anywhere in a chunk.
  for (int64_t prompt = 1; prompt <= std::min(2 * subject.span, length); ++prompt) {
    const Forward feed = start();
    for (int64_t p = prompt - 1; p < length; ++p) {
      const Tensor fed = feed(part(tokens, {p < prompt ? 0 : p, p + 1}));
      if (fed.size() == 0 || fed.size() % columns != 0) {
        reject("the decoder returned shape {}, but one pass has rows of {}", to_string(fed.shape()),
               columns);
      }
      const Tensor last = fed.reshaped({fed.size()}).slice(0, fed.size() - columns, fed.size());
      const double limit = std::max(half_the_digits(fed.dtype(), subject.computes_in),
                                    half_the_digits(whole.dtype(), subject.computes_in));
      worst = std::max(worst, relative_gap(last, row(whole, p)));
      if (worst <= limit) continue;
      return {false,
              fmt::format("after a prompt of {}, position {} is {:.2g} off one pass (limit {:.2g})",
                          prompt, p, worst, limit),
              p};
    }
  }
  return {true, fmt::format("decoding is within {:.2g} of one pass", worst)};
}

}  // namespace assay::ncp
