#include "assay/properties/worker/timeout.h"

#include <gtest/gtest.h>

namespace assay {
namespace {

TEST(Timeout, IsLongerForAFirstCallAndForAHugeCase) {
  Timeout timeout({.call = 60, .first_call = 600});
  timeout.saw_return(false, 1e6, 0.001);
  EXPECT_EQ(timeout.seconds(false, 1e6), 60);
  EXPECT_EQ(timeout.seconds(true, 1e6), 600);
  EXPECT_EQ(timeout.seconds(false, 2560e6), 600);
}

TEST(Timeout, AfterAHangFollowsTheCallsThatReturned) {
  Timeout timeout({.call = 60, .first_call = 600});
  timeout.saw_hang();
  EXPECT_EQ(timeout.seconds(true, 1e3), 1);
  timeout.saw_return(true, 1e6, 90);
  timeout.saw_return(false, 1e6, 0.5);
  EXPECT_EQ(timeout.seconds(true, 1e6), 600);
  EXPECT_EQ(timeout.seconds(false, 1e6), 5);
  EXPECT_EQ(timeout.seconds(false, 4e6), 20);
}

}  // namespace
}  // namespace assay
