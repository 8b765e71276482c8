#include "assay/bench/timing_run.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "assay/core/testing.h"
#include "assay/fuzz/ncp/suites.h"
#include "assay/properties/catalogue.h"

namespace assay::bench {
namespace {

using testing::HasSubstr;

std::span<char> bytes_of(const assay_call& call, const char* name) {
  const assay_tensor& tensor = *assay_find_tensor(&call, name);
  return {static_cast<char*>(tensor.data),
          static_cast<size_t>(tensor.shape[0] * tensor.strides[0]) *
              size_of(static_cast<DType>(tensor.dtype))};
}

// Stands in for a kernel, which `compute` runs. Calls are counted from 1.
using Body =
    std::function<void(const assay_call&, int count, const std::function<void()>& compute)>;

Timing timed(const Kernel& kernel, const Settings& sizes, const Body& body) {
  struct Context {
    assay_kernel honest;
    const Body& body;
    int count = 0;
  };
  Target target = make_target(kernel, "{}");
  Context context{target.kernel.functions, body};
  target.kernel.functions.context = &context;
  target.kernel.functions.run = [](void* pointer, const assay_call* call) {
    Context& held = *static_cast<Context*>(pointer);
    held.body(*call, ++held.count, [&] { held.honest.run(held.honest.context, call); });
    return ASSAY_OK;
  };
  Workload workload = target.operation().workloads.front();
  workload.knobs = workload.knobs.with(sizes);
  Meter meter(target.device);
  return time_workload({{"kernel", target}}, workload, 5, meter, {}).front();
}

Timing timed_prefill(const Body& body) {
  return timed(load_kernels("delta-prefill-cpu-chunked").front(),
               {{"lengths", Integers{64}}, {"key_heads", int64_t{1}}}, body);
}

void write_zeros(const assay_call& call) {
  for (const char* name : {"o", "final_state"}) std::ranges::fill(bytes_of(call, name), 0);
}

void expect_failure(const Timing& timing, const char* remark) {
  EXPECT_EQ(timing.status, Status::failed);
  EXPECT_THAT(timing.remark, HasSubstr(remark));
  EXPECT_TRUE(timing.seconds.empty());
}

TEST(TimingRun, EveryCallGetsNewValuesAtTheSameAddress) {
  std::set<const char*> addresses;
  std::multiset<std::string> values;
  const Timing timing = timed_prefill([&](const assay_call& call, int, const auto& compute) {
    const std::span<char> q = bytes_of(call, "q");
    addresses.insert(q.data());
    EXPECT_EQ(values.count(*values.emplace(q.begin(), q.end())), 1U);
    compute();
  });
  EXPECT_EQ(timing.seconds.size(), 5U) << timing.remark;
  EXPECT_EQ(addresses.size(), 1U);
}

TEST(TimingRun, ACallThatSkipsItsWorkFails) {
  for (const auto& skips : std::vector<std::function<bool(int)>>{
           [](int count) { return count >= 3; }, [](int count) { return count == 5; }}) {
    expect_failure(timed_prefill([&](const assay_call& call, int count, const auto& compute) {
                     skips(count) ? write_zeros(call) : compute();
                   }),
                   "in the fastest timed call");
  }
}

TEST(TimingRun, AnEarlierOutputIsNotLeftInPlace) {
  expect_failure(timed_prefill([](const assay_call& call, int, const auto& compute) {
                   if (assay_find_option(&call, "timing", 0) == 0) compute();
                 }),
                 "timed call");
}

TEST(TimingRun, AKernelThatGoesWrongWithoutGainFails) {
  expect_failure(timed_prefill([](const assay_call& call, int count, const auto& compute) {
                   compute();
                   if (count < 8) return;
                   compute();
                   write_zeros(call);
                 }),
                 "in the last timed call");
}

TEST(TimingRun, ACacheByAddressFailsWhereOnlyFewerRowsAreJudged) {
  const auto cached_from = [](int64_t fewest_rows) {
    std::map<const char*, std::string> cache;
    const std::vector<fuzz::Suite> suites = fuzz::ncp_suites();
    const auto norm = std::ranges::find(suites, "ncp.rms_norm",
                                        [](const fuzz::Suite& of) { return of.operation->name; });
    return timed(norm->sound(PrecisionClass::fp32), {{"tokens", int64_t{256}}},
                 [&](const assay_call& call, int, const auto& compute) {
                   const std::span<char> out = bytes_of(call, "out");
                   std::string& kept = cache[out.data()];
                   if (kept.empty() || assay_find_tensor(&call, "x")->shape[0] < fewest_rows) {
                     compute();
                     kept.assign(out.begin(), out.end());
                   }
                   std::ranges::copy(kept, out.begin());
                 });
  };
  expect_failure(cached_from(1), "after the timed calls");
  // It "stays the same", or is already wrong in the repeated case if that gets a used address.
  expect_failure(cached_from(256), "at full size, out");
}

TEST(TimingRun, AKernelThatIsWrongOnlyOnManyRowsGetsNoTime) {
  const std::vector<fuzz::Suite> suites = fuzz::ncp_suites();
  const auto norm = std::ranges::find(suites, "ncp.rms_norm",
                                      [](const fuzz::Suite& of) { return of.operation->name; });
  const auto without_row = [&](int64_t row) {
    return timed(norm->sound(PrecisionClass::fp32), {{"tokens", int64_t{256}}},
                 [&](const assay_call& call, int, const auto& compute) {
                   compute();
                   const int64_t rows = assay_find_tensor(&call, "x")->shape[0];
                   const std::span<char> out = bytes_of(call, "out");
                   if (row < rows)
                     std::ranges::fill(out.subspan(out.size() / rows * row, out.size() / rows), 0);
                 });
  };
  expect_failure(without_row(150), "at full size, out is 100% off");
  EXPECT_THAT(without_row(256).judged_at, HasSubstr("repeated to the full size"));
}

}  // namespace
}  // namespace assay::bench
