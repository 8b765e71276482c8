#include "assay/core/parallel.h"

#include <vector>

#include "assay/core/testing.h"

namespace assay {
namespace {

TEST(ParallelFor, VisitsEachIndexOnceEvenWhenNested) {
  std::vector<int> visits(600);
  parallel_for(20, [&](int64_t i) { parallel_for(30, [&](int64_t j) { ++visits[i * 30 + j]; }); });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(ParallelFor, RethrowsWhatABodyThrows) {
  const auto body = [](int64_t i) {
    if (i == 37) reject("at {}", i);
  };
  EXPECT_REJECTED(parallel_for(100, body), "at 37");
}

}  // namespace
}  // namespace assay
