// Kernels for PACE's operations that differ from the built-in CPU ones in one step each.
#pragma once

#include <string>
#include <vector>

#include "assay/cpu/pace/kernels.h"
#include "assay/properties/engine/target.h"

namespace assay::pace::planted {

using Run = decltype(assay_kernel::run);

// What a kernel keeps between calls. Its `run` gets it as the context.
struct Memory {
  int64_t calls = 0;
  const void* address = nullptr;
  std::vector<std::byte> bytes{};
};

struct Fault {
  const char* kind;
  const char* name;
  const char* summary;
  Run run;
  bool needs_packed = false;  // It lies in code that the plain layout does not reach.
};

struct CorrectKernel {
  const char* name;
  Run run;
  PrecisionClass precision = PrecisionClass::fp32;
};

struct Planting {
  const char* op;
  const char* prefix;  // Of its kernels' names.
  Run sound;
  bool packed;
  PrecisionClass precision;  // That such kernels usually have.
  std::vector<std::string> promises;
  std::vector<Fault> faults;
  std::vector<CorrectKernel> correct_kernels;
};

const Planting& quantize_planting();
const Planting& dequantize_planting();
const Planting& prefill_planting();
const Planting& decode_planting();

std::vector<CorrectKernel> correct_quantizers();
std::vector<CorrectKernel> correct_dequantizers();
std::vector<CorrectKernel> correct_prefills();
std::vector<CorrectKernel> correct_decodes();

// A kernel with no history.
Kernel kernel_of(const Planting& planting, const std::string& name, Run run,
                 PrecisionClass precision, bool needs_packed = false);
// Each operation's "sound", and its faulty kernels.
std::vector<Kernel> plugin_kernels();
// Both lists, by kind.
std::vector<Fault> merged(std::vector<Fault> own, const std::vector<Fault>& shared);

}  // namespace assay::pace::planted
