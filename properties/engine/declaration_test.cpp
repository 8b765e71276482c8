#include "assay/properties/engine/declaration.h"

#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"

namespace assay {
namespace {

Declaration like_fla(const std::string& overrides) {
  return parse_declaration({R"({"like": "fla"})", overrides}, operations());
}

TEST(Declaration, LaterLayersOverrideThePreset) {
  const Declaration declared =
      like_fla(R"({"device": "cpu", "domain": {"dtype": null, "key_dim": {"multiple_of": 16}}})");
  EXPECT_EQ(declared.operation->name, "delta.prefill");
  EXPECT_EQ(declared.device, "cpu");
  EXPECT_TRUE(declared.precision.rounds.contains("normalised"));
  EXPECT_TRUE(declared.domain.allows("dtype", std::string("fp32")));
  EXPECT_TRUE(declared.domain.allows("key_dim", int64_t{48}));
  EXPECT_FALSE(declared.domain.allows("key_dim", int64_t{40}));
  EXPECT_FALSE(declared.domain.allows("key_dim", int64_t{512}));
}

TEST(Declaration, AMisspellingIsAnError) {
  EXPECT_REJECTED(like_fla(R"({"percision": "fp32"})"), "'percision'");
  EXPECT_REJECTED(like_fla(R"({"like": "flax"})"),
                  "fla, fla-product, flashqla, flashinfer, sglang, transformers");
  EXPECT_REJECTED(like_fla(R"({"op": "delta"})"), "unknown operation 'delta'");
  EXPECT_REJECTED(like_fla(R"({"domain": {"keydim": 64}})"), "'keydim'");
  EXPECT_REJECTED(like_fla(R"({"domain": {"dtype": "bfloat16"}})"), "bfloat16");
  EXPECT_REJECTED(like_fla(R"({"domain": {"key_dim": 0}})"), "key_dim the value 0");
  EXPECT_REJECTED(like_fla(R"({"domain": {"key_dim": {"min": 300}}})"), "empty");
  EXPECT_REJECTED(like_fla(R"({"domain": {"lengths": "long"}})"), "lengths");
  EXPECT_REJECTED(like_fla(R"({"conventions": {"state": "transposed"}})"), "kv or vk");
  EXPECT_REJECTED(like_fla(R"({"promises": ["fast"]})"), "'fast'");
  EXPECT_REJECTED(like_fla("[1]"), "not a JSON object");
  EXPECT_REJECTED(parse_declaration({"{}"}, operations()), "--op");
}

}  // namespace
}  // namespace assay
