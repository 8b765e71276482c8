// The work of one head, written out update by update. Constructions are made of these.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "assay/reference/delta/theory/group.h"

namespace assay::delta {

using Point = std::vector<double>;
using Points = std::vector<Point>;

struct Update {
  Point key;  // Of length 1, or the program says otherwise.
  double beta = 2;
  Point value{};  // Empty: zeros.
};

struct Step {
  std::vector<Update> updates{};
  double log_gate = 0;
};

struct Program {
  Points initial_state;  // Its rows.
  Point query;           // The same at every step. The scale is 1.
  std::vector<Step> steps{};
};

struct ProgramResult {
  Points outputs;  // One for each step.
  Points final_state;
};

// The reference, or a kernel.
using Solver = std::function<ProgramResult(const Program&)>;

double dot(const Point& a, const Point& b);
Point unit_vector(int64_t size, int64_t index);
Points identity_matrix(int64_t size);
// The index of the image that points most nearly as `output` does, or −1 if that is not finite.
// The images must have one length.
int64_t nearest(const Points& images, const Point& output);

enum class SwapKeys : uint8_t {
  unit,   // (e_a − e_b)/√2 with β = 2.
  exact,  // e_a − e_b with β = 1. No type rounds these, but `l2norm` must be off.
};

// Exchanges two rows of the state.
Update swap_update(int64_t size, Swap swap, SwapKeys keys = SwapKeys::unit);

}  // namespace assay::delta
