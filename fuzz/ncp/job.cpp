#include "assay/fuzz/ncp/job.h"

#include <algorithm>
#include <cmath>

#include "assay/core/strided_view.h"

namespace assay::fuzz::ncp {
namespace {

Rows turned(const Rows& x) {
  Rows result(x.width, x.count);
  for (int64_t i = 0; i < x.size(); ++i) result(i % x.width, i / x.width) = x[i];
  return result;
}

}  // namespace

float Job::option(const char* name) const {
  return static_cast<float>(assay_find_option(&call_, name, 0));
}

int64_t Job::extent(const char* tensor, int axis) const {
  return assay_find_tensor(&call_, tensor)->shape[axis];
}

std::vector<Document> Job::documents(int64_t tokens) const {
  const StridedView bounds(call_, "cu_seqlens");
  if (!bounds) return {{0, tokens}};
  std::vector<Document> all;
  for (int64_t i = 1; i < bounds.extent(0); ++i) {
    all.push_back({static_cast<int64_t>(bounds(i - 1)), static_cast<int64_t>(bounds(i))});
  }
  return all;
}

std::vector<int64_t> Job::offsets(const char* name) const {
  const assay_tensor& tensor = *assay_find_tensor(&call_, name);
  std::vector<int64_t> all{0};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const bool assumes_one = has("unit-stride") && axis + 1 == tensor.rank;
    std::vector<int64_t> finer;
    for (const int64_t offset : all) {
      for (int64_t i = 0; i < tensor.shape[axis]; ++i) {
        finer.push_back(offset + i * (assumes_one ? 1 : tensor.strides[axis]));
      }
    }
    all = finer;
  }
  return all;
}

Rows Job::load(const char* name, int axes) const {
  const assay_tensor& tensor = *assay_find_tensor(&call_, name);
  int64_t count = 1;
  int64_t width = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    (axis + axes < tensor.rank ? count : width) *= tensor.shape[axis];
  }
  Rows rows(count, width);
  const StridedView view(call_, name);
  std::ranges::transform(offsets(name), rows.values.begin(),
                         [&](int64_t offset) { return static_cast<float>(view.load(offset)); });
  return rows;
}

Rows Job::upstream(const char* name, int axes) const {
  Rows rows = load(name, axes);
  for (int64_t i = 0; has("upstream-lost") && i < rows.size(); ++i) {
    rows[i] = rows.size() == 1 ? 1 : rows[i % rows.width];
  }
  return rows;
}

void Job::store(const char* name, const Rows& rows) const {
  const StridedView view(call_, name);
  const std::vector<int64_t> places = offsets(name);
  for (int64_t i = 0; i < rows.size() - (has("last-unwritten") ? 1 : 0); ++i) {
    view.store(places[i], rows[i] + (has("accumulates") ? view.load(places[i]) : 0));
  }
}

void Job::store(const char* name, float value) const {
  Rows rows(1, 1);
  rows[0] = value;
  store(name, rows);
}

float Job::sum(int64_t terms, const std::function<float(int64_t)>& term) const {
  if (variant_.order == Order::pairwise && terms > 0) {
    std::vector<float> partial(terms);
    for (int64_t i = 0; i < terms; ++i) partial[i] = term(i);
    for (int64_t step = 1; step < terms; step *= 2) {
      for (int64_t i = 0; i + step < terms; i += 2 * step) partial[i] += partial[i + step];
    }
    return partial.front();
  }
  float total = 0;
  for (int64_t i = 0; i < terms; ++i) {
    total += term(variant_.order == Order::backwards ? terms - 1 - i : i);
    if (has("narrow-sums")) total = round_to_bf16(total);
  }
  return total;
}

Rows Job::product(const Rows& a, const Rows& b) const {
  Rows result(a.count, b.count);
  for (int64_t i = 0; i < a.count; ++i) {
    for (int64_t j = 0; j < b.count; ++j) {
      result(i, j) = sum(a.width, [&](int64_t c) { return a(i, c) * b(j, c); });
    }
  }
  return result;
}

Rows Job::left_gradient(const Rows& d, const Rows& b) const { return product(d, turned(b)); }

Rows Job::right_gradient(const Rows& d, const Rows& a) const {
  return product(turned(d), turned(a));
}

float log_sum_exp(const Job& job, const Rows& scores, int64_t row) {
  const int64_t padding = job.has("phantom-columns") ? (8 - scores.width % 8) % 8 : 0;
  const auto score = [&](int64_t j) { return j < scores.width ? scores(row, j) : 0; };
  float top = -INFINITY;
  for (int64_t j = 0; j < scores.width + padding; ++j) top = std::max(top, score(j));
  if (job.has("no-maximum")) top = 0;
  return top + std::log(job.sum(scores.width + padding,
                                [&](int64_t j) { return std::exp(score(j) - top); }));
}

Rows softmax(const Job& job, Rows scores) {
  for (int64_t i = 0; i < scores.count; ++i) {
    const float total = log_sum_exp(job, scores, i);
    for (int64_t j = 0; j < scores.width; ++j) scores(i, j) = std::exp(scores(i, j) - total);
  }
  return scores;
}

Rows softmax_gradient(const Job& job, const Rows& weights, Rows d) {
  for (int64_t i = 0; i < d.count; ++i) {
    const float common = job.sum(d.width, [&](int64_t j) { return weights(i, j) * d(i, j); });
    for (int64_t j = 0; j < d.width; ++j) d(i, j) = weights(i, j) * (d(i, j) - common);
  }
  return d;
}

Normed::Normed(const Job& job, Rows x, bool subtracts_mean)
    : rows(std::move(x)), centred(subtracts_mean) {
  constexpr float kEpsilon = 1e-6F;
  const auto n = static_cast<float>(rows.width);
  for (int64_t i = 0; i < rows.count; ++i) {
    const auto squares_about = [&](float centre) {
      return job.sum(rows.width,
                     [&](int64_t j) { return (rows(i, j) - centre) * (rows(i, j) - centre); });
    };
    const float mean = centred ? job.sum(rows.width, [&](int64_t j) { return rows(i, j); }) / n : 0;
    float variance = squares_about(mean) / (job.has("unbiased-variance") ? n - 1 : n);
    if (job.has("one-pass-variance")) variance = std::max(squares_about(0) / n - mean * mean, 0.0F);
    float spread = std::sqrt(variance + (job.has("epsilon-on-sum") ? kEpsilon / n : kEpsilon));
    if (job.has("epsilon-outside")) spread = std::sqrt(variance) + kEpsilon;
    factors.push_back(1 / spread);
    for (int64_t j = 0; j < rows.width; ++j) rows(i, j) = (rows(i, j) - mean) / spread;
  }
}

Rows Normed::gradient(const Job& job, Rows d) const {
  const auto n = static_cast<float>(d.width);
  for (int64_t i = 0; i < d.count; ++i) {
    const float radial = job.sum(d.width, [&](int64_t j) { return d(i, j) * rows(i, j); }) / n;
    const float mean = centred ? job.sum(d.width, [&](int64_t j) { return d(i, j); }) / n : 0;
    for (int64_t j = 0; j < d.width; ++j) {
      d(i, j) = (d(i, j) - mean - radial * rows(i, j)) * factors[i];
    }
  }
  return d;
}

}  // namespace assay::fuzz::ncp
