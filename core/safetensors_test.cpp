#include "assay/core/safetensors.h"

#include <sstream>

#include "assay/core/testing.h"

namespace assay {
namespace {

TensorFile read_bytes(const std::string& bytes) {
  std::istringstream stream(bytes);
  return read_safetensors(stream, bytes.size());
}

std::string with_header(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\0');
}

TEST(Safetensors, ReadsWhatItWritesAndNoPrefixOfIt) {
  const TensorFile file{.tensors = {{"a", Tensor(DType::bf16, {3}, {1, -2, 0.5})},
                                    {"empty", Tensor(DType::fp32, {0, 4})},
                                    {"scalar", Tensor(DType::int64, {}, {7})}},
                        .metadata = {{"note", "é"}}};
  std::ostringstream stream;
  write_safetensors(stream, file);
  const std::string bytes = stream.str();

  const TensorFile back = read_bytes(bytes);
  EXPECT_EQ(back.metadata, file.metadata);
  ASSERT_EQ(back.tensors.size(), 3U);
  for (const auto& [name, tensor] : file.tensors)
    EXPECT_TRUE(same_bits(back.tensors.at(name), tensor));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_REJECTED(read_bytes(bytes.substr(0, size)), "truncated");
  }
}

TEST(Safetensors, NamesTheTensorThatIsMalformed) {
  const auto read_entry = [](const std::string& entry) {
    read_bytes(with_header(R"({"x": )" + entry + "}", 8));
  };
  EXPECT_REJECTED(read_entry(R"({"dtype": "F32", "shape": [3], "data_offsets": [0, 8]})"),
                  "tensor x: shape [3] needs 12 bytes");
  EXPECT_REJECTED(read_entry(R"({"dtype": "C64", "shape": [1], "data_offsets": [0, 8]})"),
                  "tensor x: assay does not read the type C64");
  EXPECT_REJECTED(read_entry(R"({"dtype": "F32", "shape": [1], "data_offsets": [4, 8]})"),
                  "tensor x overlaps another or follows a gap");
  EXPECT_REJECTED(read_entry("3"), "tensor x");
}

TEST(Safetensors, RefusesAFilePastALimitFromItsHeaderAlone) {
  const auto read_as = [](const std::string& bytes, uint64_t claimed_size) {
    std::istringstream stream(bytes);
    read_safetensors(stream, claimed_size);
  };
  const std::string terabyte =
      R"({"x": {"dtype": "U8", "shape": [1099511627776], "data_offsets": [0, 1099511627776]}})";
  const std::string nine_axes =
      R"({"x": {"dtype": "U8", "shape": [1,1,1,1,1,1,1,1,1], "data_offsets": [0, 1]}})";
  EXPECT_REJECTED(read_as(with_header(terabyte, 0), uint64_t{1} << 41), "would take 1024 GiB");
  EXPECT_REJECTED(read_bytes(with_header(nine_axes, 1)), "9 axes, and the limit is 8");
  EXPECT_REJECTED(read_as(std::string("\1\0\0\1\0\0\0\0", 8), 1 << 30), "over the limit");
}

TEST(Safetensors, SaysWhatElseAFileIs) {
  EXPECT_REJECTED(read_bytes("PK\3\4 and so on"), "zip archive");
  EXPECT_REJECTED(read_bytes("\x93NUMPY and so on"), "numpy.savez");
}

}  // namespace
}  // namespace assay
