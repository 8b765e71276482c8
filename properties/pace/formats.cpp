#include "assay/properties/pace/formats.h"

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/reference/pace/scheme.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

// A part that has no effect on the scheme, such as the axis of dsq, takes its default.
NamedFormat from_scheme(const char* name, const char* scheme, const char* summary) {
  const Scheme parsed = Scheme::parse(scheme);
  Settings knobs = parsed.quantizer.options()
                       .with({{"wide_bits", int64_t{parsed.wide_bits}}})
                       .with(parsed.parts());
  knobs.set("group_size", parsed.quantizer.group);
  knobs.erase("group");
  return {name, summary, knobs, parsed.quantizer.grid != Grid::dsq && parsed.wide != Wide::rows};
}

}  // namespace

const std::vector<NamedFormat>& named_formats() {
  static const std::vector<NamedFormat> all{
      from_scheme("pace-4", "pace-4", "int4 in groups of 64 along the key axis"),
      from_scheme("pace-4-8", "pace-4-8",
                  "affine int4 with some int8 heads, int4 keys and bf16 values"),
      from_scheme("int4", "int4", "int4 in groups of 32 along the key axis"),
      from_scheme("int4-value", "int4:axis=value", "int4 in groups of 32 along the value axis"),
      from_scheme("int8", "int8", "int8 in groups of 32 along the key axis"),
      from_scheme("dsq", "dsq", "int4 with a scale for each row and each column"),
      from_scheme("damp-8", "damp-8", "rotated int8 along the value axis, with some fp16 rows"),
      from_scheme("damp-4", "damp-4", "int4 along the value axis, with some int8 rows")};
  return all;
}

Settings named_format(const std::string& name, const std::vector<Knob>& known) {
  Settings knobs;
  const Settings& all = std::ranges::find(named_formats(), name, &NamedFormat::name)->knobs;
  for (const Knob& knob : known) {
    if (all.has(knob.name)) knobs.set(knob.name, all.at(knob.name));
  }
  return knobs;
}

std::vector<Preset> format_presets(const std::vector<Knob>& known, bool pools_only) {
  std::vector<Preset> presets;
  for (const NamedFormat& format : named_formats()) {
    if (pools_only && !format.has_pool) continue;
    const nlohmann::json declaration{{"domain", named_format(format.name, known)}};
    presets.push_back({format.name, "a kernel for " + format.summary, declaration.dump()});
  }
  return presets;
}

Settings format_options(const Settings& knobs, const std::vector<std::string>& option_names) {
  Settings options;
  for (const std::string& name : option_names)
    options.set(name, knobs.at(name == "group" ? "group_size" : name));
  return options;
}

void add_wide(const Settings& knobs, int64_t heads, int64_t key_dim, uint64_t seed,
              TensorMap& inputs) {
  if (knobs.text("wide") == "none") return;
  Tensor& wide = inputs["wide"] =
      Tensor(DType::boolean, knobs.text("wide") == "rows" ? Shape{heads, key_dim} : Shape{heads});
  // One of every four, at no fixed place among them.
  for (int64_t first = 0; first < wide.size(); first += 4) {
    const int64_t left = std::min<int64_t>(4, wide.size() - first);
    wide.set(first + Random(seed)["wide"][first].below(left), 1);
  }
}

Settings describe_format(const StateFormat& format) {
  Settings knobs = format.quantizer.options();
  knobs.set("group_size", format.quantizer.group);
  knobs.erase("group");
  knobs.set("wide_bits", int64_t{format.wide_bits});
  knobs.set("wide", "none"s);
  if (!format.wide_heads.empty()) knobs.set("wide", "heads"s);
  if (!format.wide_rows.empty()) knobs.set("wide", "rows"s);
  return knobs;
}

std::string phrase_format(const StateFormat& format) {
  const Settings knobs = describe_format(format);
  std::string phrase = fmt::format("int{} {}", format.quantizer.bits, knobs.text("grid"));
  if (format.quantizer.grid != Grid::dsq)
    phrase += fmt::format(" in groups of {} along the {} axis", format.quantizer.group,
                          knobs.text("axis"));
  if (knobs.text("wide") != "none")
    phrase += fmt::format(", some {} of {} bits", knobs.text("wide"), format.wide_bits);
  for (const char* flag : {"rotate", "fp32_scales", "free_range"}) {
    if (knobs.flag(flag)) phrase += ", "s + flag;
  }
  return phrase;
}

std::map<std::string, std::vector<std::string>> format_words() {
  return {{"axis", kAxisNames}, {"grid", kGridNames}};
}

void convert_state_inputs(Call& call) {
  for (auto& [name, tensor] : call.inputs) {
    if (name == "state" && is_floating(tensor.dtype())) tensor = tensor.to(DType::fp32);
    if (name == "wide" && !is_floating(tensor.dtype())) tensor = tensor.to(DType::boolean);
  }
}

void require_types(const TensorMap& inputs, const TensorTypes& types) {
  for (const auto& [name, type] : types) {
    if (!inputs.contains(name) || inputs.at(name).dtype() == type.first) continue;
    reject("{} has type {}, but must be {}", name, name_of(inputs.at(name).dtype()),
           name_of(type.first));
  }
}

std::optional<Complaint> first_complaint(
    int64_t count, const std::function<std::optional<Complaint>(int64_t)>& judge) {
  std::vector<std::optional<Complaint>> complaints(count);
  // A complaint costs every model, and none is needed after an earlier one.
  std::atomic<int64_t> known = count;
  parallel_for(count, [&](int64_t index) {
    if (index > known) return;
    complaints[index] = judge(index);
    if (complaints[index]) known = index;
  });
  const auto found = std::ranges::find_if(complaints, [](const auto& c) { return c.has_value(); });
  return found == complaints.end() ? std::nullopt : *found;
}

Complaint placed(Complaint complaint, const std::string& place) {
  complaint.summary = complaint.tensor + " " + complaint.summary;
  complaint.where = fmt::format("starts in {}{}{}", place, complaint.where.empty() ? "" : ", at ",
                                complaint.where);
  return complaint;
}

}  // namespace assay::pace
