#include "assay/bench/timing_file.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>

#include "assay/core/error.h"
#include "assay/core/files.h"

namespace assay::bench {
namespace {

using Json = nlohmann::json;

// Google Benchmark writes NaN and Infinity, which are no JSON, as for the spread of a counter of 0.
std::string with_nulls(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    size_t not_finite = 0;
    for (const std::string_view word : {"NaN", "-NaN", "Infinity", "-Infinity"}) {
      if (!in_string && text.starts_with(word)) not_finite = word.size();
    }
    const size_t plain = text.front() == '\\' && text.size() > 1 ? 2 : 1;
    if (text.front() == '"') in_string = !in_string;
    result += not_finite > 0 ? "null" : text.substr(0, plain);
    text.remove_prefix(std::max(not_finite, plain));
  }
  return result;
}

std::string full_name_of(const Json& run) {
  return run.value("run_name", run.at("name").get<std::string>());
}

// Without the number of repetitions, which may differ between two runs of one benchmark. Any other
// part may be what tells two benchmarks apart, except the ending that `assay bench` gives them all.
std::string name_of(const Json& run, bool is_ours) {
  std::string name = full_name_of(run);
  if (is_ours) return name.substr(0, name.rfind("/iterations:1/"));
  const std::string repeats = fmt::format("/repeats:{}/", run.value("repetitions", Json()).dump());
  const size_t start = (name + "/").rfind(repeats);
  return start == std::string::npos ? name : name.erase(start, repeats.size() - 1);
}

TimingFile timings_in(const Json& json) {
  const std::map<std::string, double> units{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}};
  const Json context = json.value("context", Json::object());
  if (context.value("assay_version", "1") != "1") reject("a later assay wrote it");
  TimingFile file{.card = context.value("card", "")};
  std::map<std::string, std::string> full_names;
  for (const Json& run : json.at("benchmarks")) {
    if (run.value("run_type", "iteration") != "iteration" || run.value("error_occurred", false) ||
        run.value("skipped", false))
      continue;
    const std::string name = name_of(run, context.contains("assay_version"));
    const std::string& first = full_names.try_emplace(name, full_name_of(run)).first->second;
    if (first != full_name_of(run)) {
      reject("{} and {} differ only in their repetitions: rename one", first, full_name_of(run));
    }
    const std::string unit = run.value("time_unit", "ns");
    const double time = run.at("real_time");
    if (!units.contains(unit) || !(time > 0)) reject("{} took {} {}", name, time, unit);
    Samples& samples = file.benchmarks[name];
    samples.seconds.push_back(time * units.at(unit));
    samples.floor_seconds = run.value("floor_us", 0.0) * 1e-6;
  }
  if (file.benchmarks.empty())
    reject(
        "it holds no single runs: use --benchmark_repetitions, and report more than the "
        "aggregates");
  return file;
}

}  // namespace

TimingFile read_timings(const std::filesystem::path& path) {
  const Json json = parse_json_object(with_nulls(read_text(path)), path.string());
  try {
    return timings_in(json);
  } catch (const Json::exception& error) {
    reject("{} is not Google Benchmark's JSON: {}", path.string(), error.what());
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

std::string current_commit() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  std::FILE* git = popen("git describe --always --dirty --exclude='*' 2>/dev/null", "r");
  if (git == nullptr) return "unknown";
  std::array<char, 128> line{};
  const bool has_line = std::fgets(line.data(), line.size(), git) != nullptr;
  pclose(git);
  return has_line ? std::string(line.data(), std::strcspn(line.data(), "\n")) : "unknown";
}

std::string to_benchmark_json(const std::vector<Timing>& timings,
                              const std::map<std::string, std::string>& context) {
  // Google Benchmark keeps one context for the process, and complains of a key given again.
  static std::once_flag has_context;
  std::call_once(has_context, [&] {
    benchmark::AddCustomContext("assay_version", "1");
    for (const auto& [key, value] : context) benchmark::AddCustomContext(key, value);
  });
  // The samples were taken in turns, which Google Benchmark cannot do, so here it only replays
  // them.
  for (const Timing& timing : timings) {
    if (timing.seconds.empty()) continue;
    const auto replay = [&timing, next = size_t{0}](benchmark::State& state) mutable {
      while (state.KeepRunning()) state.SetIterationTime(timing.seconds.at(next++));
      if (!timing.judged_at.empty()) state.SetLabel("judged at " + timing.judged_at);
      state.counters["floor_us"] = timing.floor_seconds * 1e6;
      state.counters["budgets"] = timing.budgets;
      state.counters["workspace_bytes"] = static_cast<double>(timing.workspace_bytes);
    };
    benchmark::RegisterBenchmark((timing.label + "/" + timing.workload).c_str(), replay)
        ->Iterations(1)
        ->Repetitions(static_cast<int>(timing.seconds.size()))
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  std::ostringstream text;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&text);
  benchmark::BenchmarkReporter::Context::executable_name = "assay";
  benchmark::RunSpecifiedBenchmarks(&reporter, ".");
  benchmark::ClearRegisteredBenchmarks();
  return with_nulls(text.str());
}

}  // namespace assay::bench
