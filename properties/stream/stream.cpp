#include "assay/properties/stream/stream.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

std::string type_name(const Tensor& tensor) { return std::string(name_of(tensor.dtype())); }

template <class Sizes>
Settings traits_of(const Sizes& sizes, int64_t value_heads) {
  return {{"lengths", differences(sizes.boundaries)},
          {"tokens", sizes.boundaries.back()},
          {"sequences", sizes.sequences()},
          {"value_heads", value_heads},
          {"square", sizes.key_dim == sizes.value_dim}};
}

Call with_tiled_heads(const Call& call, const PrefillProblem& problem) {
  Integers key_heads(problem.key_heads);
  std::iota(key_heads.begin(), key_heads.end(), 0);
  Integers value_heads;
  const int64_t group = problem.value_heads / problem.key_heads;
  for (int64_t member = 0; member < group; ++member) {
    for (const int64_t head : key_heads) value_heads.push_back(head * group + member);
  }
  return select_heads(call, key_heads, value_heads);
}

}  // namespace

DType kernel_type(const std::string& name, DType given, DType input) {
  static const std::set<std::string> like_v{"q", "k", "v", "d_o"};
  static const std::set<std::string> like_v_or_wide{"beta", "a", "b", "dt_bias"};
  static const std::set<std::string> indices{"cu_seqlens", "slots", "token_slots"};
  if (like_v.contains(name)) return input;
  if (indices.contains(name))
    return given == DType::int64 || is_floating(given) ? DType::int64 : DType::int32;
  if (name == "fresh") return DType::boolean;
  if (name == "pool" && given == DType::bf16) return given;
  return like_v_or_wide.contains(name) && given == input ? input : DType::fp32;
}

void require_kernel_types(const Call& call) {
  const DType input = call.inputs.at("v").dtype();
  if (input == DType::fp64) reject("v has type fp64, but must be bf16, fp16 or fp32");
  for (const auto& [name, tensor] : call.inputs) {
    const DType wanted = kernel_type(name, tensor.dtype(), input);
    if (tensor.dtype() == wanted) continue;
    reject("{} has type {}, but must be {}{}", name, type_name(tensor), name_of(wanted),
           wanted == input && input != DType::fp32 ? ", as v is" : "");
  }
}

Settings with_stream_traits(const Settings& knobs) {
  const PrefillSizes sizes(knobs);
  return knobs.with(traits_of(sizes, sizes.value_heads()));
}

Settings describe_stream(const Call& call, const PrefillProblem& stream) {
  const PrefillProblem& p = stream;
  require_kernel_types(call);
  const bool dense = call.options.has("dense") && call.options.flag("dense");
  const bool packed = call.inputs.contains("cu_seqlens") && !dense;
  const auto is_infinite = [](double gate) { return std::isinf(gate); };
  Settings knobs{{"dtype", type_name(p.v)},
                 {"key_dim", p.key_dim},
                 {"value_dim", p.value_dim},
                 {"key_heads", p.key_heads},
                 {"group", p.value_heads / p.key_heads},
                 {"packed", packed},
                 {"gate", p.g.has_value()},
                 {"l2norm", p.l2norm},
                 {"infinite_gates", p.g && std::ranges::any_of(p.g->values(), is_infinite)},
                 {"scale", p.scale ? Value(*p.scale) : Value(std::string("default"))}};
  if (p.tokens > 0) knobs.set("updates", p.updates);
  if (packed) knobs.set("index_type", type_name(call.inputs.at("cu_seqlens")));
  if (p.v.dtype() != DType::fp32) {
    knobs.set("beta_type", std::string(p.beta.dtype() == DType::fp32 ? "fp32" : "input"));
  }
  return knobs.with(traits_of(p, p.value_heads));
}

std::string phrase_stream(const Call& call, const PrefillProblem& stream) {
  constexpr int64_t kMostListed = 6;
  const PrefillProblem& p = stream;
  std::vector<std::string> parts;
  if (p.sequences() == 1 || p.sequences() > kMostListed) {
    parts.push_back(fmt::format("{} of {}{}", counted(p.sequences(), "sequence"),
                                counted(p.tokens, "token"), p.sequences() > 1 ? " in all" : ""));
  } else {
    parts.push_back(fmt::format("{} sequences of {} tokens", p.sequences(),
                                fmt::join(differences(p.boundaries), " + ")));
  }
  parts.push_back(counted(p.value_heads, "head"));
  if (p.key_heads != p.value_heads) parts.back() += " on " + counted(p.key_heads, "key head");
  parts.push_back(p.key_dim == p.value_dim ? fmt::format("K = V = {}", p.key_dim)
                                           : fmt::format("K = {}, V = {}", p.key_dim, p.value_dim));
  if (p.updates > 1) parts.push_back(fmt::format("n = {}", p.updates));
  parts.push_back(type_name(p.v));
  for (const char* name :
       {"g", "initial_state", "d_final_state", "fresh", "token_slots", "cu_seqlens"}) {
    if (call.inputs.contains(name)) parts.emplace_back(name);
  }
  if (call.inputs.contains("A_log")) parts.emplace_back("raw gates");
  if (call.options.has("spare_rows")) parts.emplace_back("spare rows");
  if (p.l2norm) parts.emplace_back("l2norm");
  if (p.scale) parts.push_back(fmt::format("scale {}", *p.scale));
  return fmt::format("{}", fmt::join(parts, ", "));
}

Call adapt_stream(const Call& call, const PrefillProblem& stream, const Conventions& wanted) {
  Call result = wanted.tiled_heads ? with_tiled_heads(call, stream) : call;
  for (auto& [name, tensor] : result.inputs) {
    if (wanted.transposed_state && tensor.shape().size() == 4) tensor = tensor.transposed();
  }
  if (wanted.linear_gate && result.inputs.contains("g")) {
    std::vector<double> gates = result.inputs["g"].values();
    for (double& gate : gates) gate = portable::exp(gate);
    result.inputs["g"] = Tensor(DType::fp32, result.inputs["g"].shape(), gates);
  }
  return result;
}

std::vector<Slip> slips_that_ignore(const std::vector<std::string>& names, const Calls& calls) {
  std::vector<Slip> slips;
  for (const std::string& name : names) {
    if (!calls.front().inputs.contains(name) && !calls.front().options.has(name)) continue;
    const std::string flag = fmt::format("--domain {}={}", name == "g" ? "gate" : name,
                                         name == "scale" ? "default" : "false");
    for (Call& call : slips.emplace_back(Slip{"ignores " + name, flag, calls}).calls) {
      call.inputs.erase(name);
      call.options.erase(name);
    }
  }
  return slips;
}

std::string locate_in_rows(const PrefillProblem& stream, const Shape& shape, int64_t index) {
  const Shape strides = contiguous_strides(shape);
  const int64_t per_token = shape[0] / stream.tokens;
  const int64_t row = index / strides[0];
  const auto start = std::ranges::upper_bound(stream.boundaries, row / per_token) - 1;
  std::string place = fmt::format("token {}", row / per_token - *start);
  if (stream.sequences() > 1)
    place += fmt::format(" of sequence {}", start - stream.boundaries.begin());
  if (per_token > 1) place += fmt::format(", update {}", row % per_token);
  place += fmt::format(", head {}", index / strides[1] % shape[1]);
  return shape.size() == 3 ? fmt::format("{}, channel {}", place, index % shape[2]) : place;
}

}  // namespace assay::delta
