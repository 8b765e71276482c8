#include "assay/properties/engine/case_file.h"

#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"
#include "assay/properties/engine/toy_operations.h"

namespace assay {
namespace {

class CaseFile : public testing::Test {
 protected:
  static Case three_calls() {
    const Recipe recipe{
        "toy.accumulate", "plain", 5, {{"calls", int64_t{3}}, {"width", int64_t{2}}}};
    return {.recipe = recipe, .calls = toy::operations()[0]->generate(recipe)};
  }

  std::vector<Case> read(const TensorFile& file, const Operation* operation = nullptr) const {
    write_safetensors(folder_ / "case", file);
    return read_cases(folder_ / "case", operation, toy::operations());
  }

 private:
  ScratchFolder folder_;
};

TEST_F(CaseFile, KeepsTheRecipeAndEveryCall) {
  EXPECT_EQ(file_name(read(to_file(three_calls())).at(0)), file_name(three_calls()));
}

TEST_F(CaseFile, RegeneratesACaseThatIsStoredAsItsRecipe) {
  const TensorFile file = to_file({.recipe = three_calls().recipe});
  ASSERT_TRUE(file.tensors.empty());
  EXPECT_EQ(file_name(read(file).at(0)), file_name(three_calls()));
}

TEST_F(CaseFile, SaysWhatIsWrongWithAFile) {
  const auto read_with = [&](const std::string& key, const std::string& value) {
    TensorFile file = to_file(three_calls());
    file.metadata[key] = value;
    read(file);
  };
  EXPECT_REJECTED(read_with("version", "2"), "case: it has format version 2");
  EXPECT_REJECTED(read_with("op", "other"), "unknown operation 'other'");
  EXPECT_REJECTED(read_with("contents", "{}"), "metadata is malformed");
  EXPECT_REJECTED(read_with("format", "pt"), "add --op");
  EXPECT_REJECTED(read(to_file(three_calls()), toy::operations()[1]), "not toy.argmin");
}

}  // namespace
}  // namespace assay
