// The operations and the kernels that come with assay, and the way to anyone else's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "assay/properties/engine/target.h"

namespace assay {

const std::vector<const Operation*>& operations();
// Adds a user's operation, or replaces the one that a user added under this name. Every operation
// lives until the process ends. Not while another thread uses assay. Throws InputError.
void add_operation(Operation operation);

// Those for "cpu" or for "cuda". None for CUDA if assay was built without nvcc.
std::vector<Kernel> built_in_kernels(const std::string& device);

// True for the name of a built-in kernel, and for "libmine.so" or "libmine.so:kernel".
bool is_native_address(const std::string& address);
// Every kernel at such an address. Throws InputError if there is none.
std::vector<Kernel> load_kernels(const std::string& address);

// `overrides` is JSON that changes the kernel's own declaration. Throws InputError.
Target make_target(const Kernel& kernel, const std::string& overrides = "{}",
                   const std::vector<const Operation*>& known = operations());

}  // namespace assay
