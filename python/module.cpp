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
#include "assay/core/files.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/python/arrays.h"
#include "assay/python/kernel.h"
#include "assay/python/parts.h"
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
  const Contract& contract = find_contract(op, contracts());
  Call call = call_of(inputs, options);
  call.conventions = settings_of(conventions);
  return to_numpy(contract.reference({call}).front());
}

// What Python needs of a declaration, once presets and defaults are applied.
std::string resolve(const std::string& declaration) {
  const Declaration declared = parse_declaration({declaration}, contracts());
  Words outputs;
  Words in_outs;
  for (const TensorSpec& spec : declared.contract->outline().tensors) {
    if (spec.role == Role::output) outputs.push_back(spec.name);
    if (spec.role == Role::in_out) in_outs.push_back(spec.name);
  }
  return nlohmann::json{{"op", declared.contract->name()},
                        {"like", declared.like},
                        {"device", declared.device},
                        {"outputs", outputs},
                        {"in_outs", in_outs}}
      .dump();
}

// The report as JSON, and as text.
std::pair<std::string, std::string> check_one(nb::handle source, const std::string& declaration,
                                              const Words& flags, const std::string& settings,
                                              const Words& families,
                                              const std::vector<Path>& inputs,
                                              const Words& launcher) {
  const std::vector<Kernel> kernels = nb::isinstance<nb::str>(source)
                                          ? load_kernels(nb::cast<std::string>(source))
                                          : std::vector{to_kernel(source)};
  if (kernels.size() > 1)
    reject("the plugin has several kernels: name one, as in {}", kernels[0].address);
  Target target = make_target(kernels.front(), declaration);
  target.flags = flags;

  const Settings chosen = settings_of(settings);
  CheckOptions options{.seed = static_cast<uint64_t>(chosen.integer("seed")),
                       .families = families,
                       .huge = chosen.flag("huge"),
                       .failure_folder = chosen.text("failures"),
                       .launcher = launcher};
  if (chosen.has("seconds")) options.seconds = chosen.number("seconds");
  for (const Path& path : inputs) {
    for (const Case& input : read_cases(path, &target.contract(), contracts()))
      options.inputs.push_back(input);
  }
  ProgressLine progress;
  options.progress = [&](int64_t done, int64_t total, std::string_view activity) {
    throw_if_interrupted();
    progress.show(done, total, activity);
  };
  const Report report = check(target, options);
  const bool strict = chosen.flag("strict");
  return {reports_to_json({report}, strict), to_text(report, {.strict = strict})};
}

void save_capture(const Path& path, const std::string& op,
                  const std::vector<std::pair<nb::dict, std::string>>& recorded) {
  Calls calls;
  for (const auto& [inputs, options] : recorded) calls.push_back(call_of(inputs, options));
  write_capture(path, find_contract(op, contracts()), calls);
}

int run_command(const Words& words, const Words& launcher, const nb::callable& load) {
  const auto load_kernel = [&](const std::string& address, const std::string& overrides) {
    try {
      return to_kernel(load(address, overrides));
    } catch (const nb::python_error& error) {
      reject("{}", nb::str(error.value()).c_str());
    }
  };
  const int status = cli::run(words, {.launcher = launcher, .load_kernel = load_kernel});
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
  module.def("resolve", resolve);
  module.def("check", check_one);
  module.def("save_capture", save_capture);
  module.def("require_writable", assay::require_writable);
  module.def("is_native_address", assay::is_native_address);
  module.def("run_command", run_command);
  define_head_choice(module);
  define_launch(module);
  define_ncp_checks(module);
  define_ncp_model(module);
  define_theory(module);
}
