// The names, shapes and first values of a model's weights, and their file.
#pragma once

#include <filesystem>

#include "assay/reference/ncp/config.h"

namespace assay::ncp {

enum class Group : uint8_t {
  vocabulary,  // The embedding and the head.
  block_matrix,
  block_norm,
  adapter,  // LoRA
  routing,
  codebook,
  concept_head,
  conditioning,  // Of the drafter.
  other,
};

struct Parameter {
  std::string name;
  Shape shape;
  Group group;
  // What it starts at: one value for all, or two for the last element and the rest. Empty: drawn.
  std::vector<double> start{};
};
using Parameters = std::vector<Parameter>;

// These allocate no weight, so they work at full size.
Parameters parameters_of(const Config& config);
Parameters drafter_parameters(const Config& config, int64_t layers);

enum class Draw : uint8_t {
  training,  // Routes start as the identity, or nearly shut.
  generic,   // Nothing is 0 or 1, so every route carries a signal and a mistake in it shows.
};

// The values fit in fp32.
TensorMap draw_weights(const Parameters& parameters, uint64_t seed, Draw draw);
// Throws InputError for a weight that is missing, unknown or of another shape.
void require_weights(const Parameters& parameters, const TensorMap& weights);

struct Model {
  Config config;
  TensorMap weights;
};

// A safetensors file with the configuration in its metadata. Both throw InputError.
void save_model(const std::filesystem::path& path, const Model& model);
Model load_model(const std::filesystem::path& path);

}  // namespace assay::ncp
