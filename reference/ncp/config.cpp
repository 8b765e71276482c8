#include "assay/reference/ncp/config.h"

#include <cmath>
#include <type_traits>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::ncp {
namespace {

using Words = std::vector<std::string>;

// These keep every count of parameters within 63 bits, and their list within memory.
constexpr int64_t kLargestSize = 1 << 20;
constexpr int64_t kMostLayers = 256;

Words words_of(Routing /*kind*/) { return {"irc", "attn_res", "none"}; }
Words words_of(IrcSoftmax /*kind*/) { return {"none", "decoder", "everywhere"}; }
Words words_of(CrcPlace /*kind*/) { return {"layers", "input", "none"}; }
Words words_of(Normalization /*kind*/) { return normalization_names(); }

void for_each_field(auto& config, auto visit) {
  visit("vocabulary", config.vocabulary);
  visit("width", config.width);
  visit("ffn_width", config.ffn_width);
  visit("heads", config.heads);
  visit("encoder_layers", config.encoder_layers);
  visit("concept_layers", config.concept_layers);
  visit("decoder_layers", config.decoder_layers);
  visit("span", config.span);
  visit("segments", config.segments);
  visit("codewords", config.codewords);
  visit("window", config.window);
  visit("full_every", config.full_every);
  visit("rope_base", config.rope_base);
  visit("per_head_norm", config.per_head_norm);
  visit("token_positions", config.token_positions);
  visit("pool_norm", config.pool_norm);
  visit("raw_mixture", config.raw_mixture);
  visit("inject_norm", config.inject_norm);
  visit("signal_route", config.signal_route);
  visit("routing", config.routing);
  visit("irc_softmax", config.irc_softmax);
  visit("crc", config.crc);
  visit("attn_res_block", config.attn_res_block);
  visit("ncp_normalization", config.ncp_normalization);
  visit("vq_normalization", config.vq_normalization);
  visit("commitment", config.commitment);
  visit("alpha", config.alpha);
  visit("beta", config.beta);
  visit("auxiliary_per_token", config.auxiliary_per_token);
  visit("mtp", config.mtp);
  visit("mtp_weight", config.mtp_weight);
  visit("lora_rank", config.lora_rank);
  visit("lora_scale", config.lora_scale);
}

void read(const Settings& settings, const std::string& name, bool& field) {
  field = settings.flag(name);
}

void read(const Settings& settings, const std::string& name, double& field) {
  field = settings.number(name);
  if (!std::isfinite(field)) reject("{} is {}, but must be finite", name, field);
}

void read(const Settings& settings, const std::string& name, int64_t& field) {
  field = settings.integer(name);
  const int64_t least = name == "lora_rank" || name == "window" ? 0 : 1;
  const int64_t most = name.ends_with("_layers") ? kMostLayers : kLargestSize;
  if (field < least || field > most) {
    reject("{} is {}, but must be from {} to {}", name, field, least, most);
  }
}

template <class Word>
void read(const Settings& settings, const std::string& name, Word& field) {
  field = static_cast<Word>(option_choice(settings, name, words_of(field)));
}

Config released() {
  return {.pool_norm = true,
          .raw_mixture = true,
          .inject_norm = true,
          .signal_route = true,
          .irc_softmax = IrcSoftmax::decoder,
          .ncp_normalization = Normalization::element,
          .vq_normalization = Normalization::element,
          .commitment = 0.25};
}

}  // namespace

Config Config::from(const Settings& settings) {
  const bool is_released =
      settings.has("recipe") && option_choice(settings, "recipe", {"paper", "released"}) == 1;
  Config config = is_released ? released() : Config{};
  Words names{"recipe"};
  for_each_field(config, [&](const std::string& name, auto& field) {
    names.push_back(name);
    if (settings.has(name)) read(settings, name, field);
  });
  require_known_names({}, {}, settings, names);
  if (config.width % config.segments != 0) {
    reject("the {} segments do not divide the width of {}", config.segments, config.width);
  }
  if (config.width % (2 * config.heads) != 0) {
    reject("a width of {} does not make {} heads of an even width, which RoPE needs", config.width,
           config.heads);
  }
  if (config.rope_base <= 0) reject("rope_base is {}, but must be positive", config.rope_base);
  return config;
}

Settings Config::settings() const {
  Settings result;
  for_each_field(*this, [&]<class Field>(const std::string& name, const Field& field) {
    if constexpr (std::is_enum_v<Field>) {
      result.set(name, words_of(field).at(static_cast<size_t>(field)));
    } else {
      result.set(name, field);
    }
  });
  return result;
}

std::vector<Settings> other_options(const Config& config) {
  std::vector<Settings> changes;
  for_each_field(config, [&]<class Field>(const std::string& name, const Field& field) {
    if constexpr (std::is_enum_v<Field>) {
      Words words = words_of(field);
      words.erase(words.begin() + static_cast<int>(field));
      for (const std::string& word : words) changes.push_back({{name, word}});
    } else if constexpr (std::is_same_v<Field, bool>) {
      changes.push_back({{name, !field}});
    }
  });
  return changes;
}

}  // namespace assay::ncp
