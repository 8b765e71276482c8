#include "assay/reference/ncp/accounting.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay::ncp {
namespace {

constexpr double kFlopsPerMultiply = 6;

double mean_visible(int64_t rows, int64_t window) {
  const auto all = static_cast<double>(rows);
  const auto seen = static_cast<double>(window == 0 ? rows : std::min(window, rows));
  return rows == 0 ? 0 : (seen * (seen + 1) / 2 + (all - seen) * seen) / all;
}

// Scores, and the sum of values.
double attention_multiplies(const Config& config, int64_t layers, int64_t rows) {
  double keys = 0;
  for (int64_t l = 0; l < layers; ++l) keys += mean_visible(rows, config.window_of(l));
  return 2 * keys * static_cast<double>(config.width);
}

// A route multiplies by its router's weights, and then each source by its share.
double routing_multiplies(const Parameter& parameter, const Config& config) {
  const auto size = static_cast<double>(element_count(parameter.shape));
  const std::string& name = parameter.name;
  if (name.ends_with(".w1")) return 2 * size;
  if (name.ends_with(".w2") || name.ends_with(".scale")) return size;
  if (name.find(".attn_res.") == std::string::npos) return 0;
  const int64_t layer = std::stoll(name.substr(name.find('.') + 1));
  const int64_t sublayer = 2 * layer + (name.ends_with(".end") ? 1 : 0);
  const int64_t sources = sublayer / config.attn_res_block + 2;
  return 2 * size * static_cast<double>(sources);
}

}  // namespace

int64_t count_parameters(const Parameters& parameters, const std::vector<Group>& groups,
                         const std::string& prefix) {
  int64_t count = 0;
  for (const Parameter& parameter : parameters) {
    const bool chosen = groups.empty() || std::ranges::count(groups, parameter.group) > 0;
    if (chosen && parameter.name.starts_with(prefix)) count += element_count(parameter.shape);
  }
  return count;
}

Flops flops_per_token(const Config& config, int64_t context) {
  if (context < 1) reject("the context is {}, but must be at least 1", context);
  const int64_t concepts = context / config.span;
  const double per_concept = static_cast<double>(concepts) / static_cast<double>(context);
  Flops flops;
  for (const Parameter& parameter : parameters_of(config)) {
    const std::string& name = parameter.name;
    const bool on_concepts = name.starts_with("concept.") || name == "codebook";
    const double share = kFlopsPerMultiply * (on_concepts ? per_concept : 1);
    const double cost = share * static_cast<double>(element_count(parameter.shape));
    if (name.starts_with("mtp.")) {
      flops.mtp += parameter.shape.size() == 2 ? cost : 0;
    } else if (parameter.group == Group::block_matrix || parameter.group == Group::adapter) {
      flops.blocks += cost;
    } else if (parameter.group == Group::routing) {
      flops.routing += share * routing_multiplies(parameter, config);
    } else if (name == "concept.heads.weight") {
      flops.concept_path += cost;
    } else if (name == "codebook") {
      flops.concept_path += cost + cost / 3;  // The assignment has no backward pass.
    } else if (name == "head") {
      flops.head = cost;
    }
  }
  flops.attention = kFlopsPerMultiply *
                    (attention_multiplies(config, config.encoder_layers, context) +
                     attention_multiplies(config, config.decoder_layers, context) +
                     attention_multiplies(config, config.concept_layers, concepts) * per_concept);
  if (config.mtp) {
    flops.mtp += flops.head + kFlopsPerMultiply * attention_multiplies(config, 1, context);
  }
  return flops;
}

Account account_of(const Config& config) {
  const Parameters all = parameters_of(config);
  const std::vector<Group> in_block{Group::block_matrix, Group::block_norm};
  const int64_t block = count_parameters(all, in_block, "encoder.0.");
  const auto blocks = [&](const char* prefix) {
    return static_cast<double>(count_parameters(all, in_block, prefix)) /
           static_cast<double>(block);
  };
  const double on_tokens = blocks("") - blocks("concept.");
  return {.parameters = count_parameters(all),
          .block = block,
          .codebooks = count_parameters(all, {Group::codebook}),
          .vq_adaptation = count_parameters(all, {Group::codebook, Group::concept_head}),
          .parameter_blocks = blocks(""),
          .compute_blocks = on_tokens + blocks("concept.") / static_cast<double>(config.span)};
}

}  // namespace assay::ncp
