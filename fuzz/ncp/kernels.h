// A plain kernel for each of NCP's operations, forward and backward, with the faults it can have.
#pragma once

#include "assay/fuzz/ncp/job.h"

namespace assay::fuzz::ncp {

enum class Shows : uint8_t { always, forward, backward };

struct Planted {
  const char* name;
  const char* summary;
  Shows shows = Shows::always;
};

struct Emulated {
  const char* op;  // Without "_backward".
  void (*run)(const Job&);
  std::vector<Planted> faults;
};

std::vector<Emulated> concept_kernels();
std::vector<Emulated> loss_kernels();
std::vector<Emulated> routing_kernels();
std::vector<Emulated> block_kernels();
std::vector<Emulated> optimizer_kernels();
// Those of DeltaProduct's layer, which are written in the same way.
std::vector<Emulated> layer_kernels();

inline constexpr Planted kPhantomColumns{"phantom-columns", "a tile's padding scores 0"};
inline constexpr Planted kNoMaximum{"no-maximum", "the softmax does not take off the maximum"};
inline constexpr Planted kNarrowSums{"narrow-sums", "running sums are kept in bf16"};
inline constexpr Planted kAcrossDocuments{"across-documents", "nothing restarts at a document"};

}  // namespace assay::fuzz::ncp
