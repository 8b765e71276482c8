#include "assay/cli/arguments.h"
#include "assay/cli/commands.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/drift/head_choice.h"
#include "assay/drift/report.h"
#include "assay/drift/study.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/aliases.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/input_file.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

namespace drift = pace::drift;
using Path = std::filesystem::path;

struct CaptureArguments {
  void declare(const Parser& command) {
    command.required("CAPTURE", file, "From assay.capture, or one layer's inputs of delta.prefill");
    command.count("--layers", layers, "If the model ran more than once. 0: each call is a layer");
    command.list("--option", options, "NAME=VALUE", "For every call, such as l2norm=true");
  }

  drift::Capture open(const std::string& path) const {
    const Settings overrides = parse_assignments(options, "--option");
    const auto layer_count = static_cast<int64_t>(layers);
    const Operation& operation = find_operation("delta.prefill", operations());
    if (!is_archive(path)) {
      if (auto capture = drift::Capture::open(path, layer_count, overrides)) {
        try {
          require_no_options(operation, {}, read_metadata(path));
          return *capture;
        } catch (const InputError& error) {
          reject("{}: {}", path, error.what());
        }
      }
    }
    Calls calls;
    for (const Case& test_case : read_unrounded_cases(path, operation))
      calls.insert(calls.end(), test_case.calls.begin(), test_case.calls.end());
    const auto load = [=](int64_t call) {
      return delta::PrefillProblem(calls[call].inputs, calls[call].options.with(overrides));
    };
    return {path, std::ssize(calls), load, layer_count};
  }

  std::string file;
  uint64_t layers = 0;
  std::vector<std::string> options;
};

struct DriftArguments {
  CaptureArguments capture;
  std::vector<std::string> schemes;
  std::string heads;
  std::string calibration;
  bool ignore_gates = false;
  uint64_t prompt = 0;
  double weights = 0;
  uint64_t concurrency = 64;
  std::string json;
  std::string plots = "drift-plots";
};

struct CalibrateArguments {
  CaptureArguments capture;
  std::string scheme = "pace-4-8";
  std::string model;
  std::string output = "heads.json";
};

// The line goes away with the function.
drift::Progress progress_line() {
  return std::bind_front(&ProgressLine::show, std::make_shared<ProgressLine>());
}

Status run_drift(const DriftArguments& arguments) {
  drift::StudyPlan plan{.prompt = static_cast<int64_t>(arguments.prompt),
                        .heads = arguments.heads,
                        .ignore_gates = arguments.ignore_gates,
                        .weight_bytes = arguments.weights * 1e9,
                        .concurrency = static_cast<int64_t>(arguments.concurrency)};
  for (const std::string& text : arguments.schemes)
    plan.schemes.push_back(pace::Scheme::parse(text));
  const auto plots = arguments.plots.empty() ? std::vector<DriftPlot>{} : drift_plots();
  const drift::Capture capture = arguments.capture.open(arguments.capture.file);
  if (!arguments.calibration.empty())
    plan.calibration = arguments.capture.open(arguments.calibration);
  Paths outputs{arguments.json};
  for (const DriftPlot& plot : plots) outputs.push_back(Path(arguments.plots) / plot.file_name);
  require_safe_outputs(outputs, {arguments.capture.file, arguments.heads, arguments.calibration});

  const DriftStudy study = drift::study_drift(capture, plan, progress_line());
  print_out(to_text(study));
  if (!arguments.json.empty()) write_text(arguments.json, drift_to_json(study));
  for (const DriftPlot& plot : plots)
    write_text(Path(arguments.plots) / plot.file_name, plot.draw(study));
  if (!plots.empty()) print_out(fmt::format("\nplots: {}\n", arguments.plots));
  return Status::passed;
}

Status run_calibrate(const CalibrateArguments& arguments) {
  const pace::Scheme scheme = pace::Scheme::parse(arguments.scheme);
  const drift::Capture capture = arguments.capture.open(arguments.capture.file);
  if (arguments.output.empty()) reject("the name of the file to write is empty");
  require_safe_outputs({arguments.output}, {arguments.capture.file});
  HeadChoice choice = drift::calibrate(capture, scheme, progress_line());
  choice.model_name = arguments.model;
  write_text(arguments.output, drift::head_choice_to_json(choice));
  print_out(fmt::format("{}\nhead choice: {}\n", to_text(choice), arguments.output));
  return Status::passed;
}

void add_drift(const Parser& program) {
  const auto arguments = std::make_shared<DriftArguments>();
  const Parser command =
      program.command("drift", "Compare ways to round the state, on a model's activations",
                      [=](const Host&) { return run_drift(*arguments); });
  arguments->capture.declare(command);
  command.list("--scheme", arguments->schemes, "NAME[:PART=VALUE,...]",
               "Such as pace-4 or int4:axis=value,period=32. Default: all the paper's");
  command.text("--heads", arguments->heads, "The wide heads, from assay calibrate");
  command.text("--calibration", arguments->calibration,
               "Another capture, on which to rank DAMP's rows and any heads that are not given");
  command.flag("--ignore-gates", arguments->ignore_gates,
               "Accept those two although their gates look like another model's");
  command.count("--prompt", arguments->prompt, "Tokens of each sequence to prefill, not decode");
  command.number("--weights", arguments->weights, "In GB. Shows the states' share of memory");
  command.count("--concurrency", arguments->concurrency, "Sequences, for that share");
  command.text("--json", arguments->json, "Write the results to this file too");
  command.text("--plots", arguments->plots, "The folder for the plots, or '' for none");
  command.examples(
      "  assay drift real.safetensors --heads heads.json\n"
      "  assay drift real.safetensors --scheme pace-4 --scheme pace-4:period=16 --weights 9.3");
}

void add_calibrate(const Parser& program) {
  const auto arguments = std::make_shared<CalibrateArguments>();
  const Parser command =
      program.command("calibrate", "Choose the heads that pace-4-8 keeps in 8 bits",
                      [=](const Host&) { return run_calibrate(*arguments); });
  arguments->capture.declare(command);
  command.text("--scheme", arguments->scheme, "Such as pace-4-8:ranking=authors");
  command.text("--model", arguments->model, "A name to record, which a server can ask for");
  command.text("-o,--output", arguments->output, "The file to write");
  command.examples("  assay calibrate windows.safetensors -o heads.json --model my-model");
}

}  // namespace

void add_drift_commands(const Parser& program) {
  add_drift(program);
  add_calibrate(program);
}

}  // namespace assay::cli
