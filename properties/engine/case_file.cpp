#include "assay/properties/engine/case_file.h"

#include <nlohmann/json.hpp>
#include <string_view>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/engine/declaration.h"
#include "assay/properties/engine/layout.h"

namespace assay {
namespace {

using Json = nlohmann::json;

constexpr const char* kCaseFormat = "assay-case";
constexpr const char* kCaptureFormat = "assay-capture";
constexpr const char* kVersion = "1";
constexpr size_t kLargestStoredCase = size_t{256} << 20;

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

const std::string& field(const TensorFile& file, const std::string& name) {
  if (!file.metadata.contains(name)) reject("the metadata lacks '{}'", name);
  return file.metadata.at(name);
}

Calls stored_calls(const TensorFile& file, const Json& contents) {
  Calls calls;
  size_t claimed = 0;
  for (const Json& options : contents.at("options")) {
    const std::string prefix = fmt::format("call{}/", calls.size());
    Call call{.options = options.get<Settings>()};
    for (auto item = file.tensors.lower_bound(prefix);
         item != file.tensors.end() && item->first.starts_with(prefix); ++item, ++claimed) {
      call.inputs[item->first.substr(prefix.size())] = item->second;
    }
    calls.push_back(call);
  }
  if (claimed != file.tensors.size()) reject("some tensors belong to none of its calls");
  return calls;
}

Case stored_case(const TensorFile& file, const Json& contents, const Contract& contract) {
  Case result{.recipe = {contract.name(), contents.at("family"), contents.at("seed"),
                         contents.at("knobs").get<Settings>()},
              .calls = stored_calls(file, contents),
              .generated = contents.at("generated")};
  LayoutChoice::from(result.recipe.knobs);
  // The tensors are the case. A family that is gone only means that they cannot be drawn again.
  result.generated &= contract.family(result.recipe.family) != nullptr;
  if (result.calls.empty() && result.generated) result.calls = contract.generate(result.recipe);
  return result;
}

std::vector<Case> cases_in(const TensorFile& file, const Contract* contract,
                           const std::vector<const Contract*>& contracts) {
  const auto from_inputs = [&](const Call& call) {
    return Case{.recipe = {contract->name(), "inputs"}, .calls = {call}, .generated = false};
  };
  const std::string format = file.metadata.contains("format") ? field(file, "format") : "";
  if (!format.starts_with("assay-")) {
    if (contract == nullptr) reject("it does not say which operation it is for: add --op");
    Call call{.inputs = file.tensors};
    if (file.metadata.contains("options")) {
      call.options = parse_json_object(field(file, "options"), "its 'options'").get<Settings>();
    }
    return {from_inputs(call)};
  }
  if (format != kCaseFormat && format != kCaptureFormat) reject("it is an {} file", format);
  if (field(file, "version") != kVersion) {
    reject("it has format version {}, and this assay reads version {}", field(file, "version"),
           kVersion);
  }
  if (contract != nullptr && contract->name() != field(file, "op")) {
    reject("it is for {}, not {}", field(file, "op"), contract->name());
  }
  if (contract == nullptr) contract = &find_contract(field(file, "op"), contracts);
  const Json contents = parse_json_object(field(file, "contents"), "its 'contents'");
  if (format == kCaseFormat) return {stored_case(file, contents, *contract)};
  std::vector<Case> cases;
  for (const Call& call : stored_calls(file, contents)) cases.push_back(from_inputs(call));
  return cases;
}

}  // namespace

TensorFile to_file(const Case& test_case) {
  size_t bytes = 0;
  for (const Call& call : test_case.calls) {
    for (const auto& [name, tensor] : call.inputs) bytes += tensor.bytes().size();
  }
  const Recipe& recipe = test_case.recipe;
  const bool recipe_only = test_case.generated && bytes > kLargestStoredCase;
  return file_of(kCaseFormat, recipe.op, recipe_only ? Calls{} : test_case.calls,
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

std::vector<Case> read_cases(const std::filesystem::path& path, const Contract* contract,
                             const std::vector<const Contract*>& contracts) {
  const TensorFile file = read_safetensors(path);
  try {
    std::vector<Case> cases = cases_in(file, contract, contracts);
    if (cases.empty() || cases.front().calls.empty()) reject("it holds no call");
    if (contract == nullptr) contract = &find_contract(cases.front().recipe.op, contracts);
    for (const Case& test_case : cases) {
      for (const Call& call : test_case.calls) contract->describe(call);
    }
    return cases;
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  } catch (const Json::exception& error) {
    reject("{}: its metadata is malformed: {}", path.string(), error.what());
  }
}

void write_capture(const std::filesystem::path& path, const Contract& contract,
                   const Calls& calls) {
  for (const Call& call : calls) contract.describe(call);
  write_safetensors(path, file_of(kCaptureFormat, contract.name(), calls, Json::object()));
}

}  // namespace assay
