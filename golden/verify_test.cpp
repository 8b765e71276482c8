#include "assay/golden/verify.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "assay/core/plugin_library.h"
#include "assay/golden/stored.h"
#include "assay/properties/catalogue.h"
#include "assay/report/text.h"

namespace assay::golden {
namespace {

Vector named(const std::string& name, const std::string& op = "delta.prefill") {
  std::vector<Vector> vectors = stored_vectors();
  std::erase_if(vectors,
                [&](const Vector& vector) { return vector.op != op || vector.name != name; });
  return vectors.at(0);
}

Report verified(const Kernel& kernel, const std::vector<Vector>& vectors,
                const std::string& overrides = "{}") {
  const Target target = make_target(kernel, overrides);
  LocalRunner runner(target);
  return verify(target, runner, vectors);
}

TEST(Verify, TheReferenceAgreesWithEveryVector) {
  for (const Vector& vector : stored_vectors()) {
    const Results results = find_operation(vector.op, operations()).reference(vector.calls);
    EXPECT_EQ(fault_in_reference(vector, results), std::nullopt) << vector.name;
  }
}

TEST(Verify, NoticesAReferenceThatIsSlightlyOff) {
  const auto fault_with = [](double error) {
    Results results = named("hand-rotation").expected;
    results[0].at("o").set(0, results[0].at("o").get(0) + error);
    return fault_in_reference(named("hand-rotation"), results).value_or("");
  };
  EXPECT_THAT(fault_with(1e-10), testing::EndsWith("at 50 digits"));
  EXPECT_THAT(fault_with(1e-5), testing::EndsWith("-0.5 by hand"));
}

TEST(Verify, TheBuiltInKernelsPassEveryVectorInTheirDomains) {
  for (const Kernel& kernel : built_in_kernels("cpu")) {
    const Target target = make_target(kernel);
    const Operation& operation = target.operation();
    std::vector<Vector> vectors = stored_vectors();
    std::erase_if(vectors, [&](const Vector& vector) {
      return vector.op != operation.name ||
             target.declaration.domain.first_outside(operation.describe(vector.calls.front()));
    });
    const Report report = verified(kernel, vectors);
    EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
  }
}

TEST(Verify, EachVectorCatchesTheFaultThatItIsFor) {
  const std::multimap<std::string, std::string> faults{
      {"state-layout", "transposed-state"},
      {"head-mapping", "tiled-heads"},
      {"tails", "padded-last-gate"},
      {"tails", "last-row-unwritten"},
      {"empty", "empty-loses-state"},
      {"nan-neighbour", "masked-by-zero"},
      {"continuation", "lone-sequence-drops-state"},
      {"continuation", "short-call-drops-state"},
      {"updates", "gate-per-update"},
      {"updates", "updates-reversed"},
      {"updates", "first-update-read"},
      {"heads-of-64", "chunk-decay-early"},
      {"heads-of-128", "chunk-decay-early"},
      {"chunk-carry", "chunk-decay-early"},
      {"strong-decay", "factored-decay"},
      {"resets", "factored-decay"},
      {"infinite-gates", "factored-decay"},
      {"weak-writes", "narrow-decay"},
      {"weak-writes", "narrow-state"},
      {"options", "query-not-normalised"},
      {"options", "scale-ignored"},
      {"norm-epsilon", "epsilon-on-mean"},
      {"one-key", "series-inverse"},
      {"near-parallel", "series-inverse"},
      {"zero-values", "zero-values-skipped"},
      {"hand-parity", "beta-clamped"},
      {"hand-two-updates", "gate-per-update"},
      {"hand-eigenvalues", "updates-reversed"},
      {"hand-rotation", "first-update-read"},
      {"upstream", "backward-first-upstream"},
      {"upstream", "backward-final-gradient-ignored"},
      {"zero-upstream", "backward-zero-upstream-skipped"},
      {"chunk-carry", "backward-gate-sum-not-closed"},
      {"chunk-carry", "backward-decay-early"},
      {"head-groups", "backward-group-overwritten"},
      {"l2norm", "backward-norm-not-projected"},
      {"updates", "backward-gate-of-last-update"},
      {"updates", "backward-beta-divided"},
      {"packed", "backward-last-row-unwritten"},
      {"hand-one-update", "backward-final-gradient-ignored"},
      {"hand-norm", "backward-norm-not-projected"},
      {"slots", "decode-slot-is-sequence"},
      {"padding", "decode-padding-on-slot-zero"},
      {"padding", "decode-padding-unwritten"},
      {"fresh", "decode-fresh-by-factor"},
      {"rollback", "decode-stores-before-token"},
      {"rollback", "decode-overwrites-start"},
      {"raw-gates", "decode-softplus-overflows"},
      {"bf16-pool", "decode-rounds-each-token"},
      {"hand-step", "decode-fresh-ignored"}};
  for (const auto& [vector, fault] : faults) {
    const Kernel kernel = load_kernels(bundled_plugin("planted").string() + ":" + fault).front();
    const Report report = verified(kernel, {named(vector, make_target(kernel).operation().name)});
    EXPECT_EQ(report.status(), Status::failed) << fault << "\n" << to_text(report);
  }
}

TEST(Verify, JudgesByTheStoredAnswersUnlessTheConventionsDiffer) {
  Vector vector = named("state-layout");
  vector.expected[0].at("o").set(40, 100);
  const Kernel kernel = built_in_kernels("cpu").front();
  const Report report = verified(kernel, {vector});
  ASSERT_EQ(report.failures.size(), 1U);
  EXPECT_THAT(report.failures[0].hints[0], testing::HasSubstr("token 2, head 0"));
  EXPECT_EQ(verified(kernel, {vector}, R"({"conventions": {"state": "kv"}})").status(),
            Status::passed);
}

TEST(Verify, JudgesNothingOutsideTheDomain) {
  const Report report = verified(built_in_kernels("cpu").front(), stored_vectors(),
                                 R"({"domain": {"key_dim": 256}})");
  EXPECT_EQ(report.status(), Status::nothing_judged);
}

}  // namespace
}  // namespace assay::golden
