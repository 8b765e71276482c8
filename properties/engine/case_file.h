// Cases and captures as safetensors files. docs/formats.md describes them.
#pragma once

#include <filesystem>
#include <vector>

#include "assay/core/safetensors.h"
#include "assay/properties/engine/operation.h"

namespace assay {

TensorFile to_file(const Case& test_case);
// "slow-decay-3f2a81c4.safetensors". Equal cases get equal names.
std::string file_name(const Case& test_case);

// Reads a case, a capture, a golden vector, or a plain file of one call's inputs. `operation` is
// the operation that the file must be for; it may be null if the file names its own. Throws
// InputError, with the path.
//
// A capture's calls are unrelated, so each becomes a case of its own.
std::vector<Case> read_cases(const std::filesystem::path& path, const Operation* operation,
                             const std::vector<const Operation*>& operations);
// The same, for the reference: floating-point inputs keep their type, though no kernel takes it.
// `options` override each call's own.
std::vector<Case> read_unrounded_cases(const std::filesystem::path& path,
                                       const Operation& operation, const Settings& options = {});
// What read_cases makes of a file's contents. `memory_limit` is in bytes.
std::vector<Case> cases_of_file(const TensorFile& file, const Operation* operation,
                                const std::vector<const Operation*>& operations,
                                double memory_limit);

void write_capture(const std::filesystem::path& path, const Operation& operation,
                   const Calls& calls);

// --- What the formats share. Reading throws InputError.

inline constexpr const char* kGoldenFormat = "assay-golden";

TensorFile file_of_calls(const char* format, const std::string& op, const Calls& calls);
Calls calls_of_file(const TensorFile& file);
const std::string& metadata_field(const TensorFile& file, const std::string& name);
// The tensors whose names start so, by the rest of their names.
TensorMap tensors_under(const TensorFile& file, const std::string& prefix);

}  // namespace assay
