#include "assay/properties/engine/dialect.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "assay/core/error.h"

namespace assay {
namespace {

std::string own_name(const Contract& contract, const std::string& name) {
  if (contract.tensor(name) != nullptr) return name;
  std::string lower = name;
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (contract.tensor(lower) != nullptr) return lower;
  const Dialect& dialect = contract.outline().dialect;
  if (dialect.ambiguous.contains(lower)) {
    reject("{} is ambiguous: {}", name, dialect.ambiguous.at(lower));
  }
  return dialect.names.contains(lower) ? dialect.names.at(lower) : name;
}

Value scalar_value(const Tensor& scalar) {
  const double value = scalar.get(0);
  if (scalar.dtype() == DType::boolean) return value != 0;
  if (is_floating(scalar.dtype()) || std::abs(value) > 0x1p53) return value;
  return static_cast<int64_t>(value);
}

}  // namespace

Call understand(const Contract& contract, const Call& call) {
  std::map<std::string, std::string> given_as;
  const auto claim = [&](const std::string& name) {
    std::string own = own_name(contract, name);
    const auto [earlier, is_new] = given_as.emplace(own, name);
    if (!is_new) reject("{} and {} both stand for {}: keep one", earlier->second, name, own);
    return own;
  };
  Call result{.conventions = call.conventions};
  for (const auto& [name, value] : call.options) result.options.set(claim(name), value);
  for (const auto& [name, tensor] : call.inputs) {
    const std::string own = claim(name);
    const TensorSpec* spec = contract.tensor(own);
    if (spec == nullptr && tensor.shape().empty()) {
      result.options.set(own, scalar_value(tensor));
    } else if (spec == nullptr || spec->role != Role::output) {
      result.inputs[own] = tensor;
    }
  }
  if (const auto& fold_batch = contract.outline().dialect.fold_batch) fold_batch(result);
  return result;
}

}  // namespace assay
