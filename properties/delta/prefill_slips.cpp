#include "assay/properties/delta/prefill_slips.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "assay/properties/stream/slices.h"
#include "assay/properties/stream/stream.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

// Σ a·b, over the elements where both are finite.
double finite_dot(const std::vector<double>& a, const std::vector<double>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::isfinite(a[i] * b[i]) ? a[i] * b[i] : 0;
  return sum;
}

// A fitted constant is only as good as the kernel's rounding, and the true one is probably round.
std::vector<double> roundings_of(double x) {
  std::vector<double> values;
  if (!std::isnormal(x)) return values;
  for (const int digits : {1, 2, 3, 7}) {
    const double value = std::stod(fmt::format("{:.{}g}", x, digits));
    if (values.empty() || values.back() != value) values.push_back(value);
  }
  return values;
}

class SlipList {
 public:
  SlipList(const Call& call, const TensorMap& outputs)
      : call_(call), problem_(problem_of(call)), o_(outputs.at("o").values()) {}

  std::vector<Slip> make() {
    add_ignored_inputs();
    add_misread_inputs();
    if (problem_.l2norm) add_norms();
    add_scales();
    return slips_;
  }

 private:
  // Returns a copy of the call, for the caller to change.
  Call& add(const std::string& summary, const std::string& flag = "") {
    return slips_.emplace_back(Slip{summary, flag, {call_}}).calls.front();
  }

  void add_ignored_inputs() {
    slips_ = slips_that_ignore({"initial_state", "g", "l2norm", "scale"}, {call_});
    if (!problem_.l2norm) {
      add("always normalises q and k", "--domain l2norm=true").options.set("l2norm", true);
    }
  }

  void add_misread_inputs() {
    if (problem_.initial_state && problem_.key_dim == problem_.value_dim) {
      add("reads initial_state transposed, but not final_state").inputs["initial_state"] =
          problem_.initial_state->transposed();
    }
    std::vector<double> betas = problem_.beta.values();
    for (double& beta : betas) beta = std::min(beta, 1.0);
    add("clamps beta to 1").inputs["beta"] =
        Tensor(problem_.beta.dtype(), problem_.beta.shape(), betas);
    if (problem_.updates == 1) return;
    Call& reversed = add("runs a token's updates last to first");
    for (const char* name : {"k", "v", "beta"}) {
      const Tensor& tensor = call_.inputs.at(name);
      std::vector<Tensor> rows;
      for (int64_t row = 0; row < tensor.extent(0); ++row) {
        const int64_t from = row + problem_.updates - 1 - 2 * (row % problem_.updates);
        rows.push_back(tensor.slice(0, from, from + 1));
      }
      reversed.inputs[name] = concatenate(rows);
    }
  }

  double misfit(double log_epsilon) const {
    PrefillProblem problem = problem_;
    problem.conventions.epsilon = std::pow(10, log_epsilon);
    std::vector<double> errors = prefill(problem).at("o").values();
    for (size_t i = 0; i < errors.size(); ++i) errors[i] -= o_[i];
    return finite_dot(errors, errors);
  }

  double fitted_epsilon() const {
    // Decades first, since the misfit is flat far below the shortest row.
    double best = 0;
    double least = std::numeric_limits<double>::infinity();
    const auto consider = [&](double log_epsilon) {
      const double error = misfit(log_epsilon);
      if (error < least) std::tie(best, least) = std::pair(log_epsilon, error);
    };
    for (int decade = -14; decade <= 0; ++decade) consider(decade);
    for (int halvings = 1; halvings <= 10; ++halvings) {
      const double centre = best;
      consider(centre - std::ldexp(1, -halvings));
      consider(centre + std::ldexp(1, -halvings));
    }
    return std::pow(10, best);
  }

  void add_norms() {
    constexpr size_t kMostElementsToFit = 1 << 16;
    add("adds epsilon to the mean of squares, not their sum")
        .conventions.set("epsilon", problem_.conventions.epsilon * problem_.key_dim);
    if (o_.size() > kMostElementsToFit) return;
    for (const double epsilon : roundings_of(fitted_epsilon())) {
      add(fmt::format("has epsilon {}", epsilon), fmt::format("--convention epsilon={}", epsilon))
          .conventions.set("epsilon", epsilon);
    }
  }

  void add_scales() {
    if (problem_.key_dim != problem_.value_dim) {
      add("scales by 1/sqrt(V), not 1/sqrt(K)")
          .options.set("scale", 1 / std::sqrt(problem_.value_dim));
    }
    PrefillProblem unscaled = problem_;
    unscaled.scale = 1;
    const std::vector<double> truth = prefill(unscaled).at("o").values();
    for (const double scale : roundings_of(finite_dot(o_, truth) / finite_dot(truth, truth))) {
      add(fmt::format("has scale {}", scale), fmt::format("--domain scale={:#}", scale))
          .options.set("scale", scale);
    }
  }

  const Call& call_;
  PrefillProblem problem_;
  std::vector<double> o_;
  std::vector<Slip> slips_;
};

}  // namespace

std::vector<Probe> prefill_probes() {
  // The state is square, so that a kernel stays inside it whichever way it reads it.
  const Settings small{
      {"dtype", "bf16"s},        {"key_dim", int64_t{64}}, {"value_dim", int64_t{64}},
      {"key_heads", int64_t{2}}, {"group", int64_t{2}},    {"updates", int64_t{1}},
      {"lengths", Integers{24}}, {"gate", true},           {"initial_state", true}};
  Probe layout{"ordinary", small.with({{"l2norm", false}}), {}};
  for (const std::string heads : {"grouped", "tiled"}) {
    for (const std::string gate : {"log", "linear"}) {
      for (const std::string state : {"kv", "vk"}) {
        layout.choices.push_back({{"state", state}, {"gate", gate}, {"heads", heads}});
      }
    }
  }
  Probe norm{"faint-rows", small.with({{"group", int64_t{1}}}), {}};
  for (const double epsilon : {1e-6, 1e-12, 1e-5, 1e-8, 1e-4}) {
    for (const std::string form : {"sum", "max"}) {
      norm.choices.push_back({{"norm", form}, {"epsilon", epsilon}});
    }
  }
  return {layout, norm};
}

std::vector<Slip> prefill_slips(const Call& call, const TensorMap& outputs) {
  // Each slip costs a reference and some models.
  constexpr int64_t kMostElements = 1 << 22;
  const int64_t elements = outputs.at("o").size() + outputs.at("final_state").size();
  return elements > kMostElements ? std::vector<Slip>{} : SlipList(call, outputs).make();
}

}  // namespace assay::delta
