#include <fmt/ranges.h>

#include <algorithm>

#include "assay/bench/comparison.h"
#include "assay/cli/arguments.h"
#include "assay/cli/commands.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/median.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

using bench::Entrant;
using bench::Timing;

struct GateArguments {
  void declare(const Parser& command) {
    command.number("--threshold", percent, "The slowdown that fails, in percent");
    command.text("--markdown", markdown, "Write the comparison to this file too");
  }

  Status judge(const bench::TimingFile& before, const bench::TimingFile& after) const {
    const bench::GateOptions options{.threshold = percent / 100, .by_floor = by_floor};
    const auto comparisons = bench::compare(before, after, options);
    print_out(to_text(comparisons, options));
    if (!markdown.empty()) write_text(markdown, to_markdown(comparisons, options));
    return status_of(comparisons);
  }

  double percent = 3;
  bool by_floor = false;
  std::string markdown;
};

struct BenchArguments {
  TargetArguments target;
  GateArguments gate;
  std::string against;
  std::vector<std::string> peers;
  std::vector<std::string> workloads;
  uint64_t repetitions = 30;
  std::string json;
  std::string commit;
};

// The target comes first, and then the other build if there is one.
std::vector<Entrant> entrants_of(const BenchArguments& arguments, const Host& host) {
  std::vector<Entrant> entrants;
  const Paths outputs{arguments.json, arguments.gate.markdown};
  const auto add = [&](const TargetArguments& source, const std::string& label) {
    require_safe_outputs(outputs, source.files());
    const Target target = source.load(host).front();
    require_safe_outputs(outputs, host.imported_files());
    std::string name = label.empty() ? target.name() : label;
    if (std::ranges::count(entrants, name, &Entrant::label) > 0)
      reject("{} is to be timed twice", name);
    if (!entrants.empty() && (target.declaration.device != entrants[0].target.declaration.device ||
                              &target.operation() != &entrants[0].target.operation())) {
      reject("{} has another device or operation than {}", name, entrants[0].label);
    }
    entrants.push_back({std::move(name), target});
  };
  add(arguments.target, "");
  if (!arguments.against.empty()) {
    TargetArguments other = arguments.target;
    other.address = arguments.against;
    add(other, "before");
  }
  // With a reference, its flags describe every function that is timed.
  TargetArguments alike = arguments.target;
  alike.address = alike.reference_address();
  const bool has_reference = !alike.address.empty();
  if (has_reference) add(alike, "reference");
  for (const std::string& peer : arguments.peers) {
    if (has_reference) {
      alike.address = peer;
      add(alike, "");
      continue;
    }
    const size_t split = peer.rfind('@');
    TargetArguments source;
    source.address = peer.substr(0, split);
    source.op = entrants.front().target.operation().name;
    if (split != std::string::npos) source.like = peer.substr(split + 1);
    add(source, source.like);
  }
  return entrants;
}

std::vector<Workload> workloads_of(const Operation& operation,
                                   const std::vector<std::string>& names) {
  const std::vector<Workload>& all = operation.workloads;
  std::vector<Workload> chosen;
  if (names.empty()) std::ranges::copy_if(all, std::back_inserter(chosen), &Workload::by_default);
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &Workload::name);
    if (found == all.end())
      reject("{} has no workload '{}': `assay list {}` shows them", operation.name, name,
             operation.name);
    if (std::ranges::count(chosen, name, &Workload::name) == 0) chosen.push_back(*found);
  }
  return chosen;
}

std::string line_of(const Timing& timing) {
  const std::string start = fmt::format("{:<12} {:<26}", timing.workload, timing.label);
  if (timing.seconds.empty()) {
    return fmt::format("{} {}: {}", start, timing.status == Status::failed ? "FAIL" : "no time",
                       timing.remark);
  }
  const double seconds = median_of(timing.seconds);
  const std::string floor =
      timing.floor_seconds > 0
          ? fmt::format("  {:5.2f} x the floor of {:.0f} us", seconds / timing.floor_seconds,
                        timing.floor_seconds * 1e6)
          : "";
  return fmt::format("{} {:9.1f} us{}{}{}{}{}", start, seconds * 1e6, floor,
                     timing.judged_at.empty() ? "" : "; judged at ", timing.judged_at,
                     timing.remark.empty() ? "" : "; ", timing.remark);
}

bench::TimingFile file_of(const std::vector<Timing>& timings, const std::string& label) {
  bench::TimingFile file;
  for (const Timing& timing : timings) {
    if (timing.label == label && !timing.seconds.empty())
      file.benchmarks[timing.workload] = {timing.seconds};
  }
  return file;
}

Status run_bench(const BenchArguments& arguments, const Host& host) {
  if (arguments.repetitions < 1 || arguments.repetitions > 100000)
    reject("--repetitions must be from 1 to 100000");
  const std::vector<Entrant> entrants = entrants_of(arguments, host);
  const Target& target = entrants.front().target;
  const std::vector<Workload> workloads = workloads_of(target.operation(), arguments.workloads);
  bench::Meter meter(target.device);
  const bench::Ceilings ceilings = meter.measure_ceilings();
  const std::map<std::string, std::string> context{
      {"card", target.device.model()},
      {"driver", meter.driver()},
      {"commit", arguments.commit.empty() ? bench::current_commit() : arguments.commit},
      {"copy_tb_per_s", fmt::format("{:.2f}", ceilings.bytes_per_second / 1e12)},
      {"matrix_tflop_per_s", fmt::format("{:.0f}", ceilings.flops_per_second / 1e12)}};
  for (const auto& [key, value] : context) print_out(fmt::format("{}: {}\n", key, value));

  std::vector<Timing> timings;
  for (const Workload& workload : workloads) {
    for (const Timing& timing : time_workload(
             entrants, workload, static_cast<int64_t>(arguments.repetitions), meter, ceilings)) {
      print_out(fmt::format("{}\n", line_of(timings.emplace_back(timing))));
    }
    // A peer can compile for minutes on the next workload, and the run may be stopped meanwhile.
    if (!arguments.json.empty() && !file_of(timings, entrants.front().label).benchmarks.empty())
      write_text(arguments.json, to_benchmark_json(timings, context));
  }
  const bench::TimingFile ours = file_of(timings, entrants.front().label);
  const auto is_our_failure = [&](const Timing& t) {
    return t.label == entrants.front().label && t.status == Status::failed;
  };
  if (std::ranges::any_of(timings, is_our_failure)) return Status::failed;
  if (!arguments.against.empty()) return arguments.gate.judge(file_of(timings, "before"), ours);
  return ours.benchmarks.empty() ? Status::nothing_judged : Status::passed;
}

void add_bench(const Parser& program) {
  const auto arguments = std::make_shared<BenchArguments>();
  const Parser command =
      program.command("bench", "Judge a kernel on large workloads, then time it",
                      [=](const Host& host) { return run_bench(*arguments, host); });
  arguments->target.declare(command);
  command.list("--workload", arguments->workloads, "NAME", "Only this workload");
  command.list("--peer", arguments->peers, "TARGET[@PRESET]",
               "Time this kernel too, on the same inputs");
  command.text("--against", arguments->against,
               "An earlier build: fail if TARGET is slower than it");
  command.count("--repetitions", arguments->repetitions, "Samples of each time");
  command.text("--json", arguments->json, "Write Google Benchmark's JSON to this file");
  command.text("--commit", arguments->commit,
               "What to record. Default: the working folder's commit");
  arguments->gate.declare(command);
  command.examples(R"(  assay bench libmine.so --peer delta-prefill --workload P1 --json mine.json
  assay bench new/libmine.so --against old/libmine.so --markdown gate.md)");
}

void add_compare(const Parser& program) {
  struct Arguments {
    std::string before;
    std::string after;
    GateArguments gate;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Parser command =
      program.command("compare", "Fail if a benchmark has become slower", [=](const Host&) {
        require_safe_outputs({arguments->gate.markdown}, {arguments->before, arguments->after});
        return arguments->gate.judge(bench::read_timings(arguments->before),
                                     bench::read_timings(arguments->after));
      });
  command.required("OLD", arguments->before, "Google Benchmark's JSON, with repetitions");
  command.required("NEW", arguments->after, "The same");
  command.flag("--by-floor", arguments->gate.by_floor,
               "Compare multiples of the floor, across cards");
  arguments->gate.declare(command);
  command.examples("  assay compare old.json new.json --markdown gate.md");
}

}  // namespace

void add_bench_commands(const Parser& program) {
  add_bench(program);
  add_compare(program);
}

}  // namespace assay::cli
