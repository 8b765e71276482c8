#include "assay/properties/engine/guarded_buffer.h"

#include <gtest/gtest.h>

#include <numeric>

#include "assay/core/strided_view.h"

namespace assay {
namespace {

TEST(GuardedBuffer, EveryLayoutPutsElementsWhereItsStridesSay) {
  std::vector<double> values(24);
  std::iota(values.begin(), values.end(), 0);
  const Tensor tensor(DType::bf16, {3, 2, 4}, values);
  for (const Value& name : layout_names()) {
    const LayoutChoice choice = LayoutChoice::from({{"layout", name}});
    GuardedBuffer buffer(Device::cpu(), tensor.dtype(), tensor.shape(), choice.layout);
    buffer.write(tensor);

    const assay_tensor described = buffer.view("x");
    assay_call call{};
    call.tensors = &described;
    call.tensor_count = 1;
    const StridedView view(call, "x");
    for (int i = 0; i < 24; ++i) EXPECT_EQ(view(i / 8, i / 4 % 2, i % 4), i) << to_string(name);
    EXPECT_EQ(view.offset(2, 1, 3) > int64_t{1} << 32, choice.is_far());
    EXPECT_TRUE(same_bits(buffer.read().tensor, tensor));
    EXPECT_FALSE(buffer.read().trespass);

    view.store(view.offset(2, 1, 3) + 1, 0);
    EXPECT_EQ(buffer.read().trespass, "past the end") << to_string(name);
  }
}

}  // namespace
}  // namespace assay
