#include "assay/drift/axis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/median.h"
#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/drift/head_run.h"

namespace assay::pace::drift {
namespace {

constexpr int64_t kLargestGroup = 128;

// The same along both axes, since max/RMS grows with the size of a group.
int64_t group_for(const ModelShape& model) {
  int64_t group = kLargestGroup;
  while (model.key_dim % group != 0 || model.value_dim % group != 0) --group;
  return group;
}

// Sums of max/RMS, by axis, over the groups that are not all zero.
class Peaks {
 public:
  void add(std::span<const double> state, const ModelShape& model) {
    const int64_t size = group_for(model);
    const int64_t columns = model.value_dim;
    for (int64_t group = 0; group < std::ssize(state) / size; ++group) {
      add_group(Axis::value, &state[group * size], 1, size);
      add_group(Axis::key, &state[group / columns * size * columns + group % columns], columns,
                size);
    }
  }
  void operator+=(const Peaks& other) {
    for (size_t axis = 0; axis < sums_.size(); ++axis) {
      sums_[axis] += other.sums_[axis];
      counts_[axis] += other.counts_[axis];
    }
  }
  // A state of zeros favours neither axis.
  double ratio() const {
    const double result = mean(Axis::value) / mean(Axis::key);
    return std::isnan(result) ? 1 : result;
  }

 private:
  void add_group(Axis axis, const double* first, int64_t step, int64_t size) {
    double largest = 0;
    double squares = 0;
    for (int64_t i = 0; i < size; ++i) {
      largest = std::max(largest, std::abs(first[i * step]));
      squares += first[i * step] * first[i * step];
    }
    if (!std::isnormal(squares)) return;
    sums_[static_cast<size_t>(axis)] += largest / std::sqrt(squares / static_cast<double>(size));
    ++counts_[static_cast<size_t>(axis)];
  }
  double mean(Axis axis) const {
    return sums_[static_cast<size_t>(axis)] / counts_[static_cast<size_t>(axis)];
  }

  std::array<double, 2> sums_{};
  std::array<double, 2> counts_{};
};

std::vector<double> shuffled(std::span<const double> x, const Random& random) {
  std::vector<double> result(x.begin(), x.end());
  for (int64_t i = 1; i < std::ssize(result); ++i)
    std::swap(result[i], result[random[i].below(i + 1)]);
  return result;
}

void decay_and_add(std::vector<double>& state, double decay, std::span<const double> key,
                   std::span<const double> correction) {
  for (size_t k = 0; k < key.size(); ++k) {
    double* row = &state[k * correction.size()];
    const double weight = key[k];
    for (size_t v = 0; v < correction.size(); ++v) row[v] = decay * row[v] + weight * correction[v];
  }
}

struct HeadPeaks {
  WithControls<Peaks> peaks;
  WithControls<Tensor> states;
};

HeadPeaks measure_head(const Layer& layer, int64_t head, const Random& random) {
  const Sequence* shown = &layer.longest();
  HeadPeaks result;
  int64_t step = 0;
  for (const Sequence& sequence : layer.sequences) {
    HeadRun run(sequence, head);
    std::vector<double> u_permuted(run.state().begin(), run.state().end());
    std::vector<double> k_permuted = u_permuted;
    while (run.advance()) {
      const Random draw = random[step++];
      decay_and_add(u_permuted, run.decay(), run.key(), shuffled(run.correction(), draw["u"]));
      decay_and_add(k_permuted, run.decay(), shuffled(run.key(), draw["k"]), run.correction());
      if (run.tokens_done() % kPrefillPeriod != 0 && !run.at_end()) continue;
      const WithControls<std::span<const double>> states{run.state(), u_permuted, k_permuted};
      for (size_t i = 0; i < states.size(); ++i) {
        result.peaks[i].add(states[i], layer.model);
        if (&sequence != shown || !run.at_end()) continue;
        result.states[i] = Tensor(DType::fp32, {layer.model.key_dim, layer.model.value_dim});
        result.states[i].write(0, states[i]);
      }
    }
  }
  return result;
}

int64_t index_of_median(size_t count, const auto& value_at) {
  Integers order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(value_at(i), i); });
  return order[count / 2];
}

}  // namespace

AxisResult measure_axis(const Layer& layer, int64_t number) {
  std::vector<HeadPeaks> heads(layer.model.value_heads);
  parallel_for(std::ssize(heads), [&](int64_t head) {
    heads[head] = measure_head(layer, head, Random(0)[number][head]);
  });
  const int64_t typical =
      index_of_median(heads.size(), [&](int64_t head) { return heads[head].peaks[0].ratio(); });
  AxisResult result{.group = group_for(layer.model),
                    .layer = number,
                    .head = typical,
                    .states = heads[typical].states};
  for (size_t i = 0; i < result.ratios.size(); ++i) {
    Peaks all;
    for (const HeadPeaks& head : heads) all += head.peaks[i];
    result.ratios[i] = all.ratio();
  }
  return result;
}

AxisResult summarise(const std::vector<AxisResult>& layers) {
  AxisResult result =
      layers[index_of_median(layers.size(), [&](int64_t i) { return layers[i].ratios[0]; })];
  for (const AxisResult& layer : layers) result.by_layer.push_back(layer.ratios);
  for (size_t i = 0; i < result.ratios.size(); ++i)
    result.ratios[i] = median_of(layers, [&](const AxisResult& layer) { return layer.ratios[i]; });
  return result;
}

}  // namespace assay::pace::drift
