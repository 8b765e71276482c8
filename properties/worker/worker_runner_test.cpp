#include "assay/properties/worker/worker_runner.h"

#include "assay/core/interruption.h"
#include "assay/core/plugin_library.h"
#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/draw.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

std::vector<std::string> launcher() { return {bundled_plugin("mishaps").parent_path() / "assay"}; }

Target mishap(const std::string& name) {
  return make_target(load_kernels(bundled_plugin("mishaps").string() + ":" + name).front(),
                     R"({"domain": {"key_dim": 16, "value_dim": 16}})");
}

Job job_of(const Target& target, int64_t tokens) {
  Recipe recipe =
      *RecipeSource(target.declaration, {}).draw(*target.operation().family("ordinary"), 0).recipe;
  recipe.knobs.set("lengths", Integers{tokens});
  return {.calls = target.operation().generate(recipe)};
}

TEST(Worker, GivesTheBitsOfThisProcessThoughTheKernelPrints) {
  const Target target = mishap("prints");
  WorkerRunner runner(target, launcher(), {});
  const Job job = job_of(target, 70);
  EXPECT_EQ(first_different_tensor(runner.run(job), LocalRunner(target).run(job)), std::nullopt);
  EXPECT_GT(runner.kernel_seconds(), 0);
}

TEST(Worker, NamesEachMishapAndGoesOn) {
  const std::map<std::string, std::string> causes{
      {"segfaults", "SIGSEGV"},           {"aborts", "SIGABRT"},
      {"forks-and-aborts", "SIGABRT"},    {"exits", "exit(0)"},
      {"throws", "threw: out of cheese"}, {"hangs", "did not finish within 2 s"}};
  for (const auto& [name, cause] : causes) {
    const Target target = mishap(name);
    WorkerRunner runner(target, launcher(), {.call = 2, .first_call = 2});
    const auto run_long = [&] { runner.run(job_of(target, 41)); };
    EXPECT_THAT(run_long, ThrowsMessage<KernelFault>(HasSubstr(cause))) << name;
    EXPECT_EQ(runner.run(job_of(target, 40)).size(), 1U) << name;
  }
}

TEST(Worker, ACrashIsShrunkAndTheOtherFamiliesStillRun) {
  const Target target = mishap("segfaults");
  WorkerRunner runner(target, launcher(), {});
  const Report report = check(target, runner, {.families = {"ordinary", "tails", "packed"}});
  ASSERT_EQ(report.failures.size(), 1U) << to_text(report);
  EXPECT_EQ(report.failures[0].check, "crash");
  EXPECT_THAT(report.failures[0].smallest_case, StartsWith("1 sequence of 41 tokens, 1 head"));
  for (const FamilyResult& family : report.families) EXPECT_EQ(family.failed, 1) << family.name;
}

TEST(Worker, AHangIsShrunk) {
  const Target target = mishap("hangs");
  // The limit on calls is short, but a worker on a busy machine still has time to start.
  WorkerRunner runner(target, launcher(), {.call = 0.3, .first_call = 2});
  const Report report = check(target, runner, {.families = {"tails"}});
  ASSERT_EQ(report.failures.size(), 1U) << to_text(report);
  EXPECT_EQ(report.failures[0].check, "hang");
  EXPECT_THAT(report.failures[0].smallest_case, StartsWith("1 sequence of 41 tokens, 1 head"));
}

TEST(Worker, CompilingOnAFirstCallIsNoHang) {
  const Target target = mishap("compiles");
  WorkerRunner runner(target, launcher(), {.call = 0.5, .first_call = 30});
  for (const int64_t tokens : {3, 3, 5}) EXPECT_NO_THROW(runner.run(job_of(target, tokens)));
  EXPECT_GE(runner.kernel_seconds(), 2);
}

TEST(Worker, AnInterruptionEndsACallAndIsNeitherFailureNorPass) {
  const Target target = mishap("interrupts");
  const InterruptionScope scope;
  WorkerRunner runner(target, launcher(), {});
  const Report report = check(target, runner, {});
  EXPECT_EQ(report.status(), Status::nothing_judged);
  EXPECT_THAT(to_text(report), HasSubstr("INCOMPLETE"));
  EXPECT_LT(report.seconds, 30);
}

TEST(Worker, OneThatCannotLoadTheTargetIsBadInput) {
  Target target = mishap("prints");
  target.kernel.address = "absent.so";
  EXPECT_REJECTED(WorkerRunner(target, launcher(), {}).run(job_of(target, 1)),
                  "cannot read absent.so");
  EXPECT_REJECTED(WorkerRunner(target, {"false"}, {}).run(job_of(target, 1)), "exit(1)");
}

TEST(Worker, OutlivesAnIllegalAccessOnTheDevice) {
  if (const auto why = why_no_gpu()) GTEST_SKIP() << *why;
  const Target target = mishap("illegal-access");
  WorkerRunner runner(target, launcher(), {});
  const Report report = check(target, runner, {.families = {"tails", "packed"}});
  ASSERT_EQ(report.failures.size(), 1U) << to_text(report);
  EXPECT_THAT(report.failures[0].summary, HasSubstr("illegal memory access"));
  EXPECT_THAT(report.failures[0].smallest_case, StartsWith("1 sequence of 41 tokens, 1 head"));
}

}  // namespace
}  // namespace assay
