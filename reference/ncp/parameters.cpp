#include <fmt/core.h>

#include "assay/reference/ncp/weights.h"

namespace assay::ncp {
namespace {

class Lister {
 public:
  explicit Lister(const Config& config) : config_(config), d_(config.width) {}

  void add(std::string name, Shape shape, Group group, std::vector<double> start = {}) {
    list.push_back({std::move(name), std::move(shape), group, std::move(start)});
  }
  void rms_norm(const std::string& name, Group group = Group::other) {
    add(name, {d_}, group, {1});
  }
  void layer_norm(const std::string& name, Group group = Group::other) {
    add(name + ".weight", {d_}, group, {1});
    add(name + ".bias", {d_}, group, {0});
  }

  void block(const std::string& layer) {
    for (const char* name : {"query", "key", "value", "output"}) {
      matrix(layer + ".attention." + name, d_, d_);
    }
    const int64_t normed = config_.per_head_norm ? config_.head_width() : d_;
    add(layer + ".attention.query_norm", {normed}, Group::block_norm, {1});
    add(layer + ".attention.key_norm", {normed}, Group::block_norm, {1});
    rms_norm(layer + ".attention.norm", Group::block_norm);
    matrix(layer + ".ffn.gate", config_.ffn_width, d_);
    matrix(layer + ".ffn.up", config_.ffn_width, d_);
    matrix(layer + ".ffn.down", d_, config_.ffn_width);
    rms_norm(layer + ".ffn.norm", Group::block_norm);
  }

  void module(const std::string& name, int64_t layers) {
    for (int64_t l = 0; l < layers; ++l) {
      const std::string layer = fmt::format("{}.{}", name, l);
      block(layer);
      if (config_.routing == Routing::irc) {
        router(layer + ".irc", l + 2);
        add(layer + ".irc.bias", {l + 2}, Group::routing, {1, 0});
      } else if (config_.routing == Routing::attn_res) {
        add(layer + ".attn_res.middle", {d_}, Group::routing, {0});
        add(layer + ".attn_res.end", {d_}, Group::routing, {0});
      }
    }
  }

  void connection(const std::string& to, const std::string& from, int64_t layers, int64_t sources) {
    if (config_.crc == CrcPlace::none || sources == 0) return;
    layer_norm(fmt::format("{}.{}_norm", to, from), Group::routing);
    const bool at_input = config_.crc == CrcPlace::input;
    for (int64_t l = 0; l < (at_input ? 1 : layers); ++l) {
      const std::string name =
          fmt::format("{}.{}.from_{}", to, at_input ? "input" : std::to_string(l), from);
      router(name, sources);
      add(name + ".scale", {d_}, Group::routing, {0.02});
    }
  }

  void signal(const std::string& name) {
    layer_norm(name + ".norm", Group::routing);
    add(name + ".scale", {d_}, Group::routing, {0.05});
    add(name + ".gate", {2}, Group::routing, {0});
  }

  Parameters list;

 private:
  void matrix(const std::string& name, int64_t rows, int64_t columns) {
    add(name, {rows, columns}, Group::block_matrix);
    if (config_.lora_rank == 0) return;
    add(name + "_lora_a", {config_.lora_rank, columns}, Group::adapter);
    add(name + "_lora_b", {rows, config_.lora_rank}, Group::adapter, {0});
  }
  void router(const std::string& name, int64_t sources) {
    add(name + ".w1", {sources, d_}, Group::routing);
    add(name + ".w2", {sources, sources}, Group::routing, {0});
  }

  const Config& config_;
  int64_t d_;
};

}  // namespace

Parameters parameters_of(const Config& config) {
  const int64_t d = config.width;
  Lister all(config);
  all.add("embedding", {config.vocabulary, d}, Group::vocabulary);
  all.module("encoder", config.encoder_layers);

  if (config.pool_norm) all.layer_norm("concept.pool_norm");
  all.module("concept", config.concept_layers);
  all.connection("concept", "encoder", config.concept_layers, config.encoder_layers - 1);
  all.rms_norm("concept.norm");
  all.add("concept.heads.weight", {config.segments, config.codewords, d}, Group::concept_head);
  all.add("concept.heads.bias", {config.segments, config.codewords}, Group::concept_head, {0});
  all.add("codebook", {config.segments, config.codewords, d / config.segments}, Group::codebook);

  if (config.inject_norm) {
    all.layer_norm("decoder.inject.hidden_norm");
    all.layer_norm("decoder.inject.signal_norm");
    all.add("decoder.inject.scale", {1}, Group::other, {0.1});
  }
  all.module("decoder", config.decoder_layers);
  for (int64_t l = 0; config.signal_route && l < config.decoder_layers; ++l) {
    all.signal(fmt::format("decoder.{}.signal", l));
  }
  all.connection("decoder", "encoder", config.decoder_layers, config.encoder_layers);
  all.connection("decoder", "concept", config.decoder_layers, config.concept_layers);
  all.rms_norm("decoder.norm");
  all.add("head", {config.vocabulary, d}, Group::vocabulary);

  if (config.mtp) {
    all.rms_norm("mtp.embedding_norm");
    all.rms_norm("mtp.state_norm");
    all.add("mtp.projection", {d, 2 * d}, Group::other);
    all.block("mtp.0");
    all.rms_norm("mtp.norm");
  }
  return all.list;
}

Parameters drafter_parameters(const Config& config, int64_t layers) {
  const int64_t d = config.width;
  Lister all(config);
  all.add("drafter.mask", {d}, Group::other);
  all.add("drafter.context", {d, d}, Group::other);
  for (int64_t l = 0; l < layers; ++l) {
    const std::string layer = fmt::format("drafter.{}", l);
    all.add(layer + ".condition.gate", {d}, Group::conditioning, {0});
    all.rms_norm(layer + ".condition.norm", Group::conditioning);
    all.block(layer);
  }
  all.rms_norm("drafter.norm");
  return all.list;
}

}  // namespace assay::ncp
