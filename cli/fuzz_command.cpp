#include "assay/cli/commands.h"
#include "assay/cli/run_arguments.h"
#include "assay/core/error.h"
#include "assay/core/interruption.h"
#include "assay/core/stopwatch.h"
#include "assay/fuzz/campaign/campaign.h"
#include "assay/fuzz/campaign/corpus.h"
#include "assay/fuzz/campaign/merge.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

struct FuzzArguments {
  RunArguments run;
  std::vector<std::string> families;
  uint64_t seed = 0;
  std::string time;
  std::string count;
  std::string shard = "1/1";
  std::string corpus = "corpus";
  std::string failures = "failures";
  bool huge = false;
  bool no_climb = false;
};

int64_t parse_count(const std::string& text) {
  const Value value = parse_value(text);
  const auto* count = std::get_if<int64_t>(&value);
  if (count == nullptr || *count < 0 || text.size() > 18) {
    reject("--count: '{}' is no whole number of up to 18 digits", text);
  }
  return *count;
}

Status run_fuzz(FuzzArguments arguments, const Host& host) {
  constexpr double kDefaultSeconds = 60;
  fuzz::CampaignOptions options{.seed = arguments.seed,
                                .shard = fuzz::Shard::parse(arguments.shard),
                                .families = arguments.families,
                                .huge = arguments.huge,
                                .climb = !arguments.no_climb,
                                .corpus_folder = arguments.corpus,
                                .failure_folder = arguments.failures};
  if (!arguments.count.empty()) options.cases = parse_count(arguments.count);
  if (!arguments.time.empty()) options.seconds = parse_seconds(arguments.time);
  if (!options.cases && !options.seconds) options.seconds = kDefaultSeconds;
  arguments.run.inputs = fuzz::stored_cases(arguments.corpus);
  arguments.run.folders = {arguments.corpus, arguments.failures};
  const auto campaign = [&](const Target& target, Runner& runner) {
    ProgressLine progress;
    options.progress = std::bind_front(&ProgressLine::show, &progress);
    return fuzz::run_campaign(target, runner, options);
  };
  if (arguments.time.empty()) return arguments.run.judge_each(host, campaign);
  return arguments.run.judge_all(
      host, [&](const auto& targets, const auto& judge_one, const auto& deliver) {
        const double seconds = *options.seconds;
        const Stopwatch watch;
        for (size_t i = 0; i < targets.size(); ++i) {
          options.seconds = (seconds - watch.seconds()) / static_cast<double>(targets.size() - i);
          deliver(judge_one(targets[i], campaign));
          if (interrupted()) break;
        }
      });
}

void add_fuzz(const Parser& program) {
  const auto arguments = std::make_shared<FuzzArguments>();
  const Parser command =
      program.command("fuzz", "Search for a failure, for a time or a count of cases",
                      [=](const Host& host) { return run_fuzz(*arguments, host); });
  arguments->run.declare(command);
  command.text("--time", arguments->time,
               "For all kernels together: 30s, 10m, 2h. 1m each unless --count");
  command.text("--count", arguments->count, "So many cases, in all shards together");
  command.count("--seed", arguments->seed, "Which cases are drawn");
  command.text("--shard", arguments->shard, "This run's part of the campaign, from 1/N to N/N");
  command.list("--family", arguments->families, "NAME", "Only this family");
  command.flag("--huge", arguments->huge, "Also the cases that take gigabytes");
  command.flag("--no-climb", arguments->no_climb, "Let no case depend on the kernel's errors");
  command.text("--corpus", arguments->corpus, "Cases to replay first, and to keep. '' for none");
  command.text("--failures", arguments->failures, "Where failing cases are saved");
  command.examples("  assay fuzz libmine.so --time 10m --shard 3/8 --json shard-3.json");
}

struct MergeArguments {
  std::vector<std::string> paths;
  ReportArguments output;
};

Status run_merge(const MergeArguments& arguments) {
  if (arguments.paths.empty()) reject("merge needs the reports that `assay fuzz --json` wrote");
  const Paths paths(arguments.paths.begin(), arguments.paths.end());
  require_safe_outputs(arguments.output.files.paths(), paths);
  const std::vector<Report> reports = fuzz::merge_reports(paths);
  for (const Report& report : reports) arguments.output.print(report, reports.size() > 1);
  return arguments.output.finish(reports);
}

void add_merge(const Parser& program) {
  const auto arguments = std::make_shared<MergeArguments>();
  const Parser command = program.command("merge", "Make one report of a campaign's shards",
                                         [=](const Host&) { return run_merge(*arguments); });
  command.list("REPORT", arguments->paths, "FILE...", "What each shard's --json wrote");
  arguments->output.declare(command);
  command.examples("  assay merge shard-*.json --html campaign.html");
}

}  // namespace

void add_fuzz_commands(const Parser& program) {
  add_fuzz(program);
  add_merge(program);
}

}  // namespace assay::cli
