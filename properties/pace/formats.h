// What the operations of the four operations share: formats as knobs, and the named ones.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/properties/engine/operation.h"
#include "assay/reference/pace/storage.h"

namespace assay::pace {

using Values = std::vector<Value>;

// A scheme as knobs. An operation takes those of them that it has.
struct NamedFormat {
  std::string name;
  std::string summary;
  Settings knobs;
  bool has_pool = true;
};

const std::vector<NamedFormat>& named_formats();
Settings named_format(const std::string& name, const std::vector<Knob>& known);
// For a kernel that has one scheme only.
std::vector<Preset> format_presets(const std::vector<Knob>& known, bool pools_only);

// The quantizer's `group` is the knob `group_size`, since the knob `group` counts heads.
Settings format_options(const Settings& knobs, const std::vector<std::string>& option_names);
// Adds the input `wide` if the knobs ask for it.
void add_wide(const Settings& knobs, int64_t heads, int64_t key_dim, uint64_t seed,
              TensorMap& inputs);
Settings describe_format(const StateFormat& format);
// "int4 symmetric in groups of 64 along the key axis"
std::string phrase_format(const StateFormat& format);
std::map<std::string, std::vector<std::string>> format_words();

// Converts `state` and `wide` to the types in which a kernel gets them.
void convert_state_inputs(Call& call);
// Throws InputError unless each of these inputs has the type in which a kernel gets it.
void require_types(const TensorMap& inputs, const TensorTypes& types);
// Runs `judge` on every index below `count`, side by side, and returns the first complaint.
std::optional<Complaint> first_complaint(
    int64_t count, const std::function<std::optional<Complaint>(int64_t)>& judge);
// Puts the tensor's name, and the place, in front.
Complaint placed(Complaint complaint, const std::string& place);

}  // namespace assay::pace
