#include "assay/reference/pace/scheme.h"

#include "assay/core/testing.h"
#include "assay/drift/accounting.h"

namespace assay::pace::drift {
namespace {

constexpr ModelShape kQwen4B{24, 16, 32, 128, 128};

ResidentBits bits_of(const std::string& text) {
  return resident_bits(Scheme::parse(text), kQwen4B);
}

TEST(Scheme, AnAblationChangesOnlyItsParts) {
  const Settings changes{{"axis", std::string("value")}, {"key_bits", int64_t{16}}};
  EXPECT_EQ(Scheme::parse("pace-4-8:axis=value,key_bits=16").parts(),
            Scheme::parse("pace-4-8").parts().with(changes));
  EXPECT_EQ(Scheme::parse("int4:group=64").parts(), Scheme::parse("pace-4").parts());
}

TEST(Scheme, SaysWhatIsWrongWithAText) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"pace4", "the schemes are bf16, "},
           {"int4:axis", "'axis' is not PART=VALUE"},
           {"int4:colour=red", "scheme int4:colour=red: unknown option colour"},
           {"int4:bits=4,bits=5", "bits is given twice"},
           {"int4:bits=9", "bits is 9"},
           {"int4:period=0", "period is 0"},
           {"int4:period=[1]", "period must be"},
           {"int4:key_bits=12", "key_bits is 12"},
           {"int4:wide=rows", "along the value axis"},
           {"pace-4-8:wide_bits=16", "only rows"},
           {"pace-4:ranking=authors", "ranking would have no effect"},
           {"bf16:group=32", "group would have no effect"}}) {
    EXPECT_REJECTED(Scheme::parse(text), cause);
  }
}

TEST(Scheme, MustFitTheModel) {
  EXPECT_REJECTED(Scheme::parse("pace-4").require_fit({1, 1, 1, 96, 128}),
                  "scheme pace-4: the group size 64 does not divide the key axis");
  EXPECT_REJECTED(Scheme::parse("pace-4-8:ranking=authors").require_fit({1, 1, 1, 64, 48}),
                  "does not divide the value axis");
  EXPECT_REJECTED(Scheme::parse("pace-4-8:rotate_wide=true").require_fit({1, 1, 1, 96, 96}),
                  "power of two");
  EXPECT_REJECTED(Scheme::parse("damp-4").require_fit({1, 1, 1, 16, 64}),
                  "32 rows, and there are 16");
}

TEST(Scheme, AQuarterIsAtLeastOne) {
  for (const auto& [heads, wide] : std::map<int, int>{{1, 1}, {2, 1}, {6, 2}, {10, 2}, {48, 12}})
    EXPECT_EQ(quarter_of(heads), wide);
}

TEST(Accounting, GivesThePapersFigures) {
  struct Figures {
    double resident;
    double printed;
  };
  for (const auto& [text, figures] :
       std::map<std::string, Figures>{{"int4:period=1", {4.60, 4.60}},
                                      {"int4", {5.28, 5.28}},
                                      {"int4:period=32", {7.61, 7.64}},
                                      {"pace-4", {5.03, 5.03}},
                                      {"dsq", {5.03, 5.03}},
                                      {"pace-4-8", {6.80, 6.82}},
                                      {"damp-4", {6.43, 6.44}},
                                      {"damp-8", {9.66, 9.90}}}) {
    EXPECT_NEAR(bits_of(text).resident, figures.resident, 0.005) << text;
    EXPECT_EQ(bits_of(text).printed, figures.printed) << text;
  }
  // 8 entries of half a key, a value and a gate; then one and a half scales more.
  EXPECT_EQ(bits_of("int4").formula, 4.5 + 8 * (512 + 1024 + 32) / 16384.0);
  EXPECT_EQ(bits_of("int4").resident, bits_of("int4").formula + 8 * 24 / 16384.0);
  EXPECT_EQ(bits_of("pace-4-8").state, 0.75 * (4 + 20 / 32.0) + 0.25 * (8 + 24 / 32.0));
  EXPECT_EQ(bits_of("damp-8:free_range=true").resident, 9.875);
  EXPECT_EQ(bits_of("pace-4:period=4").printed, std::nullopt);
}

TEST(Accounting, ThePackedLayoutWastesUnderTwoPercent) {
  for (const char* text : {"pace-4", "pace-4-8", "int8", "int4:period=1", "int4:period=32"}) {
    const ResidentBits bits = bits_of(text);
    EXPECT_GE(bits.allocated.value(), bits.resident) << text;
    EXPECT_LE(bits.allocated.value(), 1.02 * bits.resident) << text;
  }
  EXPECT_EQ(bits_of("bf16").sequence_bytes, 24 * 32 * 128 * 128 * 2);
  EXPECT_EQ(bits_of("dsq").allocated, std::nullopt);
}

TEST(Accounting, TheShareOfMemoryCountsEverySequence) {
  // 48 MiB for each of 64 sequences, beside 9 GiB of weights.
  EXPECT_EQ(memory_share(bits_of("fp32"), kQwen4B, 64, 9 * 0x1p30), 0.25);
}

}  // namespace
}  // namespace assay::pace::drift
