// A rehearsal launches nothing, so these need no GPU.
#include <gmock/gmock.h>

#include "assay/gpu/ncp/block.h"
#include "assay/gpu/ncp/codebook.h"
#include "assay/gpu/ncp/routes.h"
#include "assay/gpu/ncp/token_loss.h"

namespace assay::gpu::ncp {
namespace {

using testing::HasSubstr;

TEST(NcpLaunch, SaysWhichSizeItCannotRun) {
  Norm norm;
  norm.width = 8193;
  EXPECT_THAT(why_unsupported(norm), HasSubstr("width must be from 1 to 8192"));
  EXPECT_EQ(launch(norm, nullptr), cudaErrorInvalidValue);
  Irc irc;
  irc.width = 8;
  irc.sources.count = 33;
  EXPECT_THAT(why_unsupported(irc), HasSubstr("from 1 to 32 sources"));
  EXPECT_THAT(why_unsupported(Assign{}), HasSubstr("a segment, a codeword and a channel"));
  EXPECT_THAT(why_unsupported(CrossEntropy{}), HasSubstr("vocabulary"));
}

TEST(NcpLaunch, RefusesAMissingWorkspace) {
  CrossEntropy a;
  a.tokens = a.vocabulary = 5;
  EXPECT_THAT(why_unsupported(a), HasSubstr("workspace"));
}

TEST(NcpLaunch, TheFusedHeadTakesUnderAGigabyteAtFullSize) {
  const float d_loss = 1;
  HeadLoss a;
  a.tokens = 8192;
  a.vocabulary = 100278;
  a.width = 4096;
  a.d_loss = &d_loss;
  a.hidden = a.weight = {nullptr, {a.width, 1}};
  a.d_hidden = a.d_weight = {nullptr, {a.width, 1}};
  EXPECT_THAT(workspace_bytes(a), testing::AllOf(testing::Gt(500e6), testing::Lt(1e9)));
  a.logits_bytes = 100'000'000;
  EXPECT_LT(workspace_bytes(a), 150e6);
}

}  // namespace
}  // namespace assay::gpu::ncp
