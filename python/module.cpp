// assay._native. Declarations, options and reports cross as JSON.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "assay/cli/command_line.h"
#include "assay/core/error.h"
#include "assay/core/outputs.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/given_outputs.h"
#include "assay/python/arrays.h"
#include "assay/python/kernel.h"
#include "assay/python/parts.h"
#include "assay/report/files.h"
#include "assay/report/json.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;
using Words = std::vector<std::string>;

Call call_of(const nb::dict& inputs, const std::string& options) {
  return {.inputs = to_tensors(inputs), .options = settings_of(options)};
}

nb::dict reference(const std::string& op, const nb::dict& inputs, const std::string& options,
                   const std::string& conventions) {
  const Operation& operation = find_operation(op, operations());
  Call call = call_of(inputs, options);
  for (const auto& [name, value] : call.options) {
    if (operation.tensor(name) != nullptr && std::holds_alternative<std::string>(value))
      reject("{} is a str, but must be an array", name);
  }
  call.conventions = settings_of(conventions);
  return to_numpy(operation.reference({call}).front());
}

Words operation_names() {
  Words names;
  for (const Operation* operation : operations()) names.push_back(operation->name);
  return names;
}

// Empty if the outputs pass.
std::string objection_to_outputs(const std::string& declaration, const nb::dict& inputs,
                                 const std::string& options, const nb::dict& outputs) {
  const Declaration declared = parse_declaration({declaration}, operations());
  return assay::objection_to_outputs(declared, call_of(inputs, options), to_tensors(outputs));
}

Kernel only_kernel(const std::string& address) {
  const std::vector<Kernel> kernels = load_kernels(address);
  if (kernels.size() > 1)
    reject("the plugin has several kernels: name one, as in {}", kernels[0].address);
  return kernels.front();
}

// Options reach a kernel as numbers. These tell what each stands for.
nlohmann::json choices_of(const Operation& operation) {
  nlohmann::json choices = nlohmann::json::object();
  for (const Knob& knob : operation.knobs) {
    for (const Value& choice : knob.choices) choices[knob.name].push_back(value_to_json(choice));
  }
  return choices;
}

// What Python needs of a declaration, once presets and defaults are applied.
std::string resolve(const std::string& declaration, const std::string& native_address) {
  const std::string own =
      native_address.empty() ? "{}" : only_kernel(native_address).functions.declaration;
  const Declaration declared = parse_declaration({own, declaration}, operations());
  Words families;
  for (const Family& family : declared.operation->families) families.push_back(family.name);
  Words outputs;
  Words in_outs;
  Words may_be_fp32;
  Words upstream;
  for (const TensorSpec& spec : declared.operation->tensors) {
    // An output whose shape depends on an option is listed once for each.
    if (spec.role == Role::output && !std::ranges::count(outputs, spec.name))
      outputs.push_back(spec.name);
    if (spec.role == Role::in_out) in_outs.push_back(spec.name);
    if (spec.kind == Kind::upstream && !std::ranges::count(upstream, spec.name))
      upstream.push_back(spec.name);
    if (spec.may_be_fp32) may_be_fp32.push_back(spec.name);
  }
  // A function asks for one of these by having the parameter.
  nlohmann::json on_request = nlohmann::json::object();
  for (const Knob& knob : declared.operation->knobs) {
    const auto& tensors = declared.operation->tensors;
    const auto optional = std::ranges::find_if(tensors, [&](const TensorSpec& spec) {
      return spec.when.has(knob.name) && declared.operation->option(knob.name) == nullptr;
    });
    if (knob.on_request)
      on_request[optional == tensors.end() ? knob.name : optional->name] = knob.name;
  }
  return nlohmann::json{{"on_request", on_request},
                        {"op", declared.operation->name},
                        {"like", declared.like},
                        {"device", declared.device},
                        {"families", families},
                        {"upstream", upstream},
                        {"takes_forward_functions", declared.operation->takes_forward_functions},
                        {"choices", choices_of(*declared.operation)},
                        {"words", declared.operation->words},
                        {"outputs", outputs},
                        {"in_outs", in_outs},
                        {"may_be_fp32", may_be_fp32}}
      .dump();
}

Paths imported_files() {
  return nb::cast<Paths>(nb::module_::import_("assay._sources").attr("imported_files")());
}

void require_safe_output(const Path& path) {
  if (path.empty()) reject("the name of the file to write is empty");
  require_safe_outputs({path}, imported_files());
}

// The report as JSON, and as text.
std::pair<std::string, std::string> check_one(nb::handle source, const std::string& declaration,
                                              const Words& flags, const std::string& settings,
                                              const Words& families,
                                              const std::vector<Path>& inputs,
                                              const std::map<std::string, std::string>& known,
                                              const Words& launcher) {
  const Kernel kernel = nb::isinstance<nb::str>(source) ? only_kernel(nb::cast<std::string>(source))
                                                        : to_kernel(source);
  Target target = make_target(kernel, declaration);
  target.flags = flags;

  const Settings chosen = settings_of(settings);
  const auto path_of = [&](const char* form) { return chosen.has(form) ? chosen.text(form) : ""; };
  const ReportFiles files{.junit = path_of("junit"), .html = path_of("html")};
  Paths read = imported_files();
  read.insert(read.end(), inputs.begin(), inputs.end());
  read.emplace_back(path_of("source_file"));
  require_safe_outputs(files.paths(), read, {chosen.text("failures")});
  if (chosen.integer("seed") < 0) reject("the seed must not be negative");
  CheckOptions options{.seed = static_cast<uint64_t>(chosen.integer("seed")),
                       .families = families,
                       .huge = chosen.flag("huge"),
                       .failure_folder = chosen.text("failures"),
                       .launcher = launcher,
                       .known = known,
                       .heat_maps = !files.html.empty()};
  if (chosen.has("seconds")) options.seconds = chosen.number("seconds");
  for (const Path& path : inputs) {
    for (const Case& input : read_cases(path, &target.operation(), operations()))
      options.inputs.push_back(input);
  }
  ProgressLine progress;
  options.progress = [&](int64_t done, int64_t total, std::string_view activity) {
    throw_if_interrupted();
    progress.show(done, total, activity);
  };
  const Report report = check(target, options);
  const bool strict = chosen.flag("strict");
  files.write({report}, strict);
  const TextStyle style{.strict = strict, .verbose = chosen.has("verbose")};
  return {reports_to_json({report}, strict), to_text(report, style)};
}

void save_capture(const Path& path, const std::string& op,
                  const std::vector<std::pair<nb::dict, std::string>>& recorded) {
  Calls calls;
  for (const auto& [inputs, options] : recorded) calls.push_back(call_of(inputs, options));
  write_capture(path, find_operation(op, operations()), calls);
}

int run_command(const Words& words, const Words& launcher, const nb::callable& load) {
  const auto load_kernel = [&](const std::string& address, const std::string& overrides) {
    try {
      return to_kernel(load(address, overrides));
    } catch (const nb::python_error& error) {
      reject("{}", nb::str(error.value()).c_str());
    }
  };
  const int status = cli::run(
      words, {.launcher = launcher, .load_kernel = load_kernel, .imported_files = imported_files});
  std::fflush(stdout);
  return status;
}

}  // namespace
}  // namespace assay::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature.
NB_MODULE(_native, module) {
  using namespace assay::python;
  const nanobind::exception<assay::InputError> input_error(module, "InputError", PyExc_ValueError);
  module.def("reference", reference);
  module.def("resolve", resolve, nanobind::arg("declaration"),
             nanobind::arg("native_address") = "");
  module.def("operations", operation_names);
  module.def("objection_to_outputs", objection_to_outputs);
  module.def("check", check_one);
  module.def("save_capture", save_capture);
  module.def("require_writable", require_safe_output);
  module.def("is_native_address", assay::is_native_address);
  module.def("run_command", run_command);
  define_archive_reader();
  define_arrays(module);
  define_operation(module);
  define_files(module);
  define_head_choice(module);
  define_launch(module);
  define_ncp_checks(module);
  define_ncp_model(module);
  define_ncp_table(module);
  define_packed_format(module);
  define_reference_operation(module);
  define_scheme(module);
  define_theory(module);
}
