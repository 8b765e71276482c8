// The sizes and options of a model. The defaults are the paper's, at full size.
#pragma once

#include "assay/reference/ncp/operations.h"

namespace assay::ncp {

enum class Routing : uint8_t { irc, attn_res, none };
enum class IrcSoftmax : uint8_t { none, decoder, everywhere };
enum class CrcPlace : uint8_t { layers, input, none };

struct Config {
  // `recipe`, "paper" or "released", sets the defaults of the other names, which are those of the
  // members. Throws InputError.
  static Config from(const Settings& settings);
  Settings settings() const;
  int64_t head_width() const { return width / heads; }
  // Of a module's layer. 0 is unlimited.
  int64_t window_of(int64_t layer) const { return (layer + 1) % full_every == 0 ? 0 : window; }

  int64_t vocabulary = 100278;
  int64_t width = 4096;
  int64_t ffn_width = 11008;
  int64_t heads = 32;
  int64_t encoder_layers = 16;
  int64_t concept_layers = 8;
  int64_t decoder_layers = 16;
  int64_t span = 4;
  int64_t segments = 32;
  int64_t codewords = 128;

  int64_t window = 4096;
  int64_t full_every = 4;
  double rope_base = 500000;
  bool per_head_norm = false;
  bool token_positions = false;  // Concept m has position k·m, not m.

  bool pool_norm = false;
  bool raw_mixture = false;
  bool inject_norm = false;
  bool signal_route = false;  // Every decoder layer also reads the shifted prediction.

  Routing routing = Routing::irc;
  IrcSoftmax irc_softmax = IrcSoftmax::none;
  CrcPlace crc = CrcPlace::layers;
  int64_t attn_res_block = 4;  // In sublayers.

  Normalization ncp_normalization = Normalization::equation;
  Normalization vq_normalization = Normalization::algorithm;
  double commitment = 0;
  double alpha = 1;
  double beta = 1;
  bool auxiliary_per_token = false;  // Divides α and β by the number of tokens.
  bool mtp = false;
  double mtp_weight = 0.3;

  int64_t lora_rank = 0;
  double lora_scale = 1;
};

// For each option that is a flag or a word, every other value that it can have.
std::vector<Settings> other_options(const Config& config);

}  // namespace assay::ncp
