#include "assay/core/tensor_reader.h"

#include <sstream>

#include "assay/core/safetensors.h"
#include "assay/core/testing.h"

namespace assay {
namespace {

TEST(TensorReader, ReadsAnyTensorsInAnyOrder) {
  const TensorFile file{.tensors = {{"a", Tensor(DType::fp64, {2}, {1, 2})},
                                    {"b", Tensor(DType::fp32, {3}, {3, 4, 5})},
                                    {"c", Tensor(DType::int8, {1}, {6})}},
                        .metadata = {{"note", "text"}}};
  std::stringstream stream;
  write_safetensors(stream, file);
  TensorReader reader(stream, stream.str().size());
  EXPECT_EQ(reader.metadata(), file.metadata);
  for (const size_t index : {2, 0, 0, 1, 2, 1}) {
    const TensorReader::Entry& entry = reader.entries().at(index);
    const TensorMap read = reader.read({entry});
    EXPECT_EQ(read.size(), 1);
    EXPECT_TRUE(same_bits(read.at(entry.name), file.tensors.at(entry.name)));
  }
}

}  // namespace
}  // namespace assay
