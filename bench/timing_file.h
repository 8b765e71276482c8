// Google Benchmark's JSON.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "assay/bench/timing_run.h"

namespace assay::bench {

struct Samples {
  std::vector<double> seconds{};
  double floor_seconds = 0;
};

struct TimingFile {
  std::string card{};  // Empty if the file does not say.
  std::map<std::string, Samples> benchmarks{};
};

// Any program's, from a run with repetitions. Throws InputError.
TimingFile read_timings(const std::filesystem::path& path);

// What git says of the working folder, or "unknown".
std::string current_commit();

// Each timing with samples becomes the benchmark "label/workload". A process keeps the context of
// its first call: Google Benchmark cannot forget one.
std::string to_benchmark_json(const std::vector<Timing>& timings,
                              const std::map<std::string, std::string>& context);

}  // namespace assay::bench
