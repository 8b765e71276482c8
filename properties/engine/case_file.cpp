#include "assay/properties/engine/case_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/core/size_limits.h"
#include "assay/properties/engine/aliases.h"
#include "assay/properties/engine/declaration.h"
#include "assay/properties/engine/input_file.h"
#include "assay/properties/engine/layout.h"
#include "assay/report/escape.h"

namespace assay {
namespace {

using Json = nlohmann::json;

constexpr const char* kCaseFormat = "assay-case";
constexpr const char* kCaptureFormat = "assay-capture";
constexpr const char* kVersion = "1";

TensorFile file_of(const char* format, const std::string& op, const Calls& calls, Json contents) {
  TensorFile file{.tensors = {},
                  .metadata = {{"format", format}, {"version", kVersion}, {"op", op}}};
  contents["options"] = Json::array();
  for (size_t index = 0; index < calls.size(); ++index) {
    contents["options"].push_back(calls[index].options);
    for (const auto& [name, tensor] : calls[index].inputs) {
      file.tensors[fmt::format("call{}/{}", index, name)] = tensor;
    }
  }
  file.metadata["contents"] = contents.dump();
  return file;
}

Json contents_of(const TensorFile& file) {
  if (metadata_field(file, "version") != kVersion) {
    reject("it has format version {}, and this assay reads version {}",
           metadata_field(file, "version"), kVersion);
  }
  return parse_json_object(metadata_field(file, "contents"), "its 'contents'");
}

// A few bytes of recipe can ask for any amount of memory, or for what the family cannot make.
Calls regenerate(const Recipe& recipe, const Operation& operation, double memory_limit) {
  const Settings& needs = operation.family(recipe.family)->needs;
  for (const auto& [name, value] : recipe.knobs) {
    const Knob* knob = operation.knob(name);
    const bool unknown_text = knob != nullptr && std::holds_alternative<std::string>(value) &&
                              std::ranges::find(knob->choices, value) == knob->choices.end();
    const bool needed_otherwise =
        needs.has(name) && std::holds_alternative<bool>(value) && needs.at(name) != value;
    if (unknown_text || needed_otherwise) {
      reject("the family {} cannot have {}={}", recipe.family, name, to_string(value));
    }
  }
  if (const auto& check_knobs = operation.own.check_knobs) check_knobs(recipe.knobs);
  require_memory("its recipe", operation.bytes(recipe.knobs), memory_limit);
  return operation.generate(recipe);
}

Case stored_case(const TensorFile& file, const Operation& operation, double memory_limit) {
  const Json contents = contents_of(file);
  if (!contents.at("seed").is_number_unsigned()) reject("its seed is no whole number");
  Case result{.recipe = {operation.name, contents.at("family"), contents.at("seed"),
                         contents.at("knobs").get<Settings>()},
              .calls = calls_of_file(file),
              .generated = contents.at("generated")};
  LayoutChoice::from(result.recipe.knobs);
  // The tensors are the case. A family that is gone only means that they cannot be drawn again.
  result.generated &= operation.family(result.recipe.family) != nullptr;
  if (result.calls.empty() && result.generated) {
    result.calls = regenerate(result.recipe, operation, memory_limit);
  }
  return result;
}

bool is_plain(const TensorFile& file) {
  return !file.metadata.contains("format") || !file.metadata.at("format").starts_with("assay-");
}

const Operation& operation_for(const TensorFile& file, const Operation* wanted,
                               const std::vector<const Operation*>& operations) {
  if (is_plain(file)) {
    if (wanted == nullptr) reject("it does not say which operation it is for: add --op");
    return *wanted;
  }
  const std::string& format = metadata_field(file, "format");
  if (format != kCaseFormat && format != kCaptureFormat && format != kGoldenFormat) {
    reject("it is an {} file", format);
  }
  const std::string& op = metadata_field(file, "op");
  if (wanted != nullptr && wanted->name != op) reject("it is for {}, not {}", op, wanted->name);
  return wanted != nullptr ? *wanted : find_operation(op, operations);
}

// Leaves in `unused` what the metadata says beyond options.
Call plain_call(const TensorFile& file, const Operation& operation, Metadata& unused) {
  Call call{.inputs = file.tensors};
  if (file.metadata.contains("options")) {
    call.options = parse_json_object(file.metadata.at("options"), "its 'options'").get<Settings>();
  }
  call = understand(operation, call);
  unused = file.metadata;
  for (const char* field : {"format", "op", "options"}) unused.erase(field);
  call.options = call.options.with(take_options(operation, call, unused));
  return call;
}

std::vector<Case> cases_in(const TensorFile& file, const Operation& operation, double memory_limit,
                           Metadata& unused) try {
  const auto from_inputs = [&](const Calls& calls) {
    return Case{.recipe = {operation.name, "inputs"}, .calls = calls, .generated = false};
  };
  if (is_plain(file)) return {from_inputs({plain_call(file, operation, unused)})};
  const std::string& format = metadata_field(file, "format");
  std::vector<Case> cases;
  if (format == kCaseFormat) {
    cases = {stored_case(file, operation, memory_limit)};
  } else if (format == kGoldenFormat) {
    cases = {from_inputs(calls_of_file(file))};
  } else {
    for (const Call& call : calls_of_file(file)) cases.push_back(from_inputs({call}));
  }
  if (cases.empty() || cases.front().calls.empty()) reject("it holds no call");
  require_no_options(operation, cases.front().calls.front(), file.metadata);
  return cases;
} catch (const Json::exception& error) {
  reject("its metadata is malformed: {}", error.what());
}

// Such an entry may be a remark, or an option of another library's kernel that would change the
// result. Only the user can tell.
void mention_unused(const std::filesystem::path& path, const std::string& op,
                    const Metadata& unused) {
  for (const auto& [name, text] : unused) {
    fmt::print(stderr, "{}: the metadata '{}' is ignored, since {} has no such option\n",
               path.string(), plain_text(name), op);
  }
}

// Small inputs can imply large outputs: no tokens at all, say, in enormous heads.
void require_room(const std::vector<Case>& cases, const Operation& operation, double memory_limit) {
  for (const Case& test_case : cases) {
    double bytes = 0;
    for (const Call& call : test_case.calls) {
      for (const auto& [name, input] : call.inputs)
        bytes += static_cast<double>(input.bytes().size());
      for (const auto& [name, output] : operation.outputs(call)) {
        bytes += static_cast<double>(element_count(output.shape) * size_of(output.dtype));
      }
    }
    require_memory("its inputs and outputs", bytes, memory_limit);
  }
}

std::vector<Case> cases_for_kernels(const TensorFile& file, const Operation* operation,
                                    const std::vector<const Operation*>& operations,
                                    double memory_limit, Metadata& unused) {
  const Operation& chosen = operation_for(file, operation, operations);
  std::vector<Case> cases = cases_in(file, chosen, memory_limit, unused);
  for (Case& test_case : cases) {
    for (Call& call : test_case.calls) {
      if (is_plain(file)) chosen.to_kernel_types(call);
      chosen.describe(call);
    }
  }
  require_room(cases, chosen, memory_limit);
  return cases;
}

}  // namespace

TensorFile to_file(const Case& test_case) {
  const Recipe& recipe = test_case.recipe;
  return file_of(kCaseFormat, recipe.op, test_case.calls,
                 {{"family", recipe.family},
                  {"seed", recipe.seed},
                  {"knobs", recipe.knobs},
                  {"generated", test_case.generated}});
}

std::string file_name(const Case& test_case) {
  const TensorFile file = to_file(test_case);
  Random hash = Random(0)[file.metadata.at("contents")];
  for (const auto& [name, tensor] : file.tensors) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes().data()),
                                 tensor.bytes().size());
    hash = hash[name][to_string(tensor.shape())][bytes];
  }
  return fmt::format("{}-{:08x}.safetensors", test_case.recipe.family, hash.bits() >> 32);
}

std::vector<Case> cases_of_file(const TensorFile& file, const Operation* operation,
                                const std::vector<const Operation*>& operations,
                                double memory_limit) {
  Metadata unused;
  return cases_for_kernels(file, operation, operations, memory_limit, unused);
}

std::vector<Case> read_cases(const std::filesystem::path& path, const Operation* operation,
                             const std::vector<const Operation*>& operations) {
  const TensorFile file = read_input_file(path);
  try {
    Metadata unused;
    std::vector<Case> cases =
        cases_for_kernels(file, operation, operations, case_memory_limit(), unused);
    mention_unused(path, cases.front().recipe.op, unused);
    return cases;
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

std::vector<Case> read_unrounded_cases(const std::filesystem::path& path,
                                       const Operation& operation, const Settings& options) {
  const TensorFile file = read_input_file(path);
  try {
    Metadata unused;
    std::vector<Case> cases =
        cases_in(file, operation_for(file, &operation, {}), case_memory_limit(), unused);
    mention_unused(path, operation.name, unused);
    for (Case& test_case : cases) {
      for (Call& call : test_case.calls) call.options = call.options.with(options);
    }
    if (is_plain(file)) {
      Call& call = cases.front().calls.front();
      Call converted = call;
      operation.to_kernel_types(converted);
      for (auto& [name, tensor] : call.inputs) {
        if (!is_floating(tensor.dtype())) tensor = converted.inputs.at(name);
      }
    }
    require_room(cases, operation, case_memory_limit());
    return cases;
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

void write_capture(const std::filesystem::path& path, const Operation& operation,
                   const Calls& calls) {
  for (const Call& call : calls) operation.describe(call);
  write_safetensors(path, file_of_calls(kCaptureFormat, operation.name, calls));
}

TensorFile file_of_calls(const char* format, const std::string& op, const Calls& calls) {
  return file_of(format, op, calls, Json::object());
}

Calls calls_of_file(const TensorFile& file) {
  const Json contents = contents_of(file);
  if (!contents.contains("options") || !contents["options"].is_array()) {
    reject("its metadata is malformed: 'contents' does not list the calls' options");
  }
  Calls calls;
  size_t claimed = 0;
  for (const Json& options : contents["options"]) {
    calls.push_back({.inputs = tensors_under(file, fmt::format("call{}/", calls.size())),
                     .options = options.get<Settings>()});
    claimed += calls.back().inputs.size();
  }
  // A golden vector holds its answers too.
  const bool golden = metadata_field(file, "format") == kGoldenFormat;
  if (claimed != tensors_under(file, golden ? "call" : "").size()) {
    reject("some tensors belong to none of its calls");
  }
  return calls;
}

const std::string& metadata_field(const TensorFile& file, const std::string& name) {
  if (!file.metadata.contains(name)) reject("the metadata lacks '{}'", name);
  return file.metadata.at(name);
}

TensorMap tensors_under(const TensorFile& file, const std::string& prefix) {
  TensorMap tensors;
  for (auto item = file.tensors.lower_bound(prefix);
       item != file.tensors.end() && item->first.starts_with(prefix); ++item) {
    tensors[item->first.substr(prefix.size())] = item->second;
  }
  return tensors;
}

}  // namespace assay
