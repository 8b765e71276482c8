#include <gmock/gmock.h>

#include <algorithm>

#include "assay/core/plugin_library.h"
#include "assay/core/testing.h"
#include "assay/golden/stored.h"
#include "assay/golden/verify.h"
#include "assay/properties/catalogue.h"
#include "assay/report/text.h"

namespace assay::golden {
namespace {

Vector named(const std::string& path) {
  static const std::vector<Vector> vectors = stored_vectors();
  const std::filesystem::path file = path + ".safetensors";
  return vectors.at(std::ranges::find(vectors, file, path_of) - vectors.begin());
}

Report verified(const Kernel& kernel, const Vector& vector) {
  const Target target = make_target(kernel);
  LocalRunner runner(target);
  return verify(target, runner, {vector});
}

// Returns the vector's answers, in the plain layout, after adding 1 to one element.
Report verified_with_change(const Vector& vector, const std::string& tensor, int64_t index) {
  TensorMap answers = vector.expected.front();
  if (!tensor.empty()) {
    answers[tensor] = answers.at(tensor).clone();
    answers[tensor].set(index, answers[tensor].get(index) + 1);
  }
  const std::string declaration = R"({"precision": "fp32", "op": ")" + vector.op + R"("})";
  Kernel kernel;
  kernel.functions.name = "recital";
  kernel.functions.declaration = declaration.c_str();
  kernel.functions.context = &answers;
  kernel.functions.run = [](void* context, const assay_call* call) {
    for (const auto& [name, answer] : *static_cast<TensorMap*>(context)) {
      const assay_tensor* to = assay_find_tensor(call, name.c_str());
      std::ranges::copy(answer.to(static_cast<DType>(to->dtype)).bytes(),
                        static_cast<std::byte*>(to->data));
    }
    return ASSAY_OK;
  };
  return verified(kernel, vector);
}

TEST(UnbudgetedOutputs, AreJudgedByTheOperationOrToTheBit) {
  const auto summary = [](const char* path, const char* tensor, int64_t index) {
    const Report report = verified_with_change(named(path), tensor, index);
    return report.status() == Status::passed ? "passed" : report.failures.at(0).summary;
  };
  using testing::HasSubstr;
  EXPECT_EQ(summary("pace.decode/slots", "", 0), "passed");
  EXPECT_THAT(summary("pace.decode/slots", "o", 0), HasSubstr("rounding explains"));
  EXPECT_THAT(summary("pace.decode/slots", "codes", 256), HasSubstr("no tie explains"));
  EXPECT_THAT(summary("pace.decode/slots", "codes", 0), HasSubstr("slot 0 of codes"));
  EXPECT_EQ(summary("pace.dequantize/pace-4-8", "", 0), "passed");
  EXPECT_THAT(summary("pace.dequantize/pace-4-8", "dequantized", 7),
              HasSubstr("nothing is rounded"));
}

TEST(UnbudgetedOutputs, MustBeListedInTheFile) {
  TensorFile file = to_file(named("pace.quantize/ties"));
  EXPECT_EQ(file.metadata.at("unbudgeted"), "codes dequantized scales zero_points");
  file.metadata["unbudgeted"] = "codes dequantized zero_points";
  EXPECT_REJECTED(from_file(file), "scales lacks a budget");
  EXPECT_FALSE(to_file(named("delta.decode/slots")).metadata.contains("unbudgeted"));
}

TEST(PaceVectors, EachCatchesTheFaultsThatItIsFor) {
  const std::map<std::string, std::vector<std::string>> faults{
      {"quantize/pace-4", {"wrong-axis", "codes-before-scale"}},
      {"quantize/pace-4-8", {"wide-heads-ignored"}},
      {"quantize/ties", {"ties-away", "reciprocal"}},
      {"quantize/scale-range", {"empty-group", "normal-scales-only", "uncapped-scale"}},
      {"quantize/one-sided", {"range-without-zero"}},
      {"quantize/free-range", {"free-range-ignored", "fp32-scales-ignored"}},
      {"quantize/non-finite", {"nan-passed-over"}},
      {"quantize/dsq", {"dsq-without-root"}},
      {"quantize/damp-8", {"rotate-ignored", "wide-rows-ignored"}},
      {"quantize/hand-symmetric", {"ties-away", "empty-group"}},
      {"quantize/hand-affine", {"range-without-zero"}},
      {"dequantize/pace-4", {"scales-transposed"}},
      {"dequantize/pace-4-8", {"zero-point-ignored", "zero-point-after-scale"}},
      {"dequantize/scale-range", {"subnormal-scale-as-zero", "product-in-fp16"}},
      {"dequantize/dsq", {"scale-through-bf16"}},
      {"dequantize/damp-8", {"rotate-ignored", "wide-rows-ignored"}},
      {"dequantize/hand-rotation", {"rotate-ignored"}},
      {"prefill/pace-4", {"swapped-nibbles", "wrong-axis"}},
      {"prefill/pace-4-8", {"wide-heads-ignored"}},
      {"prefill/head-mapping", {"tiled-heads"}},
      {"prefill/slots", {"slot-is-sequence", "padding-on-slot-zero"}},
      {"prefill/intervals", {"rounds-late", "never-rounds", "counts-from-batch"}},
      {"prefill/buffers", {"buffer-left", "buffer-ignored", "empty-skipped"}},
      {"prefill/fresh", {"fresh-ignored", "fresh-by-factor"}},
      {"prefill/hand-interval", {"rounds-late", "never-rounds"}},
      {"decode/pace-4", {"rounded-key-in-step", "output-from-rounded-entry", "swapped-nibbles"}},
      {"decode/pace-4-8", {"wide-heads-ignored", "unrounded-key-in-step", "key-not-renormalised"}},
      {"decode/head-mapping", {"tiled-heads"}},
      {"decode/slots", {"slot-is-sequence", "padding-on-slot-zero"}},
      {"decode/phases", {"flush-early", "flush-late", "stale-entry-read", "gate-not-reset"}},
      {"decode/resets", {"factored-decay", "unclamped-gate"}},
      {"decode/hand-period", {"output-from-rounded-entry", "flush-late", "newest-entry-dropped"}}};
  for (const auto& [path, names] : faults) {
    const std::string prefix =
        bundled_plugin("planted").string() + ":pace-" + path.substr(0, path.find('/')) + "-";
    for (const std::string& name : names) {
      const Report report = verified(load_kernels(prefix + name).front(), named("pace." + path));
      EXPECT_EQ(report.status(), Status::failed) << path << ", " << name << "\n" << to_text(report);
    }
  }
}

}  // namespace
}  // namespace assay::golden
