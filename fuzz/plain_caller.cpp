#include "assay/fuzz/plain_caller.h"

#include <algorithm>
#include <array>

#include "assay/properties/engine/guarded_buffer.h"

namespace assay::fuzz {

assay_tensor PlainCaller::place(const std::string& name, const Tensor& tensor) {
  // An allocator rounds sizes up, so a small overrun goes unseen.
  constexpr size_t kSlack = 512;
  auto& [kept_name, bytes] = *memory_.try_emplace(name).first;
  bytes.resize(std::max(bytes.size(), tensor.bytes().size() + kSlack));
  std::ranges::copy(tensor.bytes(), bytes.begin());
  assay_tensor view{};
  view.name = kept_name.c_str();
  view.data = bytes.data();
  view.dtype = static_cast<assay_dtype>(tensor.dtype());
  view.rank = static_cast<int32_t>(tensor.shape().size());
  std::ranges::copy(tensor.shape(), view.shape);
  std::ranges::copy(contiguous_strides(tensor.shape()), view.strides);
  return view;
}

TensorMap PlainCaller::run(const Call& call) {
  std::vector<assay_tensor> tensors;
  for (const auto& [name, tensor] : call.inputs) tensors.push_back(place(name, tensor));
  TensorMap outputs;
  for (const auto& [name, type] : operation_.outputs(call)) {
    outputs[name] = Tensor(type.dtype, type.shape);
    fill_with_poison(type.dtype, outputs[name].bytes());
    tensors.push_back(place(name, outputs[name]));
  }
  std::vector<assay_option> options;
  for (const auto& [name, value] : call.options) {
    options.push_back({name.c_str(), call.options.number(name)});
  }
  std::array<char, 256> message{};
  assay_call arguments{};
  arguments.tensors = tensors.data();
  arguments.tensor_count = tensors.size();
  arguments.options = options.data();
  arguments.option_count = options.size();
  arguments.message = message.data();
  arguments.message_capacity = message.size() - 1;
  if (kernel_.functions.run(kernel_.functions.context, &arguments) != ASSAY_OK) return {};
  for (const auto& [name, tensor] : outputs) {
    std::copy_n(memory_.at(name).begin(), tensor.bytes().size(), tensor.bytes().begin());
  }
  return outputs;
}

}  // namespace assay::fuzz
