// Times our delta.prefill kernel. docs/performance.md has the method.
#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <array>
#include <map>
#include <memory>

#include "assay/properties/catalogue.h"
#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/runner.h"

namespace assay {
namespace {

struct Workload {
  const char* name;
  int64_t sequences, tokens, key_heads, group, updates;
  bool l2norm;
};

constexpr std::array<Workload, 4> kWorkloads{{{"P1", 8, 4096, 16, 2, 1, false},
                                              {"P2", 8, 4096, 16, 1, 2, false},
                                              {"P3", 8, 4096, 16, 1, 3, false},
                                              {"P1-l2norm", 8, 4096, 16, 2, 1, true}}};

void require(cudaError_t error) {
  if (error != cudaSuccess) throw DeviceError(cudaGetErrorString(error));
}

Calls calls_of(const Target& target, const Workload& workload) {
  const Contract& contract = target.contract();
  Recipe recipe = RecipeSource(target.declaration, {})
                      .draw(*contract.family("ordinary"), 0)
                      .recipe.value_or(Recipe{});
  recipe.knobs = recipe.knobs.with({{"dtype", std::string("bf16")},
                                    {"beta_type", std::string("input")},
                                    {"key_dim", int64_t{128}},
                                    {"value_dim", int64_t{128}},
                                    {"key_heads", workload.key_heads},
                                    {"group", workload.group},
                                    {"updates", workload.updates},
                                    {"lengths", Integers{workload.tokens}},
                                    {"repeats", workload.sequences},
                                    {"packed", true},
                                    {"gate", true},
                                    {"initial_state", false},
                                    {"l2norm", workload.l2norm}});
  return contract.generate(recipe);
}

// Stands in for a kernel, and times it on the buffers that the runner has made.
struct Timer {
  static assay_status run(void* context, const assay_call* call) {
    return static_cast<Timer*>(context)->time(*call);
  }

  assay_status time(const assay_call& call) {
    constexpr size_t kMoreThanL2 = size_t{256} << 20;
    constexpr int kWarmUps = 3;
    const DeviceMemory flush = target.device.allocate(kMoreThanL2);
    auto* const stream = static_cast<cudaStream_t>(call.stream);
    cudaEvent_t start = nullptr;
    cudaEvent_t stop = nullptr;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&stop));
    const assay_kernel& kernel = target.kernel.functions;
    for (int i = -kWarmUps; i < kSamples; ++i) {
      require(cudaMemsetAsync(flush.get(), 0, kMoreThanL2, stream));
      require(cudaEventRecord(start, stream));
      const assay_status status = kernel.run(kernel.context, &call);
      if (status != ASSAY_OK) return status;
      require(cudaEventRecord(stop, stream));
      require(cudaEventSynchronize(stop));
      float milliseconds = 0;
      require(cudaEventElapsedTime(&milliseconds, start, stop));
      if (i >= 0) seconds.push_back(milliseconds / 1e3);
    }
    require(cudaEventDestroy(start));
    require(cudaEventDestroy(stop));
    return ASSAY_OK;
  }

  static constexpr int kSamples = 30;
  const Target& target;
  std::vector<double> seconds{};
};

std::vector<double> sample(const Target& target, const Workload& workload) {
  Timer timer{target};
  Target timed = target;
  timed.kernel.functions.run = Timer::run;
  timed.kernel.functions.context = &timer;
  LocalRunner(timed).run({.calls = calls_of(target, workload)});
  return timer.seconds;
}

void run_benchmarks() {
  const Target target = make_target(load_kernels("delta-prefill").front());
  benchmark::AddCustomContext("gpu", target.device.model());
  for (const Workload& workload : kWorkloads) {
    const auto report = [&, seconds = std::vector<double>()](benchmark::State& state) mutable {
      if (seconds.empty()) seconds = sample(target, workload);
      while (state.KeepRunning()) state.SetIterationTime(seconds.back());
      seconds.pop_back();
    };
    benchmark::RegisterBenchmark(fmt::format("assay/{}", workload.name).c_str(), report)
        ->Iterations(1)
        ->Repetitions(Timer::kSamples)
        ->DisplayAggregatesOnly()
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace assay

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    assay::run_benchmarks();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputs("\n", stderr);
    return 1;
  }
  return 0;
}
