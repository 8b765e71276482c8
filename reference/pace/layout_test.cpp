#include "assay/reference/pace/layout.h"

#include <gmock/gmock.h>

#include "assay/reference/pace/schedule.h"
#include "assay/reference/pace/testing.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

// Each list starts on the next multiple of 16.
std::vector<double> in_parts(const std::vector<std::vector<double>>& parts) {
  std::vector<double> bytes;
  for (const std::vector<double>& part : parts) {
    bytes.insert(bytes.end(), part.begin(), part.end());
    bytes.resize((bytes.size() + 15) / 16 * 16);
  }
  return bytes;
}

std::vector<double> packed_bytes(const Settings& options, const Record& record) {
  const PoolFormat format = PoolFormat::parse({}, options, 1, 1, {4, 2});
  Pool pool(format, zeros_of(Pool::types(format, 1, true)));
  pool.write(0, 0, record);
  return pool.tensors().at("pool").values();
}

// In fp16, 0.5 is 0x3800, 1 is 0x3c00, 2 is 0x4000 and 4 is 0x4400. In fp32, -1 is 0xbf800000.
TEST(Layout, ASymmetricSlotHasTheseBytes) {
  const Record record{{.codes = {1, -1, 2, -2, 3, -3, 7, -7},
                       .scales = {1, 2, 0.5, 4},
                       .zero_points = {0, 0, 0, 0}},
                      {{.key = {{127, -127, 0, 1}, 0.5}, .value = {{-5, 127}, 2}, .gate = -1}}};
  EXPECT_EQ(packed_bytes({{"group", int64_t{2}}, {"period", int64_t{2}}}, record),
            in_parts({{0xa9, 0xfb, 0x67, 0x15},  // Codes plus 8, column by column, low half first.
                      {0, 0x3c, 0, 0x38, 0, 0x40, 0, 0x44},                 // Their scales.
                      {1, 0, 0, 0, 0, 0, 0x80, 0xbf, 0, 0, 0, 0, 0, 0x40},  // Held, gates, scales.
                      {123, 255},                                           // Values plus 128.
                      {0, 0x38},                                            // The keys' scales.
                      {255, 1, 128, 129}}));
}

// In bf16, 1 is 0x3f80 and -2 is 0xc000.
TEST(Layout, AnAffineSlotOfThreeBitsHasTheseBytes) {
  const Record record{
      {.codes = {0, 1, 2, 3, 4, 5, 6, 7}, .scales = {1, 2, 0.5, 4}, .zero_points = {7, 0, 1, 2}},
      {{.key = {{7, -7, 0, 1}, 1}, .value = {{1, -2}}, .gate = -1}}};
  const Settings options{{"bits", int64_t{3}},       {"grid", "affine"s},
                         {"axis", "value"s},         {"group", int64_t{2}},
                         {"period", int64_t{2}},     {"key_bits", int64_t{4}},
                         {"value_bits", int64_t{16}}};
  EXPECT_EQ(packed_bytes(options, record),
            in_parts({{0b10'001'000, 0b1'100'011'0, 0b111'110'10},  // Codes, row by row.
                      {0, 0x3c, 0, 0x40, 0, 0x38, 0, 0x44},         // Their scales.
                      {0b01'000'111, 0b010'0},                      // Their zero points.
                      {1, 0, 0, 0, 0, 0, 0x80, 0xbf},               // Held, and gates.
                      {0x80, 0x3f, 0, 0xc0},                        // Values.
                      {0, 0x3c},                                    // The keys' scales.
                      {0x1f, 0x98}}));
}

TEST(Layout, APoolComesBackFromItForEveryWidth) {
  for (int64_t bits = 2; bits <= 8; ++bits) {
    const Settings options =
        samples::small_options().with({{"bits", bits},
                                       {"key_bits", 10 - bits},
                                       {"value_bits", bits == 5 ? 16 : bits},
                                       {"grid", bits % 2 == 0 ? "affine"s : "symmetric"s},
                                       {"axis", bits % 3 == 0 ? "value"s : "key"s}});
    TensorMap results = samples::with_pool({}, options);
    for (uint64_t token = 0; token < 5; ++token)
      results = solve({Phase::decode, samples::after(results, samples::tokens(token, 1)), options});
    const Pool plain = *Pool::find(PoolFormat::parse({}, options, 1, 2, {8, 16}), results, false);
    const Pool back = plain.in_layout(true).in_layout(false);
    for (const auto& [name, tensor] : plain.tensors())
      EXPECT_TRUE(same_bits(tensor, back.tensors().at(name))) << name << ", " << bits << " bits";
  }
}

// The paper's figures are for K = V = 128, and two value heads to a key head.
TEST(Layout, ASlotTakesWithinTwoPercentOfItsSchemesResidentBits) {
  const auto int4 = [](int64_t period) {
    return Settings{{"group", int64_t{32}}, {"period", period}};
  };
  const Settings mixed{{"grid", "affine"s},
                       {"group", int64_t{32}},
                       {"key_bits", int64_t{4}},
                       {"value_bits", int64_t{16}}};
  Tensor wide(DType::boolean, {32});
  for (int64_t head = 0; head < 32; head += 4) wide.set(head, 1);
  const auto bits_of = [](const Settings& options, const TensorMap& inputs = {}) {
    const SlotLayout layout(PoolFormat::parse(inputs, options, 16, 32, {128, 128}));
    return 8 * static_cast<double>(layout.bytes) / (32 * 128 * 128);
  };
  EXPECT_NEAR(bits_of({}) / 5.03, 1, 0.02);
  EXPECT_NEAR(bits_of(mixed, {{"wide", wide}}) / 6.82, 1, 0.02);
  EXPECT_NEAR(bits_of(int4(1)) / 4.60, 1, 0.02);
  EXPECT_NEAR(bits_of(int4(8)) / 5.28, 1, 0.02);
  EXPECT_NEAR(bits_of(int4(32)) / 7.64, 1, 0.02);
  EXPECT_NEAR(bits_of(int4(8).with({{"bits", int64_t{8}}})) / 9.28, 1, 0.02);
}

}  // namespace
}  // namespace assay::pace
