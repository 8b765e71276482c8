#include "assay/reference/ncp/training.h"

#include "assay/core/error.h"

namespace assay::ncp {

bool is_trained(Group group, Adaptation adaptation) {
  if (adaptation == Adaptation::lora) return group == Group::adapter;
  return adaptation == Adaptation::full || group == Group::codebook || group == Group::concept_head;
}

Model with_lora(const Model& model, int64_t rank, uint64_t seed) {
  if (model.config.lora_rank != 0) reject("the model has adapters already");
  Model adapted{Config::from(model.config.settings().with({{"lora_rank", rank}})), model.weights};
  Parameters adapters = parameters_of(adapted.config);
  std::erase_if(adapters, [](const Parameter& p) { return p.group != Group::adapter; });
  adapted.weights.merge(draw_weights(adapters, seed, Draw::training));
  return adapted;
}

Trainer::Trainer(Model model, const Options& options)
    : model_(std::move(model)), options_(options) {
  if (options.adaptation == Adaptation::lora && model_.config.lora_rank == 0) {
    reject("LoRA needs adapters, and lora_rank is 0");
  }
  if (options.schedule.steps < 1) reject("the schedule has {} steps", options.schedule.steps);
}

std::map<std::string, double> Trainer::step(const std::vector<Batch>& batches) {
  const Evaluation evaluation = evaluate(model_, batches, "total");
  const double rate = options_.schedule.rate(++steps_);
  const std::unique_ptr<Tape> tape = fp64_tape();
  for (const Parameter& parameter : parameters_of(model_.config)) {
    if (!is_trained(parameter.group, options_.adaptation)) continue;
    const auto read = [&](TensorMap& tensors) {
      const auto entry = tensors.try_emplace(parameter.name, DType::fp64, parameter.shape).first;
      return tape->input(entry->second, false);
    };
    const auto write = [&](TensorMap& tensors, const Var& x) {
      tensors[parameter.name] = value_of(x).reshaped(parameter.shape);
    };
    const Var gradient = tape->input(evaluation.gradients.at(parameter.name), false);
    if (parameter.group == Group::block_matrix) {
      const auto next = options_.muon.step({read(model_.weights), read(means_)}, gradient, rate);
      write(model_.weights, next.weight);
      write(means_, next.momentum);
      continue;
    }
    AdamW adamw = options_.adamw;
    if (parameter.shape.size() < 2) adamw.decay = 0;
    const auto next =
        adamw.step({read(model_.weights), read(means_), read(squares_)}, gradient, rate, steps_);
    write(model_.weights, next.weight);
    write(means_, next.mean);
    write(squares_, next.square);
  }
  std::map<std::string, double> losses;
  for (const auto& [name, output] : evaluation.outputs) {
    if (is_loss(name)) losses[name] = output.get(0);
  }
  return losses;
}

}  // namespace assay::ncp
