#include "assay/properties/delta/words.h"

#include <algorithm>

#include "assay/properties/delta/programs.h"
#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/sizes.h"
#include "assay/reference/delta/theory/tasks.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

struct WordFamily {
  std::string name;
  std::string summary;
  Construction construction;
  int64_t layers = 1;
  Settings needs{};
};

// A switch that symbols 0 and 1 set, under a counter modulo 3. Symbol 2 counts while the switch is
// on, and symbol 3 clears the counter.
Construction switched_counter() {
  const auto of_switch = [](int64_t symbol, const Integers&) {
    return symbol < 2 ? Integers{symbol, symbol} : Integers{0, 1};
  };
  const auto of_counter = [](int64_t symbol, const Integers& below) {
    if (symbol == 3) return Integers{0, 0, 0};
    return symbol == 2 && below[0] == 1 ? Integers{1, 2, 0} : Integers{0, 1, 2};
  };
  return cascade(4, {{2, 0, of_switch}, {3, 0, of_counter}});
}

const std::vector<WordFamily>& all_words() {
  static const std::vector<WordFamily> all{
      {"words-parity", "parity, by one reflection", parity()},
      {"words-z7", "Z7, by rotations of the plane", cyclic_rotations(7)},
      {"words-s3", "S3, by swaps of rows", by_swaps(3)},
      {"words-s4", "S4, by swaps of rows", by_swaps(4)},
      {"words-s5", "S5, by swaps of rows", by_swaps(5)},
      {"words-s5-exact",
       "S5, by swaps that no type rounds",
       by_swaps(5, SwapKeys::exact),
       1,
       {{"l2norm", false}}},
      {"words-cube", "S4, by the rotations of a cube", cube_rotations()},
      {"words-a5", "A5, by the rotations of a dodecahedron", dodecahedron_rotations()},
      {"words-deep-1", "S4 in four layers of one update", by_depth(4, 1), 4},
      {"words-deep-2", "S4 in three layers of two updates", by_depth(4, 2), 3},
      {"words-cascade",
       "a cascade of two permutation-reset automata",
       switched_counter(),
       2,
       {{"gate", true}}}};
  return all;
}

LengthsTried follow_word(const Recipe& recipe, int64_t tokens, const RunCall& run) {
  const Construction& construction = construction_of(recipe.family);
  const PrefillSizes sizes(recipe.knobs);
  if (std::min(sizes.key_dim, sizes.value_dim) < construction.size) return {};
  const int64_t length = tokens / ((construction.updates - 1) / sizes.updates + 1);
  const Integers word = random_word(Random(recipe.seed)[0], construction.symbols, length);
  const Integers decoded = construction.run(word, solver_for(recipe.knobs, run));
  const auto wrong = std::ranges::mismatch(decoded, construction.answers(word)).in1;
  return {length, wrong == decoded.end() ? 0 : wrong - decoded.begin() + 1};
}

}  // namespace

std::vector<Family> word_families() {
  std::vector<Family> families;
  for (const WordFamily& words : all_words()) {
    // On the longer word, rounding alone can undo a tensor-core kernel.
    families.push_back(
        {.name = words.name,
         .summary = words.summary,
         .cases = 2,
         .needs = words.needs.with({{"initial_state", true}}),
         // With l2norm the rounding of a key's length does not add up, as in a layer.
         .prefers = {{"dtype", "bf16"s},
                     {"l2norm", true},

                     {"updates", words.construction.updates},
                     {"key_heads", words.layers},
                     {"group", int64_t{1}}},
         .sweeps = {{"lengths", {Integers{16}, Integers{128}}},
                    {"key_dim", as_values({16, 64, 128})},
                    {"value_dim", as_values({16, 64, 128})}},
         .has_properties = false,
         .try_length = follow_word});
  }
  return families;
}

bool is_word_family(const std::string& name) { return name.starts_with("words-"); }

const Construction& construction_of(const std::string& family) {
  return std::ranges::find(all_words(), family, &WordFamily::name)->construction;
}

Call generate_words(const Recipe& recipe) {
  const Construction& construction = construction_of(recipe.family);
  const PrefillSizes sizes(recipe.knobs);
  Call call = blank_prefill(recipe.knobs);
  for (int64_t sequence = 0; sequence < sizes.sequences(); ++sequence) {
    if (sizes.length(sequence) == 0) continue;
    std::vector<Program> layers;
    construction.run(
        random_word(Random(recipe.seed)[sequence], construction.symbols, sizes.length(sequence)),
        [&](const Program& program) { return reference_solver()(layers.emplace_back(program)); });
    for (int64_t head = 0; head < sizes.key_heads; ++head) {
      write_program(layers.rbegin()[head % std::ssize(layers)], sequence, head, call);
    }
  }
  return call;
}

}  // namespace assay::delta
