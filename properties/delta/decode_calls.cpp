#include "assay/properties/delta/decode_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "assay/core/size_limits.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

DecodeProblem with_pool(Call call, const Tensor& pool) {
  call.inputs.try_emplace("pool", pool);
  return {call.inputs, call.options, call.conventions};
}

}  // namespace

DecodeProblem decode_problem_of(const Call& call) {
  if (call.inputs.contains("pool")) return with_pool(call, {});
  double slots = 0;
  for (const char* name : {"slots", "token_slots"}) {
    if (!call.inputs.contains(name)) continue;
    for (const double slot : call.inputs.at(name).values()) slots = std::max(slots, slot + 1);
  }
  const Tensor& v = floating_tensor(call.inputs, "v", 3, "[T·n, HV, V]");
  Shape shape{1, v.extent(1), floating_tensor(call.inputs, "q", 3, "[T, H, K]").extent(2),
              v.extent(2)};
  Settings conventions = call.conventions;
  PoolConventions::take(conventions);
  if (Conventions::parse(conventions).transposed_state) std::swap(shape[2], shape[3]);
  require_memory("a pool with those slots",
                 (slots + 1) * static_cast<double>(element_count(shape) + 1), case_memory_limit());
  shape[0] = static_cast<int64_t>(slots);
  return with_pool(call, Tensor(DType::bf16, shape));
}

Results decode_in_turn(const Calls& calls,
                       const std::function<TensorMap(const DecodeProblem&)>& decode) {
  Results results;
  for (const Call& call : calls) {
    results.push_back(decode(results.empty()
                                 ? DecodeProblem(call.inputs, call.options, call.conventions)
                                 : with_pool(call, results.back().at("pool"))));
  }
  return results;
}

std::optional<Complaint> changed_idle_slot(const Calls& calls, const Results& results) {
  for (size_t index = 0; index < calls.size(); ++index) {
    const DecodeProblem problem =
        with_pool(calls[index], index > 0 ? results[index - 1].at("pool") : Tensor());
    const auto before = problem.pool.bytes();
    const auto after = results[index].at("pool").bytes();
    std::vector<bool> may_change(problem.pool.extent(0));
    for (const DecodeProblem::Store& store : problem.stores) may_change[store.slot] = true;
    const size_t first =
        problem.conventions.slot_zero == PoolConventions::SlotZero::scratch ? 1 : 0;
    for (size_t slot = first; slot < may_change.size(); ++slot) {
      const size_t bytes = before.size() / may_change.size();
      if (may_change[slot] || std::memcmp(&before[slot * bytes], &after[slot * bytes], bytes) == 0)
        continue;
      return Complaint{
          "pool",
          fmt::format("the kernel changed slot {} of pool, where it was to store nothing", slot)};
    }
  }
  return std::nullopt;
}

Call with_reserved_slot(Call call, PoolConventions::SlotZero use) {
  for (auto& [name, tensor] : call.inputs) {
    if (name == "pool") {
      Shape shape = tensor.shape();
      shape[0] = 1;
      tensor = concatenate(
          {Tensor(tensor.dtype(), shape, std::vector<double>(element_count(shape), 3)), tensor});
    } else if (name == "slots" || name == "token_slots") {
      std::vector<double> slots = tensor.values();
      for (double& slot : slots)
        slot += slot >= 0 || use == PoolConventions::SlotZero::padding ? 1 : 0;
      tensor = Tensor(tensor.dtype(), tensor.shape(), slots);
    }
  }
  return call;
}

}  // namespace assay::delta
