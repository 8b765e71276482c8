#include "assay/drift/capture.h"

#include "assay/core/safetensors.h"
#include "assay/core/scratch_folder.h"
#include "assay/drift/testing.h"

namespace assay::pace::drift {
namespace {

class CaptureTest : public ::testing::Test {
 protected:
  CaptureTest() {
    for (int call = 0; call < 4; ++call) put(call, {.tokens = 5});
  }
  void put(int call, const Synthetic& model) {
    for (const auto& [name, tensor] : model.inputs(call))
      file.tensors[fmt::format("call{}/{}", call, name)] = tensor;
  }
  std::optional<Capture> open(int64_t layers = 0, const Settings& options = {{"l2norm", true}}) {
    write_safetensors(folder / "real.safetensors", file);
    return Capture::open(folder / "real.safetensors", layers, options);
  }

  ScratchFolder folder;
  TensorFile file{.tensors = {},
                  .metadata = {{"format", "assay-capture"},
                               {"version", "1"},
                               {"op", "delta.prefill"},
                               {"contents", R"({"options": [{}, {}, {}, {}]})"}}};
};

TEST_F(CaptureTest, EachCallIsALayer) {
  const Capture capture = open().value();
  EXPECT_EQ(capture.model(), (ModelShape{4, 2, 4, 64, 32}));
  for (const int layer : {3, 0, 2}) {
    EXPECT_TRUE(same_bits(capture.layer(layer).sequences.at(0).call->v,
                          file.tensors.at(fmt::format("call{}/v", layer))));
  }
}

TEST_F(CaptureTest, CallsOfLaterRunsJoinTheirLayers) {
  for (const int call : {2, 3}) put(call, {.tokens = 9});
  EXPECT_REJECTED(open(), "layer 2 has 9 tokens");
  EXPECT_REJECTED(open(3), "4 calls cannot be shared among 3 layers");
  const Capture capture = open(2).value();
  EXPECT_EQ(capture.summary().tokens, 14);
  EXPECT_TRUE(same_bits(capture.layer(1).longest().call->v, file.tensors.at("call3/v")));
}

TEST_F(CaptureTest, BadValuesAreFoundAtOnce) {
  EXPECT_REJECTED(open(0, {}), "--option l2norm=true");
  file.tensors["call3/beta"].set(0, -1);
  EXPECT_REJECTED(open(), "real.safetensors: call 3: beta[0] holds -1");
  file.tensors["call2/g"].set(4, 0.9);
  EXPECT_REJECTED(open(), "call 2: g[1] holds 0.9, and must be the logarithm");
  file.tensors["call1/v"].set(512, NAN);
  EXPECT_REJECTED(open(), "call 1: v[4] holds nan");
}

TEST_F(CaptureTest, AGateOfMinusInfinityIsAReset) {
  file.tensors["call0/g"].set(0, -INFINITY);
  EXPECT_TRUE(std::isfinite(open()->log_decays()[0][0]));
}

TEST_F(CaptureTest, OtherFilesAreToldApart) {
  put(1, {.tokens = 5, .key_dim = 32});
  EXPECT_REJECTED(open(), "layer 1 has 2 key and 4 value heads of 32 × 32");
  put(0, {.tokens = 0});
  EXPECT_REJECTED(open(), "no tokens");
  put(4, {});
  EXPECT_REJECTED(open(), "belongs to none of its calls");
  file.metadata["version"] = "2";
  EXPECT_REJECTED(open(), "format version '2'");
  file.metadata.clear();
  EXPECT_FALSE(open());
}

}  // namespace
}  // namespace assay::pace::drift
