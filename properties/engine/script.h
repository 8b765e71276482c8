// What a language binding needs to write a script that shows a failure without assay.
#pragma once

#include <filesystem>
#include <string>

#include "assay/properties/engine/shrink.h"

namespace assay {

// Returns the script's path, or "" where one call and stored numbers cannot show the failure.
// Throws InputError if it cannot be written.
//
// Kernel::write_script gets the tensors `input.NAME` in the kernel's conventions. For wrong numbers
// it also gets `truth.NAME`, and `allowed.NAME` with the largest RMS error of each row. The
// metadata `contents` is JSON, with the finding's `check`, `tensor`, `summary` and `line`, the
// call's `options`, the types of the `inputs`, their `layouts`, and the types and shapes of the
// `results`.
std::string write_script(const Tester& tester, const FailingCase& failing,
                         const std::filesystem::path& saved);

}  // namespace assay
