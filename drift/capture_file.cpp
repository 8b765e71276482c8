// The calls of a capture file, which docs/formats.md describes.
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/tensor_reader.h"
#include "assay/drift/capture.h"

namespace assay::pace::drift {
namespace {

class CaptureFile {
 public:
  CaptureFile(std::ifstream stream, uint64_t size)
      : stream_(std::move(stream)), reader_(stream_, size) {}

  std::string field(const std::string& name) const {
    return reader_.metadata().contains(name) ? reader_.metadata().at(name) : "";
  }
  int64_t calls() const { return std::ssize(options_); }

  void list_calls() {
    if (field("version") != "1")
      reject("it has format version '{}', and this assay reads version 1", field("version"));
    if (field("op") != "delta.prefill") reject("it is for '{}', not delta.prefill", field("op"));
    const nlohmann::json contents = parse_json_object(field("contents"), "its 'contents'");
    if (!contents.contains("options") || !contents["options"].is_array())
      reject("its metadata is malformed: 'contents' does not list the calls' options");
    for (const nlohmann::json& options : contents["options"]) {
      if (!options.is_object()) reject("its metadata is malformed: a call's options are no object");
      entries_.try_emplace(prefix_of(calls()));
      options_.push_back(options.get<Settings>());
    }
    for (const TensorReader::Entry& entry : reader_.entries()) {
      const auto owner = entries_.find(entry.name.substr(0, entry.name.find('/') + 1));
      if (owner == entries_.end()) reject("tensor {} belongs to none of its calls", entry.name);
      owner->second.push_back(entry);
    }
  }

  delta::PrefillProblem load(int64_t call, const Settings& overrides) {
    const std::string prefix = prefix_of(call);
    TensorMap inputs;
    for (const auto& [name, tensor] : reader_.read(entries_.at(prefix)))
      inputs[name.substr(prefix.size())] = tensor;
    return {inputs, options_[call].with(overrides)};
  }

 private:
  static std::string prefix_of(int64_t call) { return fmt::format("call{}/", call); }

  std::ifstream stream_;
  TensorReader reader_;
  std::vector<Settings> options_;
  std::map<std::string, std::vector<TensorReader::Entry>> entries_;  // By prefix.
};

}  // namespace

std::optional<Capture> Capture::open(const std::filesystem::path& path, int64_t layers,
                                     const Settings& options) {
  std::ifstream stream = open_file(path);
  const uint64_t size = size_of_file(path);
  std::shared_ptr<CaptureFile> file;
  try {
    file = std::make_shared<CaptureFile>(std::move(stream), size);
    if (file->field("format") != "assay-capture") return std::nullopt;
    file->list_calls();
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
  const auto load = [file, options](int64_t call) { return file->load(call, options); };
  return Capture(path.string(), file->calls(), load, layers);
}

}  // namespace assay::pace::drift
