#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "assay/core/device.h"
#include "assay/core/instruments.h"
#include "assay/core/plugin.h"

namespace assay {

// A plugin stays loaded until the process ends.
const assay_plugin& load_plugin(const std::filesystem::path& path);

// libassay_<name>.so, beside the program or library that holds this code.
std::filesystem::path bundled_plugin(const std::string& name);

// "cpu" or "cuda". Throws InputError if the machine has no such device.
Device open_device(const std::string& name);

// For timing on the device that open_device("cuda") has opened.
const Instruments& gpu_instruments();

// Why CUDA cannot be used here, or nothing if it can.
std::optional<std::string> why_no_gpu();

}  // namespace assay
