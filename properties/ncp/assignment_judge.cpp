#include "assay/properties/ncp/assignment_judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "assay/properties/engine/budget.h"
#include "assay/report/text.h"

namespace assay::ncp {
namespace {

using Point = std::span<const double>;

double operand_roundoff(PrecisionClass level, DType input_type) {
  if (level == PrecisionClass::fp32) return 0;
  const double half_width = unit_roundoff(input_type == DType::fp16 ? DType::fp16 : DType::bf16);
  if (level == PrecisionClass::split) return half_width * half_width;
  // tf32 has as many bits as fp16.
  return size_of(input_type) > 2 ? unit_roundoff(DType::fp16) : half_width;
}

double squared_distance(Point a, Point b) {
  double total = 0;
  for (size_t j = 0; j < a.size(); ++j) total += (a[j] - b[j]) * (a[j] - b[j]);
  return total;
}

// The error of ‖x‖² − 2x·e + ‖e‖² about `centre`: from adding in fp32, and from rounded operands.
double distance_budget(Point point, Point codeword, Point centre, double roundoff) {
  double products = 0;
  for (size_t j = 0; j < point.size(); ++j) {
    const double e = std::abs(codeword[j] - centre[j]);
    products += std::pow((std::abs(point[j] - centre[j]) + e) * e, 2);
  }
  const double norms = squared_distance(point, centre) + squared_distance(codeword, centre);
  return unit_roundoff(DType::fp32) * std::sqrt(static_cast<double>(point.size())) * norms +
         roundoff * std::sqrt(products) + 0x1p-126;
}

class Segment {
 public:
  Segment(const Tensor& codewords, double roundoff)
      : values_(codewords.values()), centre_(codewords.shape().back()), roundoff_(roundoff) {
    for (size_t i = 0; i < values_.size(); ++i) {
      centre_[i % centre_.size()] += values_[i] / static_cast<double>(count());
    }
  }

  std::optional<std::string> fault_in(Point point, double choice) const {
    if (choice < 0 || choice >= static_cast<double>(count())) {
      return fmt::format("is {}, but there are {} codewords", choice, count());
    }
    std::vector<double> distances(count());
    for (int64_t n = 0; n < count(); ++n) distances[n] = squared_distance(point, codeword(n));
    const auto chosen = static_cast<int64_t>(choice);
    const int64_t best = std::ranges::min_element(distances) - distances.begin();
    if (chosen == best) return std::nullopt;
    const double excess = distances[chosen] - distances[best];
    if (excess == 0) return fmt::format("is {}, but {} is as near and comes first", chosen, best);
    const double budgets = excess / (distance_budget(point, codeword(chosen), centre_, roundoff_) +
                                     distance_budget(point, codeword(best), centre_, roundoff_));
    // Where a distance is not finite, any choice will do.
    if (!(budgets > kBudgetLimit)) return std::nullopt;
    return fmt::format("is {}, which is {} budgets further than {} (limit {})", chosen,
                       format_budgets(budgets), best, kBudgetLimit);
  }

 private:
  int64_t count() const { return std::ssize(values_) / std::ssize(centre_); }
  Point codeword(int64_t n) const { return {&values_[n * centre_.size()], centre_.size()}; }

  std::vector<double> values_;
  std::vector<double> centre_;
  double roundoff_;
};

}  // namespace

std::optional<Complaint> judge_assignment(const Call& call, const TensorMap& outputs,
                                          const Precision& precision) {
  const Tensor& index = outputs.at("index");
  const Tensor& codebook = call.inputs.at("codebook");
  const Tensor& concepts = call.inputs.at("concepts");
  std::vector<double> point(codebook.extent(2));
  for (int64_t s = 0; s < codebook.extent(0); ++s) {
    const Segment segment(codebook.slice(0, s, s + 1),
                          operand_roundoff(precision.level, concepts.dtype()));
    for (int64_t m = 0; m < concepts.extent(0); ++m) {
      const int64_t place = m * codebook.extent(0) + s;
      concepts.read(place * codebook.extent(2), point);
      if (const auto fault = segment.fault_in(point, index.get(place))) {
        return Complaint{"index", "index " + *fault,
                         fmt::format("at concept {}, segment {}", m, s)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace assay::ncp
