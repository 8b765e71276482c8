#include "assay/properties/ncp/cpu_kernels.h"

#include <algorithm>
#include <deque>

#include "assay/core/error.h"
#include "assay/properties/ncp/cases.h"

namespace assay::ncp {
namespace {

// On a full-size workload the reference would take hours, or all memory.
constexpr int64_t kMostRows = 2048;

Shape shape_of(const assay_tensor& view) { return {view.shape, view.shape + view.rank}; }
Shape strides_of(const assay_tensor& view) { return {view.strides, view.strides + view.rank}; }

Tensor load(const assay_tensor& view) {
  const Tensor tensor(static_cast<DType>(view.dtype), shape_of(view));
  copy_strided(tensor.shape(), size_of(tensor.dtype()), static_cast<const std::byte*>(view.data),
               strides_of(view), tensor.bytes().data(), contiguous_strides(tensor.shape()));
  return tensor;
}

void store(const Tensor& result, const assay_tensor& view) {
  if (result.shape() != shape_of(view)) {
    reject("{} has shape {}, but these inputs give {}", view.name, to_string(shape_of(view)),
           to_string(result.shape()));
  }
  const Tensor rounded = result.to(static_cast<DType>(view.dtype));
  copy_strided(rounded.shape(), size_of(rounded.dtype()), rounded.bytes().data(),
               contiguous_strides(rounded.shape()), static_cast<std::byte*>(view.data),
               strides_of(view));
}

// The tensor of this name, or those that have the name and a number, stacked.
std::optional<Tensor> gather(const assay_call& call, const std::string& name) {
  if (const assay_tensor* whole = assay_find_tensor(&call, name.c_str())) return load(*whole);
  std::vector<Tensor> parts;
  while (const assay_tensor* part =
             assay_find_tensor(&call, (name + std::to_string(parts.size())).c_str())) {
    Shape shape = shape_of(*part);
    shape.insert(shape.begin(), 1);
    parts.push_back(load(*part).reshaped(shape));
  }
  return parts.empty() ? std::nullopt : std::optional(concatenate(parts));
}

Value value_of(const Option& option, double number) {
  const Value& kind = option.choices.front();
  if (std::holds_alternative<std::string>(kind)) {
    return option.choices.at(static_cast<size_t>(number));
  }
  if (std::holds_alternative<bool>(kind)) return number != 0;
  if (std::holds_alternative<int64_t>(kind)) return static_cast<int64_t>(number);
  return number;
}

Call read_call(const Operation& operation, const assay_call& given) {
  Call call;
  for (const Input& input : operation.inputs) {
    if (const auto tensor = gather(given, input.name)) call.inputs[input.name] = *tensor;
  }
  if (const auto offsets = gather(given, "cu_seqlens")) call.inputs["cu_seqlens"] = *offsets;
  for (const assay_option& set : std::span(given.options, given.option_count)) {
    const auto option = std::ranges::find(operation.options, set.name, &Option::name);
    if (option != operation.options.end()) call.options.set(set.name, value_of(*option, set.value));
  }
  return call;
}

void compute(const Operation& operation, const Problem& problem, const assay_call& call) {
  for (const auto& [name, result] : solve(operation, problem, *fp64_tape())) {
    const assay_tensor* view = assay_find_tensor(&call, name.c_str());
    if (view == nullptr) reject("the output {} is missing", name);
    store(result, *view);
  }
}

char row_axis(const Operation& operation) {
  const std::string axes = free_axes(operation) + derived_axes(operation);
  return axes.at(axes.find_first_of("TMR"));
}

struct CpuKernel {
  explicit CpuKernel(const Operation& of)
      : operation(&of),
        name(of.name + "-cpu"),
        declaration(fmt::format(R"({{"op": "{}", "precision": "fp32", "promises": ["deterministic"],
                                    "domain": {{"{}": {{"max": {}}}}}}})",
                                of.name, size_name(row_axis(of)), kMostRows)) {
    std::ranges::replace_if(name, [](char c) { return c == '.' || c == '_'; }, '-');
  }

  const Operation* operation;
  std::string name;
  std::string declaration;
};

assay_status run(void* context, const assay_call* call) try {
  const Operation* operation = static_cast<CpuKernel*>(context)->operation;
  const Problem problem = parse(*operation, read_call(*operation, *call));
  compute(*operation, problem, *call);
  // In the table, a forward pass comes just before its backward pass.
  if (operation->is_backward && assay_find_tensor(call, "loss") != nullptr) {
    compute(*std::prev(operation), problem, *call);
  }
  return ASSAY_OK;
} catch (const InputError& error) {
  return assay_explain(call, ASSAY_DECLINED, error.what());
}

}  // namespace

std::span<const assay_kernel> cpu_kernels() {
  static std::deque<CpuKernel> held(operations().begin(), operations().end());
  static const std::vector<assay_kernel> kernels = [] {
    std::vector<assay_kernel> all;
    all.reserve(held.size());
    for (CpuKernel& kernel : held) {
      all.push_back({kernel.name.c_str(), kernel.declaration.c_str(), run, &kernel, nullptr,
                     nullptr, nullptr});
    }
    return all;
  }();
  return kernels;
}

}  // namespace assay::ncp
