// NCP's whole model, its accounting and its measures.
#include "assay/python/ncp_model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <nlohmann/json.hpp>

#include "assay/python/parts.h"
#include "assay/reference/input_checks.h"
#include "assay/reference/ncp/accounting.h"
#include "assay/reference/ncp/drafting.h"
#include "assay/reference/ncp/measures.h"
#include "assay/reference/ncp/training.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using namespace assay::ncp;
using Path = std::filesystem::path;

Config config_of(const std::string& json) { return Config::from(settings_of(json)); }

std::pair<std::string, nb::dict> from_model(const Model& model) {
  return {nlohmann::json(model.config.settings()).dump(), to_numpy(model.weights)};
}

Integers to_integers(const std::string& name, nb::handle array) {
  return integers_of(to_tensor(name, array), name);
}

std::string account(const std::string& json, int64_t context) {
  const Config config = config_of(json);
  const Account counts = account_of(config);
  const Flops flops = flops_per_token(config, context);
  return nlohmann::json{{"parameters", counts.parameters},
                        {"block", counts.block},
                        {"codebooks", counts.codebooks},
                        {"vq_adaptation", counts.vq_adaptation},
                        {"parameter_blocks", counts.parameter_blocks},
                        {"compute_blocks", counts.compute_blocks},
                        {"flops_per_token",
                         {{"blocks", flops.blocks},
                          {"attention", flops.attention},
                          {"routing", flops.routing},
                          {"concept_path", flops.concept_path},
                          {"head", flops.head},
                          {"mtp", flops.mtp},
                          {"total", flops.total()}}}}
      .dump();
}

auto train(nb::handle model, const std::vector<nb::list>& steps, const std::string& json) {
  const Settings options = settings_of(json);
  const auto adaptation =
      static_cast<Adaptation>(option_choice(options, "adaptation", {"full", "lora", "vq"}));
  Model start = to_ncp_model(model);
  if (options.has("lora_rank")) start = with_lora(start, options.integer("lora_rank"), 0);
  Trainer trainer(start, {.schedule = {std::ssize(steps), options.integer("warm_up"),
                                       options.number("peak"), options.number("floor")},
                          .adaptation = adaptation,
                          .muon = {.nesterov = options.flag("nesterov"),
                                   .update_scale = options.number("update_scale")}});
  std::vector<std::map<std::string, double>> losses;
  losses.reserve(steps.size());
  for (const nb::list& batches : steps) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    losses.push_back(trainer.step(to_ncp_batches(batches)));
  }
  return std::pair(from_model(trainer.model()), losses);
}

auto speculate_with(nb::handle model, const nb::dict& weights, int64_t layers, int64_t horizon,
                    nb::handle prompt, int64_t count) {
  const Drafter drafter{to_tensors(weights), layers, horizon};
  const Proposer propose = [&](const Decoding& target, int64_t last) {
    return greedy_choices(drafter.logits(target, last));
  };
  const Speculation result =
      speculate(to_ncp_model(model), propose, to_integers("prompt", prompt), count);
  return std::pair(result.tokens, result.mean_acceptance_length());
}

void define_measures(nb::module_& module) {
  module.def("ncp_macro_average", macro_average);
  module.def("ncp_suffix_nll", [](nb::handle logits, nb::handle tokens, int64_t prompt_length) {
    return suffix_nll(to_tensor("logits", logits), to_integers("tokens", tokens), prompt_length);
  });
  module.def("ncp_proxy_score", proxy_score);
  module.def("ncp_choice_margin", choice_margin);
  module.def("ncp_bits_per_byte", bits_per_byte);
  module.def("ncp_pass_at_1", pass_at_1);
  module.def("ncp_cost_multiplier", cost_multiplier);
}

}  // namespace

Model to_ncp_model(nb::handle model) {
  return {config_of(nb::cast<std::string>(model[0])), to_tensors(nb::cast<nb::dict>(model[1]))};
}

std::vector<Batch> to_ncp_batches(const nb::list& batches) {
  std::vector<Batch> result;
  for (const nb::handle batch : batches) {
    result.push_back({to_integers("tokens", batch[0]), to_integers("cu_seqlens", batch[1]),
                      to_integers("labels", batch[2])});
  }
  return result;
}

void define_ncp_model(nanobind::module_& module) {
  module.def("ncp_draw", [](const std::string& json, int64_t drafter, uint64_t seed, bool generic) {
    const Config config = config_of(json);
    return from_model({config, draw_weights(drafter > 0 ? drafter_parameters(config, drafter)
                                                        : parameters_of(config),
                                            seed, generic ? Draw::generic : Draw::training)});
  });
  module.def("ncp_load", [](const Path& path) { return from_model(load_model(path)); });
  module.def("ncp_save",
             [](nb::handle model, const Path& path) { save_model(path, to_ncp_model(model)); });
  module.def("ncp_run", [](nb::handle model, const nb::list& batches, const std::string& loss) {
    const Evaluation result = evaluate(to_ncp_model(model), to_ncp_batches(batches), loss);
    return std::pair(to_numpy(result.outputs), to_numpy(result.gradients));
  });
  module.def("ncp_decoder", [](nb::handle model) {
    return nb::cpp_function(
        [decoding = std::make_shared<Decoding>(to_ncp_model(model))](nb::handle tokens) {
          return to_numpy(decoding->feed(to_integers("tokens", tokens)));
        });
  });
  module.def("ncp_train", train);
  module.def("ncp_speculate", speculate_with);
  module.def("ncp_account", account);
  define_measures(module);
}

}  // namespace assay::python
