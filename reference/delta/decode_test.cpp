#include "assay/reference/delta/decode.h"

#include "assay/core/testing.h"

namespace assay::delta {
namespace {

Tensor list(const std::vector<double>& values) {
  return {DType::int32, {std::ssize(values)}, values};
}

// Two tokens that each write their value over a state of one number, in a pool of three.
TensorMap two_tokens(const TensorMap& changes) {
  TensorMap inputs = changes;
  const Tensor ones(DType::fp32, {2, 1, 1}, {1, 1});
  inputs.insert({{"q", ones},
                 {"k", ones},
                 {"v", Tensor(DType::fp32, {2, 1, 1}, {5, 6})},
                 {"beta", ones.reshaped({2, 1})},
                 {"pool", Tensor(DType::fp32, {3, 1, 1, 1}, {1, 2, 3})},
                 {"slots", list({2, 0})}});
  return inputs;
}

std::vector<double> pool_after(const TensorMap& changes, const Settings& conventions = {}) {
  return decode({two_tokens(changes), {}, conventions}).at("pool").values();
}

TEST(Decode, StoresEachStateWhereItIsTold) {
  using testing::ElementsAre;
  EXPECT_THAT(pool_after({}), ElementsAre(6, 2, 5));
  EXPECT_THAT(pool_after({{"slots", list({-1, 1})}}), ElementsAre(1, 6, 3));
  EXPECT_THAT(pool_after({}, {{"slot_zero", std::string("padding")}}), ElementsAre(1, 2, 5));
  const TensorMap one_sequence{{"cu_seqlens", list({0, 2})}, {"slots", list({0})}};
  EXPECT_THAT(pool_after(one_sequence), ElementsAre(6, 2, 3));
  TensorMap speculating = one_sequence;
  speculating["token_slots"] = list({2, -1});
  EXPECT_THAT(pool_after(speculating), ElementsAre(1, 2, 5));
  EXPECT_THAT(decode({two_tokens(speculating), {}}).at("o").values(), ElementsAre(5, 6));
}

TEST(DecodeProblem, NamesTheTensorAndTheCause) {
  EXPECT_REJECTED(pool_after({{"slots", list({3, 0})}}), "slots holds 3, but pool has 3 slots");
  EXPECT_REJECTED(pool_after({{"slots", list({-2, 0})}}), "slots holds -2");
  EXPECT_REJECTED(pool_after({{"slots", list({1})}}),
                  "slots is int32 of shape [1], but must be 2 integers");
  EXPECT_REJECTED(pool_after({{"slots", list({1, 1})}}), "slot 1 of pool is written twice");
  EXPECT_REJECTED(pool_after({{"token_slots", list({0, 1})}}),
                  "slot 0 of pool is read by sequence 1 and written by sequence 0");
  EXPECT_REJECTED(pool_after({{"cu_seqlens", list({0, 0, 2})}}), "gives sequence 0 0 tokens");
  EXPECT_REJECTED(pool_after({{"pool", Tensor(DType::fp32, {3, 1, 2, 1})}}),
                  "pool has shape [3, 1, 2, 1]");
  EXPECT_REJECTED(pool_after({{"a", Tensor(DType::fp32, {2, 1})}}), "all four");
  EXPECT_REJECTED(pool_after({}, {{"slot_zero", std::string("scratch")}}), "that slot is scratch");
}

}  // namespace
}  // namespace assay::delta
