// Cases and captures as safetensors files. docs/formats.md describes them.
#pragma once

#include <filesystem>
#include <vector>

#include "assay/core/safetensors.h"
#include "assay/properties/engine/contract.h"

namespace assay {

// A generated case that takes gigabytes is stored as its recipe alone.
TensorFile to_file(const Case& test_case);
// "slow-decay-3f2a81c4.safetensors". Equal cases get equal names.
std::string file_name(const Case& test_case);

// Reads a case, a capture, or a plain file of one call's inputs. `contract` is the operation that
// the file must be for; it may be null if the file names its own. Throws InputError, with the path.
//
// A capture's calls are unrelated, so each becomes a case of its own.
std::vector<Case> read_cases(const std::filesystem::path& path, const Contract* contract,
                             const std::vector<const Contract*>& contracts);

void write_capture(const std::filesystem::path& path, const Contract& contract, const Calls& calls);

}  // namespace assay
