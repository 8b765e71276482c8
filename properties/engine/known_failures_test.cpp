#include "assay/core/testing.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/toy_operations.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using testing::HasSubstr;

constexpr const char* kAccumulate = R"({"op": "toy.accumulate", "precision": "fp32"})";

Target sound() { return toy::target_of(kAccumulate, {toy::accumulate}); }

Target failing_on_views() {
  return toy::target_of(kAccumulate, {[](const assay_call& call) {
                          const assay_tensor& x = *assay_find_tensor(&call, "x");
                          return x.strides[0] == x.shape[1] ? toy::accumulate(call) : ASSAY_FAILED;
                        }});
}

TEST(KnownFailures, ExcuseTheirOwnFamilyOnly) {
  const Report report = check(failing_on_views(), {.families = {"plain", "padded"},
                                                   .known = {{"padded", "assumes strides"}}});
  EXPECT_EQ(report.status(true), Status::passed);
  EXPECT_THAT(to_text(report), HasSubstr("known failure of padded (assumes strides): the kernel"));
  EXPECT_THAT(to_text(report), HasSubstr("12 cases beside 1 known failure"));
  EXPECT_EQ(check(failing_on_views(), {.known = {{"padded", "assumes strides"}}}).status(),
            Status::failed);
  EXPECT_EQ(check(failing_on_views(), {.known = {{"graph", "another matter"}}}).status(),
            Status::failed);
}

TEST(KnownFailures, AloneAreNoPass) {
  const CheckOptions options{.families = {"padded"}, .known = {{"padded", "assumes strides"}}};
  EXPECT_EQ(check(failing_on_views(), options).status(), Status::nothing_judged);
}

TEST(KnownFailures, FailTheCheckOnceTheyHaveGone) {
  for (const char* name : {"padded", "fresh-contents"}) {
    const Report report = check(sound(), {.known = {{name, "once"}}});
    ASSERT_EQ(report.failures.size(), 1U) << name;
    EXPECT_EQ(report.failures[0].check, "known");
    EXPECT_THAT(to_text(report), HasSubstr("the list of known failures is out of date"));
    // Here they were not looked for everywhere.
    EXPECT_EQ(check(sound(), {.families = {"plain"}, .known = {{name, "once"}}}).status(),
              Status::passed);
  }
}

TEST(KnownFailures, NeedARealNameAndAReason) {
  EXPECT_REJECTED(check(sound(), {.known = {{"paded", "why"}}}), "no such family or property");
  EXPECT_REJECTED(check(sound(), {.known = {{"padded", ""}}}), "needs a reason");
}

}  // namespace
}  // namespace assay
