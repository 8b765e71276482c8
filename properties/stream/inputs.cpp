#include "assay/properties/stream/inputs.h"

#include <cmath>
#include <functional>
#include <limits>

#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/stream/families.h"
#include "assay/properties/stream/sizes.h"

namespace assay::delta {
namespace {

using Row = std::vector<double>;

// One row of one head of one sequence.
struct Site {
  Random head(std::string_view tensor) const { return root[tensor][sequence][head_index]; }
  Random row(std::string_view tensor) const { return head(tensor)[row_index]; }

  Random root;
  int64_t sequence;
  int64_t head_index;
  int64_t row_index;
};

void fill_normal(Random random, Row& row) {
  for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = random[i].normal();
}

void set_length(Row& row, double length) {
  double squares = 0;
  for (const double x : row) squares += x * x;
  for (double& x : row) x *= squares > 0 ? length / std::sqrt(squares) : 0;
}

class Generator {
 public:
  Generator(const Recipe& recipe, const PrefillSizes& sizes)
      : root_(recipe.seed),
        sizes_(sizes),
        style_(style_of(recipe.family)),
        l2norm_(recipe.knobs.flag("l2norm")) {}

  void fill(TensorMap& inputs) const {
    fill_rows(inputs.at("q"), 1, &Generator::query);
    fill_rows(inputs.at("k"), sizes_.updates, &Generator::key);
    fill_rows(inputs.at("v"), sizes_.updates, &Generator::value);
    fill_rows(inputs.at("beta"), sizes_.updates, &Generator::beta);
    if (inputs.contains("g")) fill_rows(inputs.at("g"), 1, &Generator::gate);
    if (inputs.contains("initial_state")) fill_states(inputs.at("initial_state"));
  }

 private:
  using RowMaker = void (Generator::*)(const Site&, Row&) const;

  void write(Tensor& tensor, int64_t index, int64_t sequence, Row& row) const {
    if (style_.nan_neighbours && sequence % 2 == 1) {
      std::ranges::fill(row, std::numeric_limits<double>::quiet_NaN());
    }
    tensor.write(index * std::ssize(row), row);
  }

  void fill_rows(Tensor& tensor, int64_t per_token, RowMaker make) const {
    const int64_t heads = tensor.extent(1);
    parallel_for(sizes_.sequences() * heads, [&](int64_t index) {
      Site site{root_, index / heads, index % heads, 0};
      Row row(tensor.shape().size() == 3 ? tensor.extent(2) : 1);
      const int64_t first = sizes_.boundaries[site.sequence] * per_token;
      for (; site.row_index < sizes_.length(site.sequence) * per_token; ++site.row_index) {
        (this->*make)(site, row);
        write(tensor, (first + site.row_index) * heads + site.head_index, site.sequence, row);
      }
    });
  }

  void fill_states(Tensor& states) const {
    const int64_t heads = sizes_.value_heads();
    parallel_for(sizes_.sequences() * heads, [&](int64_t index) {
      Row row(sizes_.value_dim);
      for (int64_t i = 0; i < sizes_.key_dim; ++i) {
        fill_normal(Site{root_, index / heads, index % heads, i}.row("state"), row);
        write(states, index * sizes_.key_dim + i, index / heads, row);
      }
    });
  }

  // The length of a query or key. With l2norm on, a kernel that ignores the option must notice.
  double length(Random random) const {
    if (style_.keys == Keys::faint) {
      return random["zero"].uniform() < 0.03 ? 0 : random.log_uniform(1e-6, 1);
    }
    if (style_.keys == Keys::unnormalised) return random.log_uniform(0.5, 4);
    return l2norm_ ? random.log_uniform(0.5, 8) : 1;
  }

  void query(const Site& site, Row& row) const {
    fill_normal(site.row("q"), row);
    const double spread = style_.uneven_rows ? site.row("spread").log_uniform(1e-4, 1) : 1;
    set_length(row, length(site.row("q length")) * spread);
  }

  void key(const Site& site, Row& row) const {
    if (style_.keys == Keys::one || style_.keys == Keys::four) {
      const int64_t choice = site.row("choice").below(style_.keys == Keys::one ? 1 : 4);
      fill_normal(site.head("few keys")[choice], row);
      set_length(row, length(site.head("few lengths")[choice]));
      return;
    }
    fill_normal(site.row("k"), row);
    if (style_.keys == Keys::near_parallel) {
      const Random common = site.head("common key");
      for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = common[i].normal() + row[i] / 10;
    }
    set_length(row, length(site.row("k length")));
  }

  void value(const Site& site, Row& row) const {
    fill_normal(site.row("v"), row);
    if (!style_.outlier_channels) return;
    const Random outliers = site.head("outliers");
    for (int64_t i = 0; i < std::ssize(row); ++i) row[i] *= outliers[i].uniform() < 0.1 ? 100 : 1;
  }

  double beta_for_unit_key(const Site& site) const {
    const double usual = portable::sigmoid(site.row("beta").normal());
    switch (style_.betas) {
      case Betas::usual:
        break;
      case Betas::up_to_two:
        return 2 * usual;
      case Betas::near_one:
        return 0.995;
      case Betas::near_one_or_two:
        return (root_["beta"].below(2) + site.head_index) % 2 == 0 ? 0.99 : 1.98;
      case Betas::two:
        return 2;
      case Betas::weak:
        return usual / 64;
      case Betas::sparse:
        return site.row("strong").uniform() < 0.1 ? 2 * usual : usual / 64;
    }
    return usual;
  }

  void beta(const Site& site, Row& row) const {
    row[0] = beta_for_unit_key(site);
    if (style_.keys != Keys::unnormalised || l2norm_) return;
    Site key_site = site;
    key_site.head_index /= sizes_.group;
    const double key_length = length(key_site.row("k length"));
    row[0] /= key_length * key_length;
  }

  double log_gate(const Site& site) const {
    const Random random = site.row("g");
    const bool rare = random["rare"].uniform() < 0.03;
    switch (style_.gates) {
      case Gates::usual:
        break;
      case Gates::zero:
        return 0;
      case Gates::slow:
        return -0.01 * random.uniform();
      case Gates::faint:
        return -2e-4 * random.uniform();
      case Gates::seams:
        // Faint, but strong enough on both sides of a chunk's edge that a gate lost or repeated
        // there stands out from rounding.
        return (site.row_index + 1) % 64 < 2 ? -random.uniform(0.03, 0.08)
                                             : -2e-4 * random.uniform();
      case Gates::strong:
        return -20 * random.uniform();
      case Gates::resets:
        return rare ? -300 : -0.02 * random.uniform();
      case Gates::infinite:
        return rare ? -std::numeric_limits<double>::infinity() : -0.02 * random.uniform();
    }
    return portable::log(portable::sigmoid(random.normal() + 3));
  }

  void gate(const Site& site, Row& row) const { row[0] = log_gate(site); }

  Random root_;
  const PrefillSizes& sizes_;
  const Style& style_;
  bool l2norm_;
};

}  // namespace

Call blank_prefill(const Settings& knobs) {
  const PrefillSizes sizes(knobs);
  const int64_t rows = sizes.tokens() * sizes.updates;
  const int64_t heads = sizes.value_heads();
  const DType beta_type = knobs.text("beta_type") == "input" ? sizes.dtype : DType::fp32;
  Call call{.inputs = {{"q", Tensor(sizes.dtype, {sizes.tokens(), sizes.key_heads, sizes.key_dim})},
                       {"k", Tensor(sizes.dtype, {rows, sizes.key_heads, sizes.key_dim})},
                       {"v", Tensor(sizes.dtype, {rows, heads, sizes.value_dim})},
                       {"beta", Tensor(beta_type, {rows, heads})}}};
  if (knobs.flag("gate")) call.inputs["g"] = Tensor(DType::fp32, {sizes.tokens(), heads});
  if (knobs.flag("initial_state")) {
    call.inputs["initial_state"] =
        Tensor(DType::fp32, {sizes.sequences(), heads, sizes.key_dim, sizes.value_dim});
  }
  if (knobs.flag("packed") || sizes.sequences() > 1) {
    call.inputs["cu_seqlens"] =
        Tensor(parse_dtype(knobs.text("index_type")), {sizes.sequences() + 1},
               {sizes.boundaries.begin(), sizes.boundaries.end()});
    if (!knobs.flag("packed")) call.options.set("dense", true);
  }
  if (knobs.flag("l2norm")) call.options.set("l2norm", true);
  if (!std::holds_alternative<std::string>(knobs.at("scale"))) {
    call.options.set("scale", knobs.number("scale"));
  }
  return call;
}

Call generate_prefill(const Recipe& recipe) {
  const PrefillSizes sizes(recipe.knobs);
  Call call = blank_prefill(recipe.knobs);
  if (style_of(recipe.family).keys == Keys::swaps) {
    fill_with_swaps(Random(recipe.seed), sizes, call.inputs);
  } else {
    Generator(recipe, sizes).fill(call.inputs);
  }
  return call;
}

}  // namespace assay::delta
