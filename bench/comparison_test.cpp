#include "assay/bench/comparison.h"

#include "assay/core/files.h"
#include "assay/core/random.h"
#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"

namespace assay::bench {
namespace {

using testing::HasSubstr;

Samples noisy(Random random, double level, double noise, int count = 30) {
  Samples samples;
  for (int i = 0; i < count; ++i)
    samples.seconds.push_back(level * (1 + noise * random[i].normal()));
  return samples;
}

Change change_of(double level, double noise, int count = 30) {
  return compare({.benchmarks = {{"a", noisy(Random(1), 1, noise, count)}}},
                 {.benchmarks = {{"a", noisy(Random(2), level, noise, count)}}}, {})[0]
      .change;
}

TEST(Compare, NeedsBothSignificanceAndTheThreshold) {
  EXPECT_EQ(change_of(1.05, 0.01), Change::slower);
  EXPECT_EQ(change_of(1.02, 0.002), Change::same);
  EXPECT_EQ(change_of(0.9, 0.01), Change::faster);
  EXPECT_EQ(change_of(1.05, 0.3), Change::unclear);
  EXPECT_EQ(change_of(1.0, 0.3), Change::unclear);
  EXPECT_EQ(change_of(2, 0.001, 1), Change::unclear);
}

// Uncorrected, nearly every one of these comparisons would raise an alarm.
TEST(Compare, ManyNoisyBenchmarksRarelyRaiseAFalseAlarm) {
  int alarms = 0;
  for (int trial = 0; trial < 40; ++trial) {
    TimingFile before;
    TimingFile after;
    for (int i = 0; i < 60; ++i) {
      before.benchmarks[std::to_string(i)] = noisy(Random(trial)[i][0], 1, 0.15, 15);
      after.benchmarks[std::to_string(i)] = noisy(Random(trial)[i][1], 1, 0.15, 15);
    }
    alarms += status_of(compare(before, after, {})) == Status::failed ? 1 : 0;
  }
  EXPECT_LE(alarms, 4);
}

TEST(Compare, FailsOnAVanishedBenchmarkAndKeepsNamesAsText) {
  const Samples samples = noisy(Random(1), 1, 0.001);
  const auto rows =
      compare({.benchmarks = {{"<b>|x", samples}}}, {.benchmarks = {{"b", samples}}}, {});
  EXPECT_EQ(status_of(rows), Status::failed);
  EXPECT_THAT(to_markdown(rows, {}), HasSubstr("| &#60;b&#62;&#124;x | "));
  EXPECT_THAT(to_text(rows, {}), HasSubstr("VANISHED"));
}

TEST(Compare, ComparesTwoCardsOnlyByTheirFloors) {
  TimingFile fast{"H200", {{"a", noisy(Random(1), 1, 0.001)}}};
  TimingFile slow{"H100", {{"a", noisy(Random(2), 1.5, 0.001)}}};
  EXPECT_REJECTED(compare(fast, slow, {}), "from H200 and from H100");
  EXPECT_REJECTED(compare(fast, slow, {.by_floor = true}), "a has no floor");
  fast.benchmarks["a"].floor_seconds = 0.5;
  slow.benchmarks["a"].floor_seconds = 0.75;
  EXPECT_EQ(status_of(compare(fast, slow, {.by_floor = true})), Status::passed);
}

TEST(TimingFile, ReadsWhatGoogleBenchmarkWrites) {
  const ScratchFolder folder;
  const Timing timing{
      .label = "ours", .workload = "P1", .seconds = {0.25, 0.5, 0.125}, .floor_seconds = 0.0625};
  write_text(folder / "times",
             to_benchmark_json({timing, {.label = "failed"}}, {{"card", "H100"}}));
  const TimingFile file = read_timings(folder / "times");
  EXPECT_EQ(file.card, "H100");
  ASSERT_EQ(file.benchmarks.size(), 1U);
  EXPECT_EQ(file.benchmarks.at("ours/P1").seconds, timing.seconds);
  EXPECT_EQ(file.benchmarks.at("ours/P1").floor_seconds, timing.floor_seconds);
}

TEST(TimingFile, MergesNoTwoBenchmarks) {
  const ScratchFolder folder;
  write_text(folder / "times", R"({"benchmarks": [
      {"name": "a/iterations:10", "real_time": 1},
      {"name": "a/iterations:20", "real_time": 1},
      {"name": "a/manual_time", "real_time": 1},
      {"name": "a/repeats:7", "repetitions": 2, "real_time": 1},
      {"name": "a/repeats:2", "repetitions": 2, "real_time": 1},
      {"name": "a/repeats:2/threads:4", "repetitions": 2, "real_time": 1}]})");
  using testing::Key;
  EXPECT_THAT(read_timings(folder / "times").benchmarks,
              testing::ElementsAre(Key("a"), Key("a/iterations:10"), Key("a/iterations:20"),
                                   Key("a/manual_time"), Key("a/repeats:7"), Key("a/threads:4")));
  write_text(folder / "times", R"({"benchmarks": [
      {"name": "a/repeats:2", "repetitions": 2, "real_time": 1},
      {"name": "a/repeats:3", "repetitions": 3, "real_time": 1}]})");
  EXPECT_REJECTED(read_timings(folder / "times"), "a/repeats:2 and a/repeats:3");
}

TEST(TimingFile, ReadsPastGoogleBenchmarksNaN) {
  const ScratchFolder folder;
  write_text(folder / "times",
             R"({"benchmarks": [{"name": "\"NaN", "real_time": 2, "x": NaN, "y": -Infinity}]})");
  EXPECT_TRUE(read_timings(folder / "times").benchmarks.contains("\"NaN"));
}

TEST(TimingFile, SaysWhyAFileIsNoUse) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& text) {
    write_text(folder / "times", text);
    read_timings(folder / "times");
  };
  EXPECT_REJECTED(read(R"({"benchmarks": [{"name": "a_mean", "run_type": "aggregate"}]})"),
                  "--benchmark_repetitions");
  EXPECT_REJECTED(read(R"({"benchmarks": [{"name": "a", "real_time": 0}]})"), "a took 0 ns");
  EXPECT_REJECTED(read("{}"), "times is not Google Benchmark's JSON");
  EXPECT_REJECTED(read(R"({"benchmarks": [)"), "times is not valid JSON");
}

}  // namespace
}  // namespace assay::bench
