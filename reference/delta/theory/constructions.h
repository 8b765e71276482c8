// Delta layers that follow a group or an automaton, with no training.
//
// Each turns a word into programs, and decodes their outputs. Between layers there are only
// look-ups. The right answers come from the group's or the automaton's own table.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/reference/delta/theory/program.h"

namespace assay::delta {

struct Construction {
  int64_t symbols;  // A word is made of 0 to symbols − 1.
  int64_t updates;  // The most in any step of any layer.
  int64_t size;     // The largest K or V of any layer.
  std::function<Integers(const Integers& word)> answers;
  // One for each symbol. −1 where an output could not be decoded.
  std::function<Integers(const Integers& word, const Solver&)> run;
};

// S_m in one layer of m − 1 updates, each of which swaps two rows.
Construction by_swaps(int64_t degree, SwapKeys keys = SwapKeys::unit);

// In one layer of 2 updates, since a rotation of the plane or of space is two reflections.
Construction cyclic_rotations(int64_t order);  // Z_m
Construction cube_rotations();                 // S₄
Construction dodecahedron_rotations();         // A₅
// Z₂ with 1 update.
Construction parity();

// S_m with any number of updates: 3 layers, or 4 for 1 update.
Construction by_depth(int64_t degree, int64_t updates);

// One automaton of a cascade. On each symbol it permutes its states, or resets to one.
struct CascadeLevel {
  int64_t states;
  int64_t start;
  // The state that each state goes to, given the states of the levels below before the symbol.
  std::function<Integers(int64_t symbol, const Integers& below)> transition;
};

// One layer for each level. An answer is the levels' states as digits, the first level's lowest.
// `run` throws InputError for a transition that is neither a permutation nor a reset.
Construction cascade(int64_t symbols, const std::vector<CascadeLevel>& levels);

// --- What the constructions share.

// The updates of each of some orthogonal maps, and where each takes a query that tells them apart.
struct Reflections {
  // Takes the updates of each map.
  Reflections(std::vector<Step> of_each, int64_t size);

  // From the identity: the number of the map that the word has made after each symbol.
  Integers follow(const Integers& word, const Solver& solve) const;
  // The same for any steps that stay among the maps.
  Integers decode(std::vector<Step> taken, const Solver& solve) const;

  std::vector<Step> steps;
  Point query;
  Points images;
};

// Turns the plane by 2π · turns / order.
Step plane_rotation(int64_t turns, int64_t order);
Reflections swap_reflections(const Group& group, SwapKeys keys);

}  // namespace assay::delta
