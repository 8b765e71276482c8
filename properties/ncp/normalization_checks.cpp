#include "assay/properties/ncp/normalization_checks.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/core/size_limits.h"
#include "assay/properties/ncp/agreement.h"
#include "assay/reference/input_checks.h"

namespace assay::ncp {
namespace {

// Few enough that M and M − 1 differ by more than bf16 can hide.
constexpr int64_t kConcepts = 6;

// What the loss would be, before it is normalised, if it were computed in some way.
struct Reading {
  double value;
  std::string remark;
  bool sound;
};

// Quarters, which every type holds. The rows drift, so that a wrong pairing of them shows.
Tensor drawn(const Shape& shape, const char* name, double drift) {
  Tensor tensor(DType::fp32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t row = i / shape.back();
    const auto quarters = static_cast<double>(Random(0)[name][i].below(9) - 4);
    tensor.set(i, quarters / 4 + drift * static_cast<double>(row));
  }
  return tensor;
}

void validate(const LossSubject& subject) {
  Config::from({{"width", subject.width},
                {"segments", subject.segments},
                {"codewords", subject.codewords},
                {"heads", int64_t{1}}});
  require_memory("the codebook", 32.0 * subject.width * subject.codewords, case_memory_limit());
  if (subject.expected.empty()) return;
  option_choice({{"expected", subject.expected}}, "expected", normalization_names());
}

// `titles` name the normalisations.
CheckResult identify(const Tensor& result, const std::vector<Reading>& readings,
                     const std::vector<std::string>& titles, const LossSubject& subject) {
  if (result.size() != 1)
    reject("the loss has shape {}, not one number", to_string(result.shape()));
  const double limit = half_the_digits(result.dtype(), subject.computes_in);
  const double value = result.get(0);
  CheckResult best{false, fmt::format("this is no known normalisation: it is {:.6g} times {}",
                                      value / readings.front().value, titles.front())};
  double least = limit;
  for (const Reading& reading : readings) {
    for (size_t i = 0; i < titles.size(); ++i) {
      const std::string& name = normalization_names()[i];
      const auto divisor = static_cast<double>(
          divisor_of(static_cast<Normalization>(i), subject.segments, subject.width));
      const double gap = std::abs(value * divisor / reading.value - 1);
      // With one segment, or segments of one channel, two of them are the same.
      if (gap < least || (gap == least && name == subject.expected)) {
        const bool wanted = subject.expected.empty() || subject.expected == name;
        least = gap;
        best = {reading.sound && wanted,
                fmt::format("this is {}{} (`{}`{})", titles[i], reading.remark, name,
                            wanted ? "" : ", not `" + subject.expected + "`")};
      }
    }
  }
  return best;
}

}  // namespace

CheckResult check_concept_loss(const LossFunction& loss, const LossSubject& subject) {
  validate(subject);
  const Tensor predicted = drawn({kConcepts, subject.width}, "predicted", 0.75);
  const Tensor concepts = drawn({kConcepts, subject.width}, "concepts", 0.75);
  const std::unique_ptr<Tape> tape = fp64_tape();
  const Var y = tape->input(predicted, false);
  const Var c = tape->input(concepts, false);
  const Loss plain = concept_loss(y, c, Documents({kConcepts}), 1, Normalization::equation);
  const double total = value_of(plain.total).get(0);
  const double unshifted = value_of(sum((y - c) * (y - c))).get(0);
  return identify(loss(predicted, concepts),
                  {{value_of(plain.mean()).get(0), "", true},
                   {total / kConcepts, ", but divided by M, not M − 1", false},
                   {total, ", but summed over concepts", false},
                   {unshifted / kConcepts, ", but against concept m, not m + 1", false}},
                  {"Eq. 22", fmt::format("Algorithm 1, Eq. 22 ÷ {}", subject.segments),
                   fmt::format("the released mean over elements, Eq. 22 ÷ {}", subject.width)},
                  subject);
}

CheckResult check_vq_loss(const LossFunction& loss, const LossSubject& subject) {
  validate(subject);
  const Tensor concepts = drawn({kConcepts, subject.width}, "concepts", 0.75);
  const Tensor codebook =
      drawn({subject.segments, subject.codewords, subject.width / subject.segments}, "codebook", 0);
  const std::unique_ptr<Tape> tape = fp64_tape();
  const Var c = tape->input(concepts, false);
  const Var e = tape->input(codebook, false);
  const double mean =
      value_of(vq_loss(c, e, assign(c, e), Normalization::equation, 0).mean()).get(0);
  return identify(loss(concepts, codebook),
                  {{mean, "", true},
                   {1.25 * mean, ", with a commitment term of 0.25", true},
                   {mean * kConcepts, ", but summed over concepts", false}},
                  {"the mean over concepts", "the paper's mean over concepts and segments",
                   "the released mean over elements"},
                  subject);
}

}  // namespace assay::ncp
