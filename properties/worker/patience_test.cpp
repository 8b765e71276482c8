#include "assay/properties/worker/patience.h"

#include <gtest/gtest.h>

namespace assay {
namespace {

TEST(Patience, IsLongerForAFirstCallAndForAHugeCase) {
  Patience patience({.call = 60, .first_call = 600});
  patience.saw_return(false, 1e6, 0.001);
  EXPECT_EQ(patience.seconds(false, 1e6), 60);
  EXPECT_EQ(patience.seconds(true, 1e6), 600);
  EXPECT_EQ(patience.seconds(false, 2560e6), 600);
}

TEST(Patience, AfterAHangFollowsTheCallsThatReturned) {
  Patience patience({.call = 60, .first_call = 600});
  patience.saw_hang();
  EXPECT_EQ(patience.seconds(true, 1e3), 1);
  patience.saw_return(true, 1e6, 90);
  patience.saw_return(false, 1e6, 0.5);
  EXPECT_EQ(patience.seconds(true, 1e6), 600);
  EXPECT_EQ(patience.seconds(false, 1e6), 5);
  EXPECT_EQ(patience.seconds(false, 4e6), 20);
}

}  // namespace
}  // namespace assay
