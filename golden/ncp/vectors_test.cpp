#include <gmock/gmock.h>

#include "assay/fuzz/ncp/suites.h"
#include "assay/golden/stored.h"
#include "assay/golden/verify.h"
#include "assay/properties/catalogue.h"
#include "assay/report/text.h"

namespace assay::golden {
namespace {

TEST(NcpVectors, PassPlainKernelsAndCatchAFaultInEachOperation) {
  const std::vector<Vector> vectors = stored_vectors();
  const auto verified = [&](const fuzz::KernelMaker& make) {
    const Target target = make_target(make(PrecisionClass::fp32));
    LocalRunner runner(target);
    return verify(target, runner, vectors);
  };
  for (const fuzz::Suite& suite : fuzz::ncp_suites()) {
    const Report report = verified(suite.sound);
    EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
    const fuzz::FaultyKernel& fault = suite.faults.front();
    EXPECT_EQ(verified(fault.make).status(), Status::failed) << fault.name;
  }
}

}  // namespace
}  // namespace assay::golden
