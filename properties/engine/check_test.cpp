#include "assay/properties/engine/check.h"

#include <chrono>
#include <set>
#include <span>
#include <thread>

#include "assay/core/scratch_folder.h"
#include "assay/core/strided_view.h"
#include "assay/core/testing.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/toy_operations.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using testing::HasSubstr;

constexpr const char* kAccumulate = R"({"op": "toy.accumulate", "precision": "fp32"})";

Failure only_failure(const Target& target,
                     const CheckOptions& options = {.stop_at_failure = true}) {
  const Report report = check(target, options);
  EXPECT_EQ(report.failures.size(), 1U) << to_text(report);
  return report.failures.empty() ? Failure{} : report.failures[0];
}

// Runs the correct kernel, and then does something more.
Target accumulate_then(const toy::Function& more) {
  return toy::target_of(kAccumulate, {[more](const assay_call& call) {
                          toy::accumulate(call);
                          return more(call);
                        }});
}

// The kernel spoils its device at this call, and then gives this answer.
Report check_with_lost_device(int call, assay_status answer) {
  static int calls_left = 0;
  calls_left = call;
  static assay_device spoilable = Device::cpu().functions();
  spoilable.synchronize = []() -> const char* {
    return calls_left > 0 ? nullptr : "illegal address";
  };
  Target target =
      accumulate_then([=](const assay_call&) { return --calls_left > 0 ? ASSAY_OK : answer; });
  target.device = Device(spoilable);
  Report report = check(target, {});
  EXPECT_EQ(calls_left, 0);
  return report;
}

TEST(Check, EndsWithTheFailureThatLostTheDevice) {
  for (const assay_status answer : {ASSAY_OK, ASSAY_DECLINED}) {
    for (const int call : {1, 3, 10, 30}) {
      const Report report = check_with_lost_device(call, answer);
      EXPECT_EQ(report.status(), Status::failed);
      EXPECT_EQ(report.failures.size(), 1U);
      EXPECT_THAT(to_text(report), HasSubstr("the check stopped there"));
    }
  }
}

// Keeps the total in a form of its own, and forgets it after `memory` calls.
Target with_own_state(int memory) {
  struct State {
    std::vector<float> total;
    int calls = 0;
  };
  const auto state = std::make_shared<State>();
  const auto each = [state](const char* name, const auto& visit) -> toy::Function {
    return [=](const assay_call& call) {
      const StridedView view(call, name);
      state->total.resize(2 * view.extent(1));
      for (int64_t i = 0; i < std::ssize(state->total); ++i)
        visit(view, view.offset(i % 2, i / 2), state->total[i]);
      state->calls = name == std::string("x") ? state->calls + 1 : state->calls;
      return ASSAY_OK;
    };
  };
  return toy::target_of(kAccumulate,
                        {.run = each("x",
                                     [=](const StridedView& x, int64_t at, float& total) {
                                       total = (state->calls < memory ? total / 2 : 0) +
                                               static_cast<float>(x.load(at));
                                     }),
                         .load_state = each("total",
                                            [=](const StridedView& view, int64_t at, float& total) {
                                              total = static_cast<float>(view.load(at));
                                              state->calls = 0;
                                            }),
                         .read_state = each("total", [](const StridedView& view, int64_t at,
                                                        float total) { view.store(at, total); })});
}

// Looks at the first `columns` columns, and takes the last of equal scores.
Target argmin_over(int64_t columns) {
  return toy::target_of(R"({"op": "toy.argmin"})", {[columns](const assay_call& call) {
                          const StridedView scores(call, "scores");
                          for (int64_t i = 0; i < scores.extent(0); ++i) {
                            int64_t best = 0;
                            for (int64_t j = 0; j < std::min(columns, scores.extent(1)); ++j) {
                              if (scores(i, j) <= scores(i, best)) best = j;
                            }
                            const StridedView index(call, "index");
                            index.store(index.offset(i), static_cast<double>(best));
                          }
                          return ASSAY_OK;
                        }});
}

TEST(Check, CarriesStateInPlaceAndInAKernelsOwnForm) {
  EXPECT_EQ(check(toy::target_of(kAccumulate, {toy::accumulate})).status(true), Status::passed);
  EXPECT_EQ(check(with_own_state(100)).status(true), Status::passed);
}

TEST(Check, ShrinksASequenceOfCallsAndSavesItForReplay) {
  const ScratchFolder folder;
  const Failure failure =
      only_failure(with_own_state(2), {.stop_at_failure = true, .failure_folder = folder.path()});
  EXPECT_EQ(failure.smallest_case, "calls=3, width=1");
  EXPECT_THAT(failure.hints.at(0), HasSubstr("in call 2"));
  EXPECT_EQ(failure.command, "assay replay " + failure.file + " toy");

  const std::vector<Case> saved = read_cases(failure.file, nullptr, toy::operations());
  EXPECT_EQ(check(with_own_state(2), {.inputs = saved}).status(), Status::failed);
  EXPECT_EQ(check(with_own_state(3), {.inputs = saved}).status(), Status::passed);
}

TEST(Check, LetsAOperationJudgeADiscreteOutput) {
  EXPECT_EQ(check(argmin_over(100)).status(true), Status::passed);
  const Failure failure = only_failure(argmin_over(8));
  EXPECT_THAT(failure.summary, HasSubstr("is not a least score"));
  EXPECT_THAT(failure.smallest_case, testing::ContainsRegex("columns=(9|17)"));
}

TEST(Check, GuardsInputsBandsAndGaps) {
  const auto writing = [](const char* name,
                          const std::function<int64_t(const StridedView&)>& where) {
    return only_failure(accumulate_then([=](const assay_call& call) {
             const StridedView view(call, name);
             if (where(view) != 0) view.store(where(view), 12345);
             return ASSAY_OK;
           }))
        .summary;
  };
  const auto gap = [](const StridedView& view) {
    return view.stride(0) > view.extent(1) ? view.extent(1) : 0;
  };
  EXPECT_EQ(writing("x", [](const StridedView& x) { return x.stride(0); }),
            "the kernel changed its input x");
  EXPECT_EQ(writing("total", [](const StridedView&) { return -1; }),
            "the kernel wrote before the start of total");
  EXPECT_EQ(writing("x", [](const StridedView& x) { return x.offset(2, 0); }),
            "the kernel wrote past the end of x");
  EXPECT_EQ(writing("total", gap), "the kernel wrote between the elements of total");
}

TEST(Check, GuardsTheWorkspace) {
  Target target = accumulate_then([](const assay_call& call) {
    static_cast<char*>(call.workspace)[call.workspace_bytes] = 0;
    return ASSAY_OK;
  });
  target.kernel.functions.workspace_bytes = [](void*, const assay_call*) { return size_t{100}; };
  EXPECT_EQ(only_failure(target).summary, "the kernel wrote past the end of the workspace");
}

TEST(Check, ADeclinedCaseIsNeitherPassNorFailure) {
  const auto returning = [](assay_status status) {
    return accumulate_then(
        [=](const assay_call& call) { return assay_explain(&call, status, "why"); });
  };
  const Report report = check(returning(ASSAY_DECLINED));
  EXPECT_EQ(report.status(), Status::nothing_judged);
  EXPECT_EQ(report.families.at(0).reason, "why");
  EXPECT_EQ(only_failure(returning(ASSAY_FAILED)).summary, "the kernel failed: why");
}

TEST(Check, KeepsToTheDomainWhileItDrawsAndShrinks) {
  std::set<int64_t> widths;
  const Target target =
      toy::target_of(R"({"op": "toy.accumulate", "domain": {"width": 12, "layout": "contiguous"}})",
                     {[&](const assay_call& call) {
                       widths.insert(StridedView(call, "x").extent(1));
                       return ASSAY_OK;
                     }});
  const Report report = check(target);
  EXPECT_EQ(report.status(), Status::failed);
  EXPECT_THAT(widths, testing::ElementsAre(12));
  EXPECT_EQ(report.families.at(1).reason, "layout=padded is outside the kernel's domain");
}

TEST(Check, GivesASlowCompilerFewVariants) {
  std::set<int64_t> compiled;
  const Report report = check(accumulate_then([&](const assay_call& call) {
    if (compiled.insert(StridedView(call, "x").extent(1)).second) {
      std::this_thread::sleep_for(std::chrono::milliseconds(600));
    }
    return ASSAY_OK;
  }));
  EXPECT_THAT(compiled, testing::ElementsAre(8, 33));
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("compiles slowly")));
}

TEST(Check, FindsASlowCompilerWhoseFirstSizesWereInItsCache) {
  std::set<int64_t> compiled{8};
  std::vector<int64_t> widths;
  const Target target = accumulate_then([&](const assay_call& call) {
    widths.push_back(StridedView(call, "x").extent(1));
    if (compiled.insert(widths.back()).second) {
      std::this_thread::sleep_for(std::chrono::milliseconds(600));
    }
    return ASSAY_OK;
  });
  LocalRunner runner(target);
  const Report report = check(target, runner, {.patience_with_compiler = 1});
  EXPECT_EQ(report.status(), Status::passed);
  EXPECT_THAT(std::span(widths).last(widths.size() / 2), testing::Each(testing::AnyOf(8, 33)));
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("compiles slowly")));
  EXPECT_EQ(report.families.front().passed, target.operation().families.front().cases);
}

TEST(Check, FailsAKernelThatCannotBeRecordedOnlyIfItPromisesGraphs) {
  static bool recording = false;
  assay_device functions = Device::cpu().functions();
  functions.begin_graph = []() -> const char* {
    recording = true;
    return nullptr;
  };
  functions.end_graph = []() -> const char* {
    recording = false;
    return nullptr;
  };
  // As if it ran on a stream of its own, which the graph does not record.
  const toy::Functions kernel{
      [](const assay_call& call) { return recording ? ASSAY_OK : toy::accumulate(call); }};
  EXPECT_EQ(check(toy::target_of(kAccumulate, kernel, Device(functions))).status(), Status::passed);
  const char* promising = R"({"op": "toy.accumulate", "promises": ["graph"]})";
  EXPECT_EQ(only_failure(toy::target_of(promising, kernel, Device(functions))).check, "graph");
}

TEST(Check, KeepsTheVerdictWhenTheCaseCannotBeSaved) {
  const Failure failure = only_failure(
      with_own_state(0), {.stop_at_failure = true, .failure_folder = "/dev/null/failures"});
  EXPECT_EQ(failure.file, "");
  EXPECT_THAT(failure.hints, testing::Contains(HasSubstr("not saved")));
}

}  // namespace
}  // namespace assay
