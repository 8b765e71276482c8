#include "assay/fuzz/parsers/targets.h"

#include <sys/socket.h>

#include <array>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "assay/bench/timing_file.h"
#include "assay/cli/arguments.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/scratch_folder.h"
#include "assay/drift/capture.h"
#include "assay/drift/head_choice.h"
#include "assay/golden/vector.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/smaller.h"
#include "assay/properties/worker/messages.h"
#include "assay/reference/pace/scheme.h"
#include "assay/report/json.h"

namespace assay::fuzz {
namespace {

using Texts = std::vector<std::string>;
using namespace std::string_literals;

// Small, so that the recipes which get past it are quick to generate.
constexpr double kMemoryLimit = 1 << 14;

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

TensorFile read_bytes(const std::string& bytes) {
  std::istringstream stream(bytes);
  return read_safetensors(stream, bytes.size());
}

std::string bytes_of(const TensorFile& file) {
  std::ostringstream stream;
  write_safetensors(stream, file);
  return stream.str();
}

// A header, a zero byte and the data. A mutation may then change the header's length.
std::string framed(const std::string& loose) {
  const uint64_t length = std::min(loose.find('\0'), loose.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) +
         std::string(loose).erase(length, 1);
}

std::string loosened(const TensorFile& file) {
  const std::string bytes = bytes_of(file);
  uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  return bytes.substr(sizeof length).insert(length, 1, '\0');
}

std::filesystem::path saved(const std::string& input) {
  static const ScratchFolder folder;
  std::filesystem::remove(folder / "input");
  std::ofstream(folder / "input", std::ios::binary) << input;
  return folder / "input";
}

bool is_small_and_sound(const Operation& operation, const Recipe& recipe) try {
  if (operation.bytes(recipe.knobs) >= kMemoryLimit / 2) return false;
  for (const Call& call : operation.generate(recipe)) operation.describe(call);
  return true;
} catch (const InputError&) {
  return false;
}

// The simplest choices need not suit each other, as when a group must divide an axis. One other
// choice then mends that.
std::optional<Recipe> mended(const Operation& operation, const Recipe& recipe) {
  if (is_small_and_sound(operation, recipe)) return recipe;
  for (const Knob& knob : operation.knobs) {
    if (operation.family(recipe.family)->needs.has(knob.name)) continue;
    for (const Value& choice : knob.choices) {
      Recipe other = recipe;
      other.knobs.set(knob.name, choice);
      if (is_small_and_sound(operation, other)) return other;
    }
  }
  return std::nullopt;
}

// A tiny recipe of every family that can have one.
std::vector<Recipe> find_small_recipes() {
  std::vector<Recipe> recipes;
  for (const Operation* operation : operations()) {
    for (const Family& family : operation->families) {
      Settings knobs;
      for (const Knob& knob : operation->knobs) knobs.set(knob.name, knob.choices.front());
      knobs = knobs.with(family.needs);
      for (auto next = smaller_knobs(*operation, knobs);
           !next.empty() && operation->bytes(knobs) > 512;
           next = smaller_knobs(*operation, knobs)) {
        knobs = next.front();
      }
      if (const auto recipe = mended(*operation, {operation->name, family.name, 1, knobs}))
        recipes.push_back(*recipe);
    }
  }
  return recipes;
}

const std::vector<Recipe>& small_recipes() {
  static const std::vector<Recipe> recipes = find_small_recipes();
  return recipes;
}

Case small_case(const Operation& operation = *operations().front()) {
  const auto recipe = std::ranges::find(small_recipes(), operation.name, &Recipe::op);
  if (recipe == small_recipes().end())
    throw std::logic_error(operation.name + " has no small case");
  return {.recipe = *recipe, .calls = operation.generate(*recipe)};
}

void parse_safetensors(const std::string& input) {
  const std::string once = bytes_of(read_bytes(input));
  require(bytes_of(read_bytes(once)) == once, "a file changed on its way through");
}

Texts safetensors_seeds() {
  Texts seeds{bytes_of(to_file(small_case()))};
  for (const auto& [type, count] : std::map<std::string, int>{
           {"U64", 1}, {"U32", 2}, {"U16", 4}, {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}}) {
    seeds.push_back(framed(
        fmt::format(R"({{"x":{{"dtype":"{}","shape":[{}],"data_offsets":[0,8]}}}})", type, count) +
        "\0abcdefgh"s));
  }
  return seeds;
}

void parse_case(const std::string& input) {
  const TensorFile file = read_bytes(framed(input));
  const Operation* unless_named = file.metadata.contains("op") ? nullptr : operations().front();
  for (const Case& test_case : cases_of_file(file, unless_named, operations(), kMemoryLimit)) {
    find_operation(test_case.recipe.op, operations()).phrase(test_case.calls);
  }
}

Texts case_seeds() {
  const Case test_case = small_case();
  const TensorFile batch{.tensors = {{"Query", Tensor(DType::fp64, {2, 1, 1, 2})},
                                     {"key", Tensor(DType::fp16, {2, 1, 1, 2})},
                                     {"v", Tensor(DType::bf16, {2, 1, 1, 1})},
                                     {"beta", Tensor(DType::int8, {2, 1, 1})},
                                     {"h0", Tensor(DType::fp32, {2, 1, 2, 1})},
                                     {"scale", Tensor(DType::fp64, {})}},
                         .metadata = {{"options", R"({"l2norm":true})"}}};
  Texts seeds{loosened(batch),
              loosened(file_of_calls("assay-capture", test_case.recipe.op, test_case.calls))};
  for (const Operation* operation : operations())
    seeds.push_back(loosened(to_file(small_case(*operation))));
  return seeds;
}

// The operation's name, a new line, and the contents of a case that is stored as its recipe.
void parse_recipe(const std::string& input) {
  const size_t split = std::min(input.find('\n'), input.size());
  const TensorFile file{.tensors = {},
                        .metadata = {{"format", "assay-case"},
                                     {"version", "1"},
                                     {"op", input.substr(0, split)},
                                     {"contents", input.substr(split)}}};
  cases_of_file(file, nullptr, operations(), kMemoryLimit);
}

Texts recipe_seeds() {
  Texts seeds;
  for (const Recipe& recipe : small_recipes()) {
    seeds.push_back(recipe.op + "\n" + to_file({.recipe = recipe}).metadata.at("contents"));
  }
  return seeds;
}

void parse_golden(const std::string& input) { golden::from_file(read_bytes(framed(input))); }

Texts golden_seeds() {
  golden::Vector vector{.calls = {Call{.inputs = {{"x", Tensor(DType::bf16, {1})}}}},
                        .expected = {{{"y", Tensor(DType::fp64, {1, 2})}}}};
  for (const PrecisionClass level : golden::kClasses) {
    vector.budgets[level] = {{{"y", Tensor(DType::fp32, {1})}}};
  }
  vector.expected[0]["z"] = Tensor(DType::int8, {1});  // With no budget.
  return {loosened(golden::to_file(vector))};
}

void parse_declaration_text(const std::string& input) {
  const Declaration declaration = parse_declaration({input}, operations());
  for (const Knob& knob : declaration.operation->knobs) {
    declaration.domain.choose_from(knob.name, knob.choices);
  }
}

Texts declaration_seeds() {
  Texts seeds{
      R"({"op": "delta.prefill", "chunk_rows": 128, "promises": ["graph"], "rounds": ["beta"],
                  "conventions": {"state": "vk", "epsilon": 1e-5}, "allocates_outputs": true,
                  "domain": {"key_dim": {"min": 16, "max": 64, "multiple_of": 16}, "scale": [0.5]}})"};
  for (const Operation* operation : operations()) {
    for (const Preset& preset : operation->presets) {
      seeds.push_back(fmt::format(R"({{"op": "{}", "like": "{}", {})", operation->name, preset.name,
                                  preset.declaration.substr(1)));
    }
  }
  return seeds;
}

// One line each for --domain, --convention, --variants and --time.
void parse_flags(const std::string& input) {
  std::istringstream lines(input);
  cli::TargetArguments arguments;
  arguments.op = operations().front()->name;
  std::getline(lines, arguments.domain.emplace_back());
  std::getline(lines, arguments.conventions.emplace_back());
  std::getline(lines, arguments.variants);
  parse_declaration_text(arguments.overrides());
  std::string time;
  std::getline(lines, time);
  require(cli::parse_seconds(time) > 0, "a duration is not positive");
}

Texts flag_seeds() {
  return {"key_dim=64,128\nstate=vk\n4\n30s", "tokens=1..512\nepsilon=1e-5\n\n1.5h"};
}

void parse_text(const std::string& input) { read_text(saved(input)); }

Texts text_seeds() { return {"\xef\xbb\xbf{}\r\n", "{\"\xce\xb2\": 1}"}; }

void parse_timings(const std::string& input) { bench::read_timings(saved(input)); }

Texts timing_seeds() {
  return {R"({"context": {"card": "H100", "assay_version": "1"}, "benchmarks": [
              {"name": "a/repeats:2", "run_name": "a/b/manual_time", "run_type": "iteration",
               "real_time": 1.5, "time_unit": "us", "floor_us": 1, "skipped": false}]})"};
}

void parse_report(const std::string& input) { read_reports(saved(input)); }

Texts report_seeds() {
  Report report;
  report.families.emplace_back();
  report.properties.emplace_back();
  report.failures.emplace_back();
  report.campaign.shards = {1};
  return {reports_to_json({report})};
}

void parse_capture(const std::string& input) { pace::drift::Capture::open(saved(framed(input))); }

Texts capture_seeds() {
  const Tensor vectors(DType::bf16, {2, 1, 2});
  const Tensor gates(DType::fp32, {2, 1});
  const Call call{.inputs = {{"q", vectors},
                             {"k", vectors},
                             {"v", vectors},
                             {"beta", gates},
                             {"g", gates},
                             {"cu_seqlens", Tensor(DType::int32, {3}, {0, 1, 2})}}};
  return {loosened(file_of_calls("assay-capture", "delta.prefill", {call, call}))};
}

void parse_head_choice(const std::string& input) { pace::drift::read_head_choice(saved(input)); }

Texts head_choice_seeds() {
  return {pace::drift::head_choice_to_json({.capture = {"capture", {1, 1, 2, 32, 32}, 1, 8, 8},
                                            .layers = {{{1}, {{-1, 2, 3, 4}, {-0.5, 1, 2}}}}})};
}

void parse_scheme(const std::string& input) {
  pace::Scheme::parse(input).require_fit({1, 2, 4, 128, 128});
}

Texts scheme_seeds() {
  return {"pace-4-8:ranking=authors,rotate_wide=true,period=32", "damp-4:wide_count=8,group=64",
          "int4:state=bf16,key_bits=16"};
}

// A kernel that has trampled its worker's memory can send anything.
class Connection {
 public:
  Connection() { require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data()) == 0, "no socket"); }

  // Each closes its end when it goes.
  Channel writer() const { return Channel(ends_[0]); }
  Channel reader() const { return Channel(ends_[1]); }

 private:
  std::array<int, 2> ends_{};
};

void parse_reply(const std::string& input) {
  const Connection connection;
  connection.writer().write(std::as_bytes(std::span(input)));
  try {
    receive_reply(connection.reader(), kMemoryLimit);
  } catch (const ChannelBroken& error) {
    reject("{}", error.what());
  }
}

Texts reply_seeds() {
  const Connection connection;
  send_reply(connection.writer(),
             {.results = {{{"o", Tensor(DType::bf16, {2, 3})}}}, .text = "why"});
  const Channel reader = connection.reader();
  std::string bytes;
  try {
    for (std::byte next{};; bytes += static_cast<char>(next)) reader.read({&next, 1});
  } catch (const ChannelBroken&) {
    return {bytes};
  }
}

}  // namespace

const std::vector<ParserTarget>& parser_targets() {
  static const std::vector<ParserTarget> all{
      {"safetensors", parse_safetensors, safetensors_seeds},
      {"case", parse_case, case_seeds},
      {"recipe", parse_recipe, recipe_seeds},
      {"golden", parse_golden, golden_seeds},
      {"declaration", parse_declaration_text, declaration_seeds},
      {"flags", parse_flags, flag_seeds},
      {"text", parse_text, text_seeds},
      {"timings", parse_timings, timing_seeds},
      {"report", parse_report, report_seeds},
      {"capture", parse_capture, capture_seeds},
      {"heads", parse_head_choice, head_choice_seeds},
      {"scheme", parse_scheme, scheme_seeds},
      {"reply", parse_reply, reply_seeds}};
  return all;
}

}  // namespace assay::fuzz
