#include "assay/golden/make.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "assay/golden/stored.h"
#include "assay/properties/catalogue.h"

namespace assay::golden {
namespace {

TEST(GoldenFiles, AreWhatTheFiftyDigitReferenceMakes) {
  const std::vector<Vector> stored = stored_vectors();
  const std::vector<Vector> made = make_vectors();
  EXPECT_EQ(stored.size(), made.size());
  for (const Vector& vector : made) {
    const auto found = std::ranges::find(stored, path_of(vector), path_of);
    ASSERT_NE(found, stored.end()) << vector.name << ": run assay_write_golden golden/vectors";
    EXPECT_EQ(difference(*found, vector), std::nullopt) << vector.name;
  }
}

TEST(GoldenFiles, CoverEveryOperationInUnderFiveMegabytes) {
  size_t bytes = 0;
  for (const StoredFile& file : stored_files()) bytes += file.bytes.size();
  EXPECT_LT(bytes, 5'000'000U);
  const std::vector<Vector> vectors = stored_vectors();
  for (const Operation* operation : operations()) {
    const auto is_by_hand = [&](const Vector& vector) {
      return vector.op == operation->name && !vector.by_hand.empty();
    };
    EXPECT_TRUE(std::ranges::any_of(vectors, is_by_hand)) << operation->name;
  }
}

TEST(GoldenFiles, DifferByOneBitOfAnAnswerButNotOfABudget) {
  const std::vector<Vector> vectors = stored_vectors();
  const Vector& vector = *std::ranges::find(vectors, "delta.prefill", &Vector::op);
  const auto with_change = [&](const std::string& name, double factor) {
    TensorFile file = to_file(vector);
    file.tensors.at(name) = file.tensors.at(name).clone();
    file.tensors.at(name).set(0, file.tensors.at(name).get(0) * factor);
    return difference(vector, from_file(file));
  };
  EXPECT_EQ(with_change("expected/call0/o", 1 + 0x1p-52), "expected/call0/o");
  EXPECT_EQ(with_change("budget/fp32/call0/o", 1.1), std::nullopt);
  EXPECT_EQ(with_change("budget/fp32/call0/o", 5), "budget/fp32/call0/o");
}

}  // namespace
}  // namespace assay::golden
