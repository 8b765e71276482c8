#include "assay/core/settings.h"

#include <nlohmann/json.hpp>

#include "assay/core/testing.h"

namespace assay {
namespace {

TEST(Settings, RefusesAnIntegerThatWouldWrap) {
  EXPECT_EQ(parse_value("9223372036854775807"), Value(INT64_MAX));
  EXPECT_REJECTED(parse_value("9223372036854775808"), "too large");
  EXPECT_REJECTED(parse_value("[1, 18446744073709551615]"), "too large");
}

TEST(Settings, LimitsNestingButNotBracketsInText) {
  const std::string opened(40, '[');
  EXPECT_REJECTED(parse_json_object(R"({"a": )" + opened, "x"), "x is nested more than 32 deep");
  EXPECT_EQ(parse_json_object(R"({"a": "\")" + opened + R"("})", "x").at("a"), '"' + opened);
}

}  // namespace
}  // namespace assay
