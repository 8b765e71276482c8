#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace assay {

// The user's input is at fault. The message names the tensor, file or flag, and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace assay
