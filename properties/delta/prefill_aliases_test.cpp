#include "assay/properties/stream/aliases.h"

#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/aliases.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/draw.h"

namespace assay::delta {
namespace {

const Operation& operation() { return find_operation("delta.prefill", operations()); }

Call read(const TensorFile& file) {
  return cases_of_file(file, &operation(), {}, 0x1p30).at(0).calls.at(0);
}

Call read_batch(int64_t batch, const TensorMap& changes = {}) {
  TensorMap tensors = changes;
  tensors.insert({{"Query", Tensor(DType::bf16, {batch, 5, 1, 4})},
                  {"key", Tensor(DType::bf16, {batch, 10, 1, 4})},
                  {"V", Tensor(DType::bf16, {batch, 10, 2, 3})},
                  {"beta", Tensor(DType::bf16, {batch, 10, 2})}});
  return read({.tensors = tensors, .metadata = {}});
}

TEST(PrefillAliases, FoldsABatchIntoSequences) {
  const Call call = read_batch(3, {{"use_qk_l2norm_in_kernel", Tensor(DType::boolean, {}, {1})}});
  EXPECT_EQ(call.inputs.at("k").shape(), (Shape{30, 1, 4}));
  EXPECT_THAT(call.inputs.at("cu_seqlens").values(), testing::ElementsAre(0, 5, 10, 15));
  EXPECT_EQ(call.options, (Settings{{"dense", true}, {"l2norm", true}}));

  const TensorMap packed{{"query_start_loc", Tensor(DType::uint8, {3}, {0, 2, 5})}};
  EXPECT_EQ(read_batch(1, packed).inputs.at("cu_seqlens").dtype(), DType::int32);
  EXPECT_REJECTED(read_batch(3, packed), "batch axis of 3, but with cu_seqlens it must be 1");
  EXPECT_REJECTED(read_batch(3, {{"g", Tensor(DType::fp32, {15, 2})}}), "g has shape [15, 2]");
}

TEST(PrefillAliases, WidensOnlyWhatAKernelCannotTake) {
  const Call call = read_batch(1, {{"g", Tensor(DType::bf16, {1, 5, 2})}});
  EXPECT_EQ(call.inputs.at("q").dtype(), DType::bf16);
  EXPECT_EQ(call.inputs.at("beta").dtype(), DType::bf16);
  EXPECT_EQ(call.inputs.at("g").dtype(), DType::fp32);
  const Call mixed = read_batch(1, {{"key", Tensor(DType::fp16, {1, 10, 1, 4})}});
  EXPECT_EQ(mixed.inputs.at("v").dtype(), DType::fp32);
}

TEST(PrefillAliases, RefusesASmallFileThatAsksForTooMuchMemory) {
  const Declaration declaration{.operation = &operation()};
  const auto read_recipe = [&](const Settings& knobs) {
    Recipe recipe = *RecipeSource(declaration, {}).draw(*operation().family("ordinary"), 0).recipe;
    recipe.knobs = recipe.knobs.with(knobs);
    read(to_file({.recipe = recipe}));
  };
  constexpr int64_t kLarge = 1 << 20;
  EXPECT_REJECTED(read_recipe({{"lengths", Integers{kLarge << 10}}}), "limit on case memory is 1");
  EXPECT_REJECTED(read_recipe({{"lengths", Integers(1 << 16)}, {"repeats", kLarge}}), "sequences");
  EXPECT_REJECTED(read_recipe({{"key_heads", kLarge}, {"group", kLarge}, {"value_dim", kLarge}}),
                  "limit on case memory");
  EXPECT_REJECTED(read_recipe({{"dtype", std::string("int8")}}), "cannot have dtype=int8");

  const Tensor no_tokens(DType::bf16, {0, 1, kLarge});
  const TensorMap tensors{
      {"q", no_tokens}, {"k", no_tokens}, {"v", no_tokens}, {"beta", Tensor(DType::fp32, {0, 1})}};
  EXPECT_REJECTED(read({.tensors = tensors, .metadata = {}}), "outputs would take 4096 GiB");
}

}  // namespace
}  // namespace assay::delta
