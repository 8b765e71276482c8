// What every operation asks of its inputs. These throw InputError, naming the tensor and the cause.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay {

// `axes` is for the error, as in "[T, H, K]".
const Tensor& floating_tensor(const TensorMap& inputs, const std::string& name, size_t rank,
                              const char* axes);
Tensor shaped_tensor(const TensorMap& inputs, const std::string& name, const Shape& expected,
                     const char* axes);

// `what` is for the error, as in "one for each sequence".
std::vector<double> integer_list(const TensorMap& inputs, const std::string& name, int64_t count,
                                 const char* what);

// Of a tensor that must be a vector of integers, and back.
Integers integers_of(const Tensor& tensor, const std::string& name);
Tensor tensor_of(const Integers& values, DType dtype = DType::int64);

inline constexpr int64_t kIgnoredLabel = -100;
void require_labels(const Integers& labels, int64_t vocabulary);
// The offsets must rise from 0, and to `rows` if that is given.
Integers lengths_from(const Integers& cu_seqlens, std::optional<int64_t> rows);

void require_known_names(const TensorMap& inputs, const std::vector<std::string>& input_names,
                         const Settings& options, const std::vector<std::string>& option_names);
// Which of `choices` a convention is set to.
size_t convention_choice(const Settings& conventions, const std::string& name,
                         const std::vector<std::string>& choices);
size_t option_choice(const Settings& options, const std::string& name,
                     const std::vector<std::string>& choices);

}  // namespace assay
