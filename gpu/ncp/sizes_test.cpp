// Sizes that a check does not reach: more rows than blocks, and the limits of each kernel.
#include <gmock/gmock.h>

#include "assay/gpu/testing.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/tester.h"

namespace assay::gpu {
namespace {

struct Sized {
  std::string kernel;
  Settings knobs;
};

Settings sizes(std::initializer_list<std::pair<const char*, int64_t>> extents) {
  Settings knobs;
  for (const auto& [name, extent] : extents) knobs.set(name, extent);
  return knobs;
}

Settings documents(const Integers& lengths, const Settings& others) {
  return others.with({{"lengths", lengths}, {"packed", true}});
}

std::vector<Sized> all_sizes() {
  std::vector<Sized> all;
  const auto add = [&](const std::vector<std::string>& names, const std::vector<Settings>& cases) {
    for (const std::string& name : names) {
      for (const Settings& knobs : cases) {
        all.push_back({"ncp-" + name, knobs});
        if (name != "assign" && name != "muon" && name != "adamw")
          all.push_back({"ncp-" + name + "-backward", knobs});
      }
    }
  };
  add({"irc", "crc", "attn-res"}, {sizes({{"tokens", 35000}, {"width", 8}, {"sources", 3}}),
                                   sizes({{"tokens", 2200}, {"width", 1024}, {"sources", 2}}),
                                   sizes({{"tokens", 280}, {"width", 4096}, {"sources", 15}}),
                                   sizes({{"tokens", 3}, {"width", 8192}, {"sources", 32}}),
                                   sizes({{"tokens", 3}, {"width", 8184}, {"sources", 17}})});
  add({"rms-norm", "layer-norm", "swiglu"},
      {sizes({{"tokens", 9000}, {"width", 8}}), sizes({{"tokens", 3}, {"width", 8192}})});
  add({"norm-rope"}, {documents({9000, 0, 3}, sizes({{"heads", 2}, {"head_width", 16}})),
                      documents({5}, sizes({{"heads", 16}, {"head_width", 512}}))});
  // With so many segments one block has all of a segment's tiles.
  add({"assign", "mixture", "vq-loss"},
      {sizes({{"concepts", 4300}, {"segments", 67}, {"codewords", 8}, {"channels", 8}}),
       sizes({{"concepts", 300}, {"segments", 2}, {"codewords", 128}, {"channels", 128}}),
       sizes({{"concepts", 2700}, {"segments", 1}, {"codewords", 72}, {"channels", 88}})});
  add({"vq-loss"},
      {sizes({{"concepts", 700}, {"segments", 35}, {"codewords", 130}, {"channels", 136}})});
  // The third row is longer than a cluster's shared memory.
  add({"cross-entropy"}, {documents({4}, sizes({{"vocabulary", 100278}})),
                          documents({4}, sizes({{"vocabulary", 250007}})),
                          documents({3}, sizes({{"vocabulary", 1000003}})),
                          documents({9000, 2}, sizes({{"vocabulary", 11}}))});
  Integers lengths(2500);
  for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = static_cast<int64_t>(i * i % 23);
  add({"pool", "shift", "inject"}, {documents(lengths, sizes({{"width", 8}}))});
  add({"concept-loss"}, {documents(lengths, {})});
  add({"muon", "adamw"}, {sizes({{"rows", 300}, {"columns", 70}})});
  return all;
}

void expect_to_pass(const Target& kernel, const Case& one) {
  LocalRunner runner(kernel);
  const Verdict verdict = Tester(kernel, runner).test(one);
  EXPECT_EQ(verdict.outcome, Outcome::passed)
      << one.recipe.knobs.text("dtype") << ": " << verdict.finding.summary << "; "
      << verdict.finding.where;
}

class NcpSizes : public GpuTest, public testing::WithParamInterface<Sized> {};

TEST_P(NcpSizes, PassInEveryType) {
  const Target kernel = make_target(load_kernels(GetParam().kernel).front());
  for (const std::string type : {"bf16", "fp16", "fp32"}) {
    expect_to_pass(kernel,
                   case_of(kernel.declaration, "long", GetParam().knobs.with({{"dtype", type}})));
  }
}

INSTANTIATE_TEST_SUITE_P(, NcpSizes, testing::ValuesIn(all_sizes()), [](const auto& sized) {
  std::string name = sized.param.kernel + "_" + std::to_string(sized.index);
  std::ranges::replace(name, '-', '_');
  return name;
});

std::vector<Kernel> ncp_kernels() {
  std::vector<Kernel> kernels = built_in_kernels("cuda");
  std::erase_if(kernels, [](const Kernel& kernel) { return !kernel.address.starts_with("ncp-"); });
  return kernels;
}

class NcpPaths : public GpuTest, public testing::WithParamInterface<Kernel> {};

// Every way to reach a row, in cases few enough for the sanitizers.
TEST_P(NcpPaths, Pass) {
  const Target kernel = make_target(GetParam());
  for (int64_t index = 0; index < 4; ++index)
    expect_to_pass(kernel, case_of(kernel.declaration, "model-sizes", {}, index));
  for (const std::string layout : {"padded", "unaligned"})
    expect_to_pass(kernel, case_of(kernel.declaration, "long", {{"layout", layout}}, 1));
}

INSTANTIATE_TEST_SUITE_P(, NcpPaths, testing::ValuesIn(ncp_kernels()));

}  // namespace
}  // namespace assay::gpu
