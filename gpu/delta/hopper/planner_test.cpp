#include "assay/gpu/delta/hopper/planner.h"

#include <gtest/gtest.h>

namespace assay::gpu::hopper {
namespace {

constexpr int kMultiprocessors = 132;

template <class Arguments = DeltaPrefill>
Arguments batch(int64_t sequences, int64_t length, int heads) {
  Arguments a;
  a.sequences = sequences;
  a.tokens = sequences * length;
  a.key_heads = a.value_heads = heads;
  a.key_dim = a.value_dim = 128;
  return a;
}

int links_of(const auto& a) {
  WorkspaceCursor workspace(nullptr);
  return Planner(a, kMultiprocessors).schedule_in(workspace).capacity.links;
}

size_t workspace_of(const auto& a) {
  WorkspaceCursor workspace(nullptr);
  Planner(a, kMultiprocessors).schedule_in(workspace);
  return workspace.used();
}

TEST(Pieces, CoverASequenceAndStayWithinTheLongest) {
  for (int chunks = 1; chunks < 70; ++chunks) {
    for (int longest = 1; longest < 20; ++longest) {
      const int pieces = pieces_of(chunks, longest);
      ASSERT_EQ(first_chunk_of(pieces, pieces, chunks), chunks);
      for (int i = 0; i < pieces; ++i) {
        const int length =
            first_chunk_of(i + 1, pieces, chunks) - first_chunk_of(i, pieces, chunks);
        ASSERT_TRUE(length >= 1 && length <= longest) << chunks << " chunks by " << longest;
      }
    }
  }
}

TEST(Planner, CutsOnlyWhatLeavesTheCardIdle) {
  EXPECT_EQ(workspace_of(batch(8, 4096, 32)), 0U);
  EXPECT_EQ(workspace_of(batch(1, 256, 4)), 0U);
  EXPECT_GT(links_of(batch(1, 8192, 32)), 0);
}

TEST(Planner, NeverCutsAnInvariantOrInPlaceCall) {
  DeltaPrefill a = batch(1, 32768, 8);
  a.splitting = Splitting::never;
  EXPECT_EQ(links_of(a), 0);
  a.splitting = Splitting::eager;
  float state = 0;
  a.initial_state.data = a.final_state.data = &state;
  EXPECT_EQ(links_of(a), 0);
}

TEST(Planner, NeedsNoMoreWorkspaceForMoreTokens) {
  EXPECT_EQ(workspace_of(batch(1, 1 << 20, 2)), workspace_of(batch(1, 1 << 16, 2)));
  EXPECT_LT(workspace_of(batch(1, 1 << 20, 2)), size_t{18} << 20);
}

TEST(Planner, CutsTheBackwardPassByTheSameRules) {
  EXPECT_EQ(workspace_of(batch<DeltaBackward>(8, 4096, 32)), 0U);
  EXPECT_EQ(workspace_of(batch<DeltaBackward>(1, 1 << 20, 2)),
            workspace_of(batch<DeltaBackward>(1, 1 << 16, 2)));
  auto a = batch<DeltaBackward>(1, 32768, 8);
  EXPECT_GT(links_of(a), 0);
  float gradient = 0;
  a.d_final_state.data = a.d_initial_state.data = &gradient;
  EXPECT_EQ(links_of(a), 0);
}

}  // namespace
}  // namespace assay::gpu::hopper
