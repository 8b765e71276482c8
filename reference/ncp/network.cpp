#include "assay/reference/ncp/network.h"

#include <fmt/core.h>

namespace assay::ncp {
namespace {

constexpr int64_t kAtInput = -1;

// What Block AttnRes chooses from: the module's input, each finished block's sum, and the running
// sum.
class BlockSums {
 public:
  BlockSums(const Var& input, int64_t block) : sums_{input}, block_(block) {}

  const Vars& with(const Var& sublayer_output) {
    if (sublayers_++ % block_ == 0) {
      sums_.push_back(sublayer_output);
    } else {
      sums_.back() = sums_.back() + sublayer_output;
    }
    return sums_;
  }

 private:
  Vars sums_;
  int64_t block_;
  int64_t sublayers_ = 0;
};

}  // namespace

NamedVars on_tape(Tape& tape, const TensorMap& tensors, bool want_gradients) {
  NamedVars vars;
  for (const auto& [name, tensor] : tensors) vars[name] = tape.input(tensor, want_gradients);
  return vars;
}

Var Network::project(const std::string& name, const Var& x) const {
  Var plain = linear(x, (*this)[name]);
  if (config_.lora_rank == 0) return plain;
  const Var narrow = linear(x, (*this)[name + "_lora_a"]);
  return plain + config_.lora_scale * linear(narrow, (*this)[name + "_lora_b"]);
}

Var Network::rotated(const std::string& name, const Var& x, const Context& context) const {
  Integers positions = context.positions;
  for (int64_t& position : positions) position *= context.position_step;
  return x.tape().rotate(rms_norm(project(name, x), (*this)[name + "_norm"]), positions,
                         config_.heads, config_.rope_base);
}

std::pair<Var, Var> Network::remember(const std::string& layer, const Var& x,
                                      const Context& context) const {
  const auto with_earlier = [&](const char* name, const Var& rows) {
    if (context.cache == nullptr) return rows;
    Var& held = (*context.cache)[layer + name];
    held = appended(held, rows);
    return held;
  };
  return {with_earlier(".keys", rotated(layer + ".attention.key", x, context)),
          with_earlier(".values", project(layer + ".attention.value", x))};
}

Var Network::attention(const std::string& layer, const Var& x, const Context& context,
                       int64_t window) const {
  const auto [keys, values] = remember(layer, x, context);
  const Ranges visible = context.causal
                             ? causal_ranges(context.positions, window, keys.rows() - x.rows())
                             : Ranges(x.rows(), {0, keys.rows()});
  const Var mixed = x.tape().attend(rotated(layer + ".attention.query", x, context), keys, values,
                                    config_.heads, visible);
  return rms_norm(project(layer + ".attention.output", mixed), (*this)[layer + ".attention.norm"]);
}

Var Network::feed_forward(const std::string& layer, const Var& x) const {
  const Var inner = swiglu(project(layer + ".ffn.gate", x), project(layer + ".ffn.up", x));
  return rms_norm(project(layer + ".ffn.down", inner), (*this)[layer + ".ffn.norm"]);
}

Var Network::block(const std::string& layer, const Var& x, const Context& context,
                   int64_t window) const {
  const Var middle = x + attention(layer, x, context, window);
  return middle + feed_forward(layer, middle);
}

States Network::run_module(const std::string& name, int64_t layers, Var state,
                           const Context& context, const Links& links) const {
  const bool with_softmax = config_.irc_softmax == IrcSoftmax::everywhere ||
                            (config_.irc_softmax == IrcSoftmax::decoder && name == "decoder");
  state = links(state, name + ".input", kAtInput);
  Vars history{state};
  BlockSums sums(state, config_.attn_res_block);
  for (int64_t l = 0; l < layers; ++l) {
    const std::string layer = fmt::format("{}.{}", name, l);
    if (config_.routing == Routing::attn_res) {
      const Var middle = attn_res(sums.with(attention(layer, state, context, config_.window_of(l))),
                                  (*this)[layer + ".attn_res.middle"]);
      state = attn_res(sums.with(feed_forward(layer, middle)), (*this)[layer + ".attn_res.end"]);
    } else {
      state = block(layer, state, context, config_.window_of(l));
    }
    history.push_back(state);
    if (config_.routing == Routing::irc) {
      state = irc(history, {(*this)[layer + ".irc.w1"], (*this)[layer + ".irc.w2"]},
                  (*this)[layer + ".irc.bias"], with_softmax);
    }
    state = links(state, layer, l);
  }
  return {state, {history.begin() + 1, history.end()}};
}

Var Network::normed(const std::string& name, const Var& x) const {
  return layer_norm(x, (*this)[name + ".weight"], (*this)[name + ".bias"]);
}

Vars Network::normed_sources(const std::string& name, const Vars& sources) const {
  Vars result;
  if (config_.crc == CrcPlace::none) return result;
  for (const Var& source : sources) result.push_back(normed(name, source));
  return result;
}

bool Network::has_crc(int64_t index) const {
  return config_.crc == (index == kAtInput ? CrcPlace::input : CrcPlace::layers);
}

Var Network::crc(const std::string& name, const Var& target, const Vars& sources) const {
  return crc_update(target, sources, {(*this)[name + ".w1"], (*this)[name + ".w2"]},
                    (*this)[name + ".scale"]);
}

States Network::encode(const Integers& tokens, const Context& context) const {
  return run_module("encoder", config_.encoder_layers, take_rows((*this)["embedding"], tokens),
                    context, [](const Var& state, const std::string&, int64_t) { return state; });
}

States Network::pooled(const States& encoder, const Documents& documents) const {
  States concepts{pool(encoder.output, documents, config_.span)};
  if (config_.pool_norm) concepts.output = normed("concept.pool_norm", concepts.output);
  for (size_t l = 0; l + 1 < encoder.layers.size(); ++l) {
    concepts.layers.push_back(pool(encoder.layers[l], documents, config_.span));
  }
  return concepts;
}

States Network::predict(const States& concepts, Context context) const {
  if (config_.token_positions) context.position_step = config_.span;
  const Vars sources = normed_sources("concept.encoder_norm", concepts.layers);
  const auto links = [&](const Var& state, const std::string& place, int64_t index) {
    if (!has_crc(index) || sources.empty()) return state;
    return state + crc(place + ".from_encoder", state, sources);
  };
  States states = run_module("concept", config_.concept_layers, concepts.output, context, links);
  const Var& bias = (*this)["concept.heads.bias"];
  const Var z =
      linear(rms_norm(states.output, (*this)["concept.norm"]), (*this)["concept.heads.weight"]) +
      with_columns(bias, bias.size());
  states.output = mixture(z, (*this)["codebook"], config_.segments, config_.raw_mixture);
  return states;
}

States Network::decode(const States& encoder, const Signals& signals,
                       const Context& context) const {
  const Vars from_encoder = normed_sources("decoder.encoder_norm", encoder.layers);
  std::vector<Vars> from_concepts;
  from_concepts.reserve(signals.sources.size());
  for (const Vars& sources : signals.sources) {
    from_concepts.push_back(normed_sources("decoder.concept_norm", sources));
  }
  const auto links = [&](Var state, const std::string& place, int64_t index) {
    Var gates;
    if (config_.signal_route && index != kAtInput) {
      gates = softmax((*this)[place + ".signal.gate"]);
      state = state + columns_of(gates, {0, 1}) * (*this)[place + ".signal.scale"] *
                          normed(place + ".signal.norm", signals.prediction);
    }
    if (!has_crc(index)) return state;
    state = state + crc(place + ".from_encoder", state, from_encoder);
    const Vars& sources = from_concepts[std::max<int64_t>(index, 0) % std::ssize(from_concepts)];
    const Var update = crc(place + ".from_concept", state, sources);
    return state + (gates ? columns_of(gates, {1, 2}) * update : update);
  };
  const Var injected = config_.inject_norm
                           ? normed("decoder.inject.hidden_norm", encoder.output) +
                                 (*this)["decoder.inject.scale"] *
                                     normed("decoder.inject.signal_norm", signals.prediction)
                           : encoder.output + signals.prediction;
  return run_module("decoder", config_.decoder_layers, injected, context, links);
}

Var Network::logits(const Var& state, const std::string& norm) const {
  return linear(rms_norm(state, (*this)[norm]), (*this)["head"]);
}

}  // namespace assay::ncp
