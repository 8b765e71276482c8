// A model's weights on a tape, and its three modules. One pass and decoding both use these.
#pragma once

#include <map>

#include "assay/reference/ncp/config.h"

namespace assay::ncp {

using NamedVars = std::map<std::string, Var>;
NamedVars on_tape(Tape& tape, const TensorMap& tensors, bool want_gradients = false);

// The keys and values of earlier rows, as "encoder.0.keys" and "encoder.0.values".
using Cache = NamedVars;

// Where some rows stand, and what they may see.
struct Context {
  Integers positions;      // Within their documents.
  Cache* cache = nullptr;  // If set, they see its rows too, and are added to it.
  int64_t position_step = 1;
  bool causal = true;
};

struct States {
  Var output{};
  Vars layers{};  // X_1 onward: each block's own output, before any routing.
};

// What the decoder reads of the concept module, with a row for each token.
struct Signals {
  Var prediction{};
  // For each decoder layer, the concept layers' states. One entry serves all layers.
  std::vector<Vars> sources{};
};

class Network {
 public:
  Network(const Config& config, NamedVars weights)
      : config_(config), weights_(std::move(weights)) {}

  const Config& config() const { return config_; }
  const Var& operator[](const std::string& name) const { return weights_.at(name); }

  States encode(const Integers& tokens, const Context& context) const;
  // The concepts, and the pooled state of every encoder layer but the last.
  States pooled(const States& encoder, const Documents& documents) const;
  // Its output is the prediction y.
  States predict(const States& concepts, Context context) const;
  // Its output is the last state, before the final norm.
  States decode(const States& encoder, const Signals& signals, const Context& context) const;
  Var logits(const Var& state, const std::string& norm) const;

  // `layer` is the start of the weights' names, as in "encoder.3".
  Var block(const std::string& layer, const Var& x, const Context& context, int64_t window) const;
  // The layer's keys and values for `x`, after any that the context's cache holds.
  std::pair<Var, Var> remember(const std::string& layer, const Var& x,
                               const Context& context) const;

 private:
  // What a module does to its state at a place: "input", or after layer `index`.
  using Links = std::function<Var(const Var& state, const std::string& place, int64_t index)>;

  States run_module(const std::string& name, int64_t layers, Var state, const Context& context,
                    const Links& links) const;
  Var attention(const std::string& layer, const Var& x, const Context& context,
                int64_t window) const;
  Var feed_forward(const std::string& layer, const Var& x) const;
  Var project(const std::string& name, const Var& x) const;
  Var rotated(const std::string& name, const Var& x, const Context& context) const;
  Var normed(const std::string& name, const Var& x) const;
  Vars normed_sources(const std::string& name, const Vars& sources) const;
  bool has_crc(int64_t index) const;
  Var crc(const std::string& name, const Var& target, const Vars& sources) const;

  Config config_;
  NamedVars weights_;
};

}  // namespace assay::ncp
