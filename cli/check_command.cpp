#include "assay/cli/commands.h"
#include "assay/cli/run_arguments.h"
#include "assay/core/files.h"
#include "assay/core/interruption.h"
#include "assay/core/process.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/input_file.h"
#include "assay/properties/engine/tally.h"
#include "assay/properties/worker/serve.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

struct CheckArguments {
  RunArguments run;
  std::vector<std::string> inputs;
  std::vector<std::string> families;
  std::vector<std::string> known;
  uint64_t seed = 0;
  std::string time;
  std::string failures = "failures";
  bool huge = false;
  bool replay = false;  // The inputs are shrunk already, and are not saved again.
  std::string warm_up;
};

CheckOptions options_of(const CheckArguments& arguments, const Host& host) {
  CheckOptions options{.seed = arguments.seed,
                       .families = arguments.families,
                       .huge = arguments.huge,
                       .shrink = !arguments.replay,
                       .failure_folder = arguments.replay ? "" : arguments.failures,
                       .launcher = host.launcher,
                       .seconds_to_compile = arguments.run.isolation.limits().first_call,
                       .heat_maps = !arguments.run.output.files.html.empty()};
  for (const std::string& word : arguments.known)
    options.known.insert(split_assignment(word, "--known"));
  if (!arguments.time.empty()) options.seconds = parse_seconds(arguments.time);
  return options;
}

std::vector<Case> read_inputs(const CheckArguments& arguments, const Operation& operation) {
  std::vector<Case> cases;
  for (const std::string& path : arguments.inputs) {
    for (const Case& test_case : read_cases(path, &operation, operations()))
      cases.push_back(test_case);
  }
  return cases;
}

// A plain file names no operation. The built-in kernels then take it for the first one's inputs.
std::string op_of_inputs(const CheckArguments& arguments) {
  const auto metadata = read_input_metadata(arguments.inputs.front());
  if (metadata.contains("op")) return metadata.at("op");
  return arguments.run.target.address.empty() ? operations().front()->name : "";
}

Report not_judged(const Target& target, uint64_t seed) {
  Tally tally(target, seed);
  if (!interrupted()) tally.note("the time was up before this kernel's turn");
  return tally.finish(0);
}

// Kernels differ too much for equal shares to get each through its families. So each has one round
// first, and those that pass it share what time is left.
void share_time(
    const std::vector<Target>& targets, double seconds, uint64_t seed,
    const std::function<Report(const Target&, double seconds, bool one_round)>& check_for,
    const std::function<void(const Report&)>& deliver) {
  const Stopwatch watch;
  const auto time_left = [&] { return interrupted() ? 0 : seconds - watch.seconds(); };
  std::vector<Report> reports;
  for (const Target& target : targets) {
    const double left = time_left();
    reports.push_back(left > 0 ? check_for(target, left, true) : not_judged(target, seed));
  }
  const auto has_passed = [](const Report& report) { return report.status() == Status::passed; };
  int64_t waiting = std::ranges::count_if(reports, has_passed);
  for (size_t i = 0; i < targets.size(); ++i) {
    const double share = has_passed(reports[i]) ? time_left() / static_cast<double>(waiting--) : 0;
    // A longer check starts with the same round, and may not get through it on a busy machine.
    if (share > reports[i].seconds) {
      Report longer = check_for(targets[i], share, false);
      if (longer.status() != Status::nothing_judged || interrupted())
        reports[i] = std::move(longer);
    }
    deliver(reports[i]);
  }
}

Status run_check(CheckArguments arguments, const Host& host) {
  CheckOptions options = options_of(arguments, host);
  if (!arguments.warm_up.empty()) {
    end_with_parent();
    warm_up_for_check(arguments.run.target.load(host).front(), options,
                      std::stoul(arguments.warm_up));
    return Status::passed;
  }
  // Loading a Python target can take many seconds, so the quick checks come first.
  for (const std::string& path : arguments.inputs) open_file(path);
  if (!arguments.inputs.empty()) arguments.run.target.op_of_inputs = op_of_inputs(arguments);
  arguments.run.inputs = {arguments.inputs.begin(), arguments.inputs.end()};
  arguments.run.folders = {options.failure_folder};
  const auto judge_with = [&](const CheckOptions& chosen) -> RunArguments::Judge {
    return [&, own = chosen](const Target& target, Runner& runner) mutable {
      own.inputs = read_inputs(arguments, target.operation());
      ProgressLine progress;
      own.progress = std::bind_front(&ProgressLine::show, &progress);
      own.on_failure = [&](const Failure& failure) {
        progress.erase();
        arguments.run.output.print(target, failure);
      };
      return check(target, runner, own);
    };
  };
  if (!options.seconds) return arguments.run.judge_each(host, judge_with(options));
  return arguments.run.judge_all(
      host, [&](const auto& targets, const auto& judge_one, const auto& deliver) {
        const auto check_for = [&](const Target& target, double seconds, bool one_round) {
          CheckOptions limited = options;
          limited.seconds = seconds;
          limited.one_round = one_round;
          return judge_one(target, judge_with(limited));
        };
        if (targets.size() == 1)
          return deliver(check_for(targets.front(), *options.seconds, false));
        share_time(targets, *options.seconds, options.seed, check_for, deliver);
      });
}

void add_check(const Parser& program) {
  const auto arguments = std::make_shared<CheckArguments>();
  const Parser command = program.command(
      "check", "Judge a kernel", [=](const Host& host) { return run_check(*arguments, host); });
  arguments->run.declare(command);
  command.list("--inputs", arguments->inputs, "FILE", "Judge on these inputs, and generate none");
  command.list("--family", arguments->families, "NAME", "Only this family");
  command.list("--known", arguments->known, "NAME=REASON",
               "This family or property is known to fail. It is then a failure if it passes");
  command.count("--seed", arguments->seed, "Which cases are drawn");
  command.text("--time", arguments->time,
               "Draw cases for so long, for all kernels together: 30s, 10m");
  command.flag("--huge", arguments->huge, "Also the cases that take gigabytes");
  command.text("--failures", arguments->failures, "Where failing cases are saved");
  command.text("--warm-up", arguments->warm_up, "");
  command.examples(R"(  assay check libmine.so --html report.html
  assay check mykernels.py:prefill --like fla --time 5m --junit report.xml
  assay check mykernels.py:prefill --op delta.prefill --domain key_dim=64,128 --device cuda
  assay check libmine.so --known empty='hangs on a sequence of no tokens')");
}

void add_replay(const Parser& program) {
  const auto arguments = std::make_shared<CheckArguments>();
  arguments->replay = true;
  const Parser command =
      program.command("replay", "Judge a kernel on a saved case",
                      [=](const Host& host) { return run_check(*arguments, host); });
  command.required("CASE", arguments->inputs.emplace_back(), "A file that a failing check saved");
  arguments->run.declare(command);
  command.examples("  assay replay failures/tails-3f2a81c4.safetensors libmine.so --in-process");
}

// What a WorkerRunner starts.
void add_worker(const Parser& program) {
  const auto target = std::make_shared<TargetArguments>();
  target->declare(program.command("worker", "", [=](const Host& host) {
    serve([&] { return target->load(host).front(); });
    return Status::passed;
  }));
}

}  // namespace

void add_check_commands(const Parser& program) {
  add_check(program);
  add_replay(program);
  add_worker(program);
}

}  // namespace assay::cli
