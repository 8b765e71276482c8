#include "assay/drift/capture.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/size_limits.h"

namespace assay::pace::drift {
namespace {

using delta::PrefillProblem;

// A gate of -∞ is a reset. It must not make a mean infinite.
constexpr double kLowestLogGate = -1e4;
// Above 2 an update enlarges the state. Unit keys in 16 bits may be a little long.
constexpr double kLargestStep = 2.05;

ModelShape shape_of(const PrefillProblem& call) {
  return {1, call.key_heads, call.value_heads, call.key_dim, call.value_dim};
}

std::string heads_of(const ModelShape& model) {
  return fmt::format("{} key and {} value heads of {} × {}", model.key_heads, model.value_heads,
                     model.key_dim, model.value_dim);
}

void require_all(const std::string& name, const Tensor& tensor, const auto& is_valid,
                 const char* rule) {
  std::vector<double> row(tensor.size() / tensor.extent(0));
  for (int64_t index = 0; index < tensor.extent(0); ++index) {
    tensor.read(index * std::ssize(row), row);
    const auto bad = std::ranges::find_if_not(row, is_valid);
    if (bad != row.end()) reject("{}[{}] holds {:.4g}, and must {}", name, index, *bad, rule);
  }
}

void require_stable_keys(const PrefillProblem& call) {
  std::vector<double> key(call.key_dim);
  for (int64_t token = 0; token < call.tokens; ++token) {
    for (int64_t head = 0; head < call.value_heads; ++head) {
      call.k.read((token * call.key_heads + call.key_head(head)) * call.key_dim, key);
      double square = 0;
      for (const double entry : key) square += entry * entry;
      const double step = call.beta.get(token * call.value_heads + head) * square;
      if (step <= kLargestStep) continue;
      reject(
          "beta·‖k‖² is {:.3g} at token {}, and above 2 the state grows without bound. If the "
          "kernel normalises q and k, add --option l2norm=true",
          step, token);
    }
  }
}

void require_sound_values(const PrefillProblem& call) {
  if (call.tokens == 0) return;
  const auto is_finite = [](double x) { return std::isfinite(x); };
  require_all("q", call.q, is_finite, "be finite");
  require_all("k", call.k, is_finite, "be finite");
  require_all("v", call.v, is_finite, "be finite");
  if (call.initial_state) require_all("initial_state", *call.initial_state, is_finite, "be finite");
  if (call.g)
    require_all("g", *call.g, [](double x) { return x <= 0; }, "be the logarithm of a decay");
  const auto is_strength = [&](double x) { return x >= 0 && (!call.l2norm || x <= 2); };
  require_all("beta", call.beta, is_strength, "be from 0 to 2");
  if (!call.l2norm) require_stable_keys(call);
}

void require_like_first(const Layer& layer, int64_t index, const CaptureSummary& first) {
  ModelShape model = layer.model;
  model.layers = first.model.layers;
  if (model != first.model)
    reject("layer {} has {}, but layer 0 has {}", index, heads_of(model), heads_of(first.model));
  if (layer.tokens() != first.tokens || layer.longest().length() != first.longest) {
    reject(
        "layer {} has {} tokens in sequences of up to {}, but layer 0 has {} and {}. If the model "
        "ran more than once, give --layers",
        index, layer.tokens(), layer.longest().length(), first.tokens, first.longest);
  }
}

}  // namespace

Layer::Layer(const std::vector<PrefillProblem>& calls) : model(shape_of(calls.at(0))) {
  for (const PrefillProblem& call : calls) {
    if (call.updates != 1)
      reject("k has {} updates for each token, and these schemes take one", call.updates);
    if (shape_of(call) != model)
      reject("one layer has both {} and {}", heads_of(model), heads_of(shape_of(call)));
    const auto shared = std::make_shared<const PrefillProblem>(call);
    for (int64_t index = 0; index < call.sequences(); ++index) {
      if (call.length(index) > 0) sequences.push_back({shared, index});
    }
  }
  if (sequences.empty()) reject("a layer has no tokens");
  // The axis statistic keeps a few copies of each head's state.
  const double entries = static_cast<double>(model.key_dim) * static_cast<double>(model.value_dim);
  require_memory("its states",
                 64 * entries * static_cast<double>(model.value_heads + thread_count()),
                 case_memory_limit());
}

int64_t Layer::tokens() const {
  int64_t total = 0;
  for (const Sequence& sequence : sequences) total += sequence.length();
  return total;
}

const Sequence& Layer::longest() const {
  return *std::ranges::max_element(sequences, {}, &Sequence::length);
}

std::vector<double> Layer::log_decays() const {
  std::vector<double> means(model.value_heads);
  for (const auto& [call, index] : sequences) {
    for (int64_t token = call->boundaries[index]; token < call->boundaries[index + 1]; ++token) {
      for (int64_t head = 0; head < model.value_heads; ++head)
        means[head] += std::max(call->log_gate(token, head), kLowestLogGate);
    }
  }
  const auto count = static_cast<double>(tokens());
  for (double& mean : means) mean /= count;
  return means;
}

Capture::Capture(const std::string& file, int64_t calls, Loader load, int64_t layers) try
    : calls_(calls), load_(std::move(load)) {
  if (calls == 0) reject("it holds no call");
  if (layers == 0) layers = calls;
  if (calls % layers != 0) reject("its {} calls cannot be shared among {} layers", calls, layers);
  summary_.model.layers = layers;
  for (int64_t index = 0; index < layers; ++index) {
    const Layer loaded(calls_of(index, true));
    if (index == 0) {
      summary_ = {file, loaded.model, std::ssize(loaded.sequences), loaded.tokens(),
                  loaded.longest().length()};
      summary_.model.layers = layers;
    }
    require_like_first(loaded, index, summary_);
    log_decays_.push_back(loaded.log_decays());
  }
} catch (const InputError& error) {
  reject("{}: {}", file, error.what());
}

std::vector<PrefillProblem> Capture::calls_of(int64_t layer, bool check_values) const {
  std::vector<PrefillProblem> calls;
  for (int64_t call = layer; call < calls_; call += model().layers) {
    try {
      calls.push_back(load_(call));
      if (check_values) require_sound_values(calls.back());
    } catch (const InputError& error) {
      reject("call {}: {}", call, error.what());
    }
  }
  return calls;
}

Layer Capture::layer(int64_t index) const try {
  return Layer(calls_of(index, false));
} catch (const InputError& error) {
  reject("{}: {}", summary_.file, error.what());
}

}  // namespace assay::pace::drift
