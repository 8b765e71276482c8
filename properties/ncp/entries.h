// What the table of NCP's operations is written with.
#pragma once

#include "assay/properties/norm_conventions.h"
#include "assay/reference/ncp/operations.h"

namespace assay::ncp {

struct Entry {
  // Without "ncp." in its name. It lists only those axes that differ from NCP's usual ones, and is
  // packed if it has cu_seqlens.
  Operation operation;
  Compute compute;
  bool is_linear = false;  // Its backward pass then reads none of its inputs.
};
using Entries = std::vector<Entry>;
using In = const Arguments&;

Entries concept_path();
Entries losses();
Entries routes();
Entries block_parts();
Entries optimizers();

// The axis that this symbol stands for throughout NCP.
Axis usual_axis(const std::string& symbol);
// Adds those that the operation's tensors and products have.
void add_axes(Operation& operation);

inline TensorSpec rows(const char* name, const char* axes) {
  return {name, axes, Kind::activation};
}
inline TensorSpec offsets() { return {"cu_seqlens", {}, Kind::offsets}; }
inline TensorSpec stopped(TensorSpec spec) {
  spec.has_gradient = false;
  return spec;
}
inline Option flag(const char* name, bool fallback = false) {
  return {name, {false, true}, fallback};
}
inline Option span() { return {.name = "span", .choices = as_values({1, 2, 3, 4, 8}), .least = 1}; }
inline Documents documents_of(In a) { return Documents(a.problem.lengths); }

}  // namespace assay::ncp
