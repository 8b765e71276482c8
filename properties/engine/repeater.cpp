#include "assay/properties/engine/repeater.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/properties/engine/blocks.h"
#include "assay/properties/engine/problem.h"

namespace assay {
namespace {

Tensor tiled(const Tensor& tensor, size_t axis, int64_t times) {
  Shape shape = tensor.shape();
  Shape strides = contiguous_strides(shape);
  Shape spread = shape;
  spread.insert(spread.begin() + static_cast<int64_t>(axis), times);
  strides.insert(strides.begin() + static_cast<int64_t>(axis), 0);
  shape[axis] *= times;
  Tensor result(tensor.dtype(), shape);
  copy_strided(spread, size_of(tensor.dtype()), tensor.bytes().data(), strides,
               result.bytes().data(), contiguous_strides(spread));
  return result;
}

double largest_finite(const std::vector<double>& values) {
  double largest = 0;
  for (const double x : values) largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
  return largest;
}

TensorMap offsets_for(const Operation& operation, const Call& call, int64_t times) {
  const auto lengths = packed_lengths(operation, call);
  if (!lengths) return {};
  const std::string& name =
      std::ranges::find(operation.tensors, Kind::offsets, &TensorSpec::kind)->name;
  std::vector<double> ends{0};
  for (int64_t i = 0; i < times * std::ssize(*lengths); ++i)
    ends.push_back(ends.back() + static_cast<double>((*lengths)[i % std::ssize(*lengths)]));
  return {{name, Tensor(call.inputs.at(name).dtype(), {std::ssize(ends)}, ends)}};
}

}  // namespace

std::optional<Repeater> Repeater::of(const Operation& operation, const Job& job, Judge& judge) {
  if (job.calls.size() != 1 || job.layout.layout != Layout::contiguous || operation.judged_stepwise)
    return std::nullopt;
  Repeater repeater(operation, job, judge);
  if (packed_lengths(operation, repeater.call())) {
    const auto is_of_batch = [&](const Axis& axis) {
      return axis.counts_rows() || axis.symbol == operation.packing->sequences;
    };
    return repeater.tries(is_of_batch) ? std::optional(repeater) : std::nullopt;
  }
  for (const TensorSpec& spec : operation.tensors) {
    for (const std::string& symbol : spec.axes) {
      const Axis* axis = operation.axis_of_symbol(symbol);
      // No kernel need take a row of millions, unless all its tensors are flat.
      if (axis == nullptr || axis->role == AxisRole::sequential || !axis->only.empty() ||
          (axis->role == AxisRole::channel && operation.axes.size() > 1)) {
        continue;
      }
      if (repeater.tries([&](const Axis& other) { return &other == axis; })) return repeater;
    }
  }
  return std::nullopt;
}

bool Repeater::tries(const std::function<bool(const Axis&)>& is_repeated) {
  axes_.clear();
  length_ = elements_ = 0;
  for (const auto& [name, input] : call().inputs) {
    const auto axes = axes_of(operation_, name, input.shape().size());
    const auto found = std::ranges::find_if(
        axes, [&](const Axis* axis) { return axis != nullptr && is_repeated(*axis); });
    if (found == axes.end() || input.size() == 0) continue;
    axes_[name] = found - axes.begin();
    length_ = std::max(length_, input.extent(axes_[name]));
    elements_ = std::max(elements_, input.size());
  }
  const auto twice = axes_.empty() ? std::nullopt : truth_of(2);
  if (!twice) return false;
  for (const auto& [name, truth] : *twice) {
    const Shape& shape = judge_.truth().front().at(name).shape();
    const auto longer = std::ranges::mismatch(shape, truth.shape()).in1;
    if (longer != shape.end()) axes_[name] = longer - shape.begin();
    const auto fits = [&, &output = name, &values = truth](int power) {
      powers_[output] = power;
      return explains(output, values, 2);
    };
    if (!fits(0) && !fits(1) && !fits(-1)) return false;
  }
  return true;
}

Call Repeater::on_host(int64_t times) const {
  Call result = call();
  for (auto& [name, input] : result.inputs) {
    if (axes_.contains(name)) input = tiled(input, axes_.at(name), times);
  }
  for (const auto& [name, offsets] : offsets_for(operation_, call(), times))
    result.inputs[name] = offsets;
  return result;
}

std::optional<TensorMap> Repeater::truth_of(int64_t times) const try {
  const Call repeated = on_host(times);
  operation_.describe(repeated);
  if (operation_.own.refusal && operation_.own.refusal(repeated)) return std::nullopt;
  return operation_.reference({repeated}).front();
} catch (const InputError&) {
  return std::nullopt;
}

bool Repeater::explains(const std::string& name, const Tensor& truth, int64_t times) const {
  const Tensor& once = judge_.truth().front().at(name);
  const Tensor expected = axes_.contains(name) ? tiled(once, axes_.at(name), times) : once;
  if (expected.shape() != truth.shape()) return false;
  const double factor = std::pow(times, powers_.at(name));
  // Far above the rounding of fp64, and below that of any kernel.
  const double slack = 1e-10 * factor * largest_finite(once.values());
  return std::ranges::equal(expected.values(), truth.values(), [&](double a, double b) {
    return std::isfinite(a) ? std::abs(factor * a - b) <= slack : !std::isfinite(b);
  });
}

int64_t Repeater::times_to_pass(int64_t elements) const {
  constexpr int64_t kBytesPerElement = 11;  // 24 GB, past 2³¹.
  TensorTypes tensors = operation_.outputs(call());
  for (const auto& [name, input] : call().inputs) tensors[name] = {input.dtype(), input.shape()};
  std::erase_if(tensors, [&](const auto& item) { return !axes_.contains(item.first); });
  int64_t bytes = 0;
  Integers counts;
  for (const auto& [name, type] : tensors) {
    const int64_t size = element_count(type.shape);
    bytes += size * static_cast<int64_t>(size_of(type.dtype));
    // Several whole repeats lie past the mark.
    counts.push_back(elements / size + elements / size / 64 + 2);
  }
  std::ranges::sort(counts, std::greater{});
  const auto fitting = std::ranges::find_if(counts, [&](int64_t times) {
    return times * bytes <= kBytesPerElement * elements && times * length_ < INT32_MAX;
  });
  return fitting != counts.end() ? *fitting : counts.back();
}

Job Repeater::job(int64_t times) const {
  Job result = job_;
  result.repetition = {
      .times = times, .axes = axes_, .whole = offsets_for(operation_, call(), times)};
  return result;
}

Settings Repeater::describe(int64_t times) const {
  Settings traits = operation_.describe(call());
  for (const auto& [name, twice] : operation_.describe(on_host(2))) {
    if (!std::holds_alternative<int64_t>(twice)) continue;
    const int64_t once = traits.integer(name);
    traits.set(name, once + (times - 1) * (std::get<int64_t>(twice) - once));
  }
  return traits;
}

// What cannot be judged so becomes `once`, which has passed.
Tensor Repeater::as_once(const std::string& name, const Tensor& sample, int64_t times,
                         const Tensor& once, const Precision& precision) const {
  const bool is_sum = !axes_.contains(name);
  if (!is_sum && powers_.at(name) == 0) return sample;
  const bool has_budget =
      operation_.judge_kind(name, judge_.truth().front().at(name)) == JudgeKind::budget;
  // A sum or a mean of so many may leave fp16's range, or the digits of a narrow accumulator.
  if (!has_budget || sample.dtype() == DType::fp16 ||
      (is_sum && precision.level == PrecisionClass::narrow_state))
    return once;
  // Equal terms round alike, so a long sum of them can reach fp32's worst case.
  const int64_t terms = adds_rows_first_
                            ? length_
                            : std::max(length_, elements_ / std::max<int64_t>(sample.size(), 1));
  const double slack = is_sum ? static_cast<double>(times * terms) * unit_roundoff(DType::fp32) *
                                    largest_finite(once.values())
                              : 0;
  std::vector<double> values = sample.values();
  for (int64_t i = 0; i < sample.size(); ++i) {
    values[i] /= std::pow(times, powers_.at(name));
    if (std::isfinite(once.get(i))) values[i] -= std::clamp(values[i] - once.get(i), -slack, slack);
  }
  return {sample.dtype(), sample.shape(), values};
}

Judgement Repeater::judge(const Results& samples, int64_t times, const TensorMap& once,
                          const Precision& precision) const {
  Judgement all;
  for (const TensorMap& sample : samples) {
    TensorMap results;
    for (const auto& [name, right] : once)
      results[name] = as_once(name, sample.at(name), times, right, precision);
    all.include(judge_.judge({results}, precision));
    if (!all.finding) continue;
    // A reference may treat rows in groups that two repeats do not fill.
    constexpr int64_t kMoreTimes = 37;
    const auto more = truth_of(kMoreTimes);
    if (!more || !explains(all.finding->tensor, more->at(all.finding->tensor), kMoreTimes))
      throw Inapplicable("the reference's results do not repeat with its inputs");
    if (axes_.contains(all.finding->tensor)) {
      all.finding->where = fmt::format("repeat {:.0f}, counted from 0: {}",
                                       sample.at(Repetition::kIndex).get(0), all.finding->where);
    }
    break;
  }
  return all;
}

Judgement judge_repeated(const Target& target, Runner& runner, const Repeater& repeater,
                         int64_t elements, const TensorMap& once, const Precision& precision,
                         Settings& traits) {
  const int64_t times = repeater.times_to_pass(elements);
  traits = repeater.describe(times);
  if (const auto why = target.declaration.domain.first_outside(traits))
    throw Inapplicable(fmt::format("{} is outside the kernel's domain", *why));
  // A correct kernel may be too slow for it. The first of two short runs may compile.
  const int64_t fewer = times / 256 + 2;
  constexpr double kMostSeconds = 30;
  const auto is_quick = [&] {
    const double before = runner.kernel_seconds();
    runner.run(repeater.job(fewer));
    return (runner.kernel_seconds() - before) * static_cast<double>(times) /
               static_cast<double>(fewer) <
           kMostSeconds;
  };
  Judgement judgement;
  try {
    const bool quick_at_once = is_quick();
    if (!quick_at_once && !is_quick())
      throw Inapplicable(fmt::format("it would take the kernel over {:.0f} s", kMostSeconds));
    judgement = repeater.judge(runner.run(repeater.job(times)), times, once, precision);
  } catch (const KernelFault& fault) {
    const std::string_view text = fault.what();
    if (text.find("ut of memory") != std::string::npos ||
        text.find("ALLOC_FAILED") != std::string::npos)
      throw Inapplicable("the device has too little memory for the kernel at this size");
    judgement.finding = {.tensor = fault.tensor(), .summary = fault.what()};
  }
  if (!judgement.finding) return judgement;
  judgement.finding->check = kRepeated;
  judgement.finding->summary = fmt::format("with the case repeated {} times, past {} elements, {}",
                                           times, elements, judgement.finding->summary);
  return judgement;
}

}  // namespace assay
