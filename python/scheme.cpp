// What `assay evaluate` needs of drift/: a scheme's size, its ranking, its emulation, and a plot.
#include "assay/reference/pace/scheme.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "assay/core/parallel.h"
#include "assay/drift/accounting.h"
#include "assay/drift/figure.h"
#include "assay/drift/ranking.h"
#include "assay/python/arrays.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
namespace drift = pace::drift;
using pace::Scheme;

// As JSON. A scheme with no layout in memory counts its resident bits.
std::string account(const Scheme& scheme, int64_t layers, int64_t key_heads, int64_t value_heads,
                    int64_t key_dim, int64_t value_dim) {
  const ModelShape model{layers, key_heads, value_heads, key_dim, value_dim};
  scheme.require_fit(model);
  const ResidentBits bits = drift::resident_bits(scheme, model);
  const auto entries = static_cast<double>(layers * value_heads * key_dim * value_dim);
  const int64_t bytes = bits.sequence_bytes.value_or(std::llround(bits.resident * entries / 8));
  return nlohmann::json{{"name", scheme.name},
                        {"parts", scheme.parts()},
                        {"bits", bits.resident},
                        {"sequence_bytes", bytes}}
      .dump();
}

// `inputs` are those of delta.prefill, whose q and k are yet to be normalised.
drift::Layer layer_of(const Scheme& scheme, const nb::dict& inputs) {
  drift::Layer layer({delta::PrefillProblem(to_tensors(inputs), {{"l2norm", true}})});
  scheme.require_fit(layer.model);
  return layer;
}

std::vector<bool>& wide_flags(pace::StateFormat& format) {
  return format.wide_rows.empty() ? format.wide_heads : format.wide_rows;
}

// The wide heads, or the wide rows counted through all heads.
Integers rank(const Scheme& scheme, const nb::dict& inputs) {
  const drift::Layer layer = layer_of(scheme, inputs);
  pace::StateFormat format =
      drift::ranked_format(scheme, layer.model, drift::score_layer(layer, drift::Ranker(scheme)));
  const std::vector<bool>& flags = wide_flags(format);
  Integers wide;
  for (int64_t place = 0; place < std::ssize(flags); ++place) {
    if (flags[place]) wide.push_back(place);
  }
  return wide;
}

// The layer's output. `wide` is as `rank` gives it.
nb::object emulate(const Scheme& scheme, const nb::dict& inputs, const Integers& wide,
                   int64_t prompt) {
  const drift::Layer layer = layer_of(scheme, inputs);
  drift::Emulation emulation{scheme, scheme.unranked_format(layer.model), prompt};
  std::vector<bool>& flags = wide_flags(emulation.format);
  flags.assign(flags.size(), false);
  for (const int64_t place : wide) flags.at(place) = true;

  const delta::PrefillProblem& call = *layer.sequences.front().call;
  Tensor o(DType::fp64, call.output_shape());
  parallel_for(std::ssize(layer.sequences) * call.value_heads, [&](int64_t job) {
    const drift::Sequence& sequence = layer.sequences[job / call.value_heads];
    const int64_t head = job % call.value_heads;
    int64_t token = call.boundaries[sequence.index];
    for (drift::HeadRun run(sequence, head, emulation); run.advance(); ++token)
      o.write((token * call.value_heads + head) * call.value_dim, run.output());
  });
  return to_numpy(o);
}

// `points` are labels and their bits. `measures` are titles, each with a value for each point.
std::string plot_against_bits(
    const std::string& title, const std::string& note,
    const std::vector<std::pair<std::string, double>>& points,
    const std::vector<std::pair<std::string, std::vector<double>>>& measures) {
  std::vector<std::string> labels(points.size());
  for (size_t i = 0; i < points.size(); ++i) labels[i] = points[i].first;
  std::vector<Chart> charts;
  for (const auto& [name, values] : measures) {
    charts.push_back({name, "resident bits for each entry", true});
    for (size_t i = 0; i < points.size(); ++i)
      charts.back().series.push_back({{points[i].second, values.at(i)}});
  }
  return draw_charts({title, note}, labels, charts);
}

}  // namespace

void define_scheme(nanobind::module_& module) {
  nb::class_<Scheme>(module, "Scheme")
      .def(nb::new_(&Scheme::parse))
      .def_ro("name", &Scheme::name)
      .def("account", account)
      .def("rank", rank)
      .def("emulate", emulate);
  module.def("plot_against_bits", plot_against_bits);
}

}  // namespace assay::python
