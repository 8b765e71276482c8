#include "assay/reference/ncp/model.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay::ncp {
namespace {

struct Pass {
  NamedVars rows;
  std::map<std::string, Loss> losses;
};

Documents documents_of(const Batch& batch, int64_t vocabulary) {
  const int64_t tokens = std::ssize(batch.tokens);
  require_tokens(batch.tokens, vocabulary);
  require_labels(batch.labels, vocabulary);
  if (!batch.labels.empty() && std::ssize(batch.labels) != tokens) {
    reject("there are {} labels for {} tokens", batch.labels.size(), tokens);
  }
  return batch.cu_seqlens.empty() ? Documents({tokens})
                                  : Documents::from_offsets(batch.cu_seqlens, tokens);
}

Signals signals_of(const States& predicted, const Documents& documents, const Config& config,
                   const Slips& slips) {
  const auto aligned = [&](const Var& rows, int64_t lead) {
    return take_rows(rows, documents.latest_concepts(config.span, lead));
  };
  Signals signals{aligned(predicted.output, slips.prediction_lead)};
  const bool alike = slips.route_layer == kNone;
  for (int64_t layer = 0; layer < (alike ? 1 : config.decoder_layers); ++layer) {
    Vars& sources = signals.sources.emplace_back();
    for (const Var& state : predicted.layers) {
      sources.push_back(aligned(state, alike || layer == slips.route_layer ? slips.route_lead : 0));
    }
  }
  return signals;
}

// A document's last row has no next token and no target, and gets an embedding of zeros.
Var mtp_logits(const Network& network, const Var& state, const Integers& tokens,
               const Documents& documents) {
  Integers next = documents.ahead(1);
  for (int64_t& row : next) row = row == kNone ? kNone : tokens[row];
  const Var joined =
      side_by_side({rms_norm(take_rows(network["embedding"], next), network["mtp.embedding_norm"]),
                    rms_norm(state, network["mtp.state_norm"])});
  return network.logits(network.block("mtp.0", linear(joined, network["mtp.projection"]),
                                      {documents.positions()}, network.config().window_of(0)),
                        "mtp.norm");
}

Pass run_pass(const Network& network, const Batch& batch, const Slips& slips) {
  const Config& config = network.config();
  const Documents documents = documents_of(batch, config.vocabulary);
  const Documents in_concepts = documents.concepts(config.span);
  const States encoder = network.encode(batch.tokens, {documents.positions()});
  const States concepts = network.pooled(encoder, documents);
  const States predicted = network.predict(concepts, {in_concepts.positions()});
  const States decoder = network.decode(encoder, signals_of(predicted, documents, config, slips),
                                        {documents.positions()});

  Pass pass{.rows = {{"logits", network.logits(decoder.output, "decoder.norm")},
                     {"concepts", concepts.output},
                     {"predicted", predicted.output}},
            .losses = {}};
  for (const auto& [name, states] :
       {std::pair("encoder", &encoder), {"concept", &predicted}, {"decoder", &decoder}}) {
    for (size_t l = 0; l < states->layers.size(); ++l) {
      pass.rows[fmt::format("{}.{}", name, l)] = states->layers[l];
    }
  }

  const Integers& labels = batch.labels.empty() ? batch.tokens : batch.labels;
  const Var targets = stop_gradient(concepts.output);
  pass.losses["ntp"] = cross_entropy(pass.rows["logits"], labels, documents, 1);
  pass.losses["ncp"] =
      concept_loss(predicted.output, slips.ncp_moves_targets ? concepts.output : targets,
                   in_concepts, config.segments, config.ncp_normalization);
  pass.losses["vq"] =
      vq_loss(slips.vq_moves_concepts ? concepts.output : targets, network["codebook"],
              assign(targets, stop_gradient(network["codebook"])), config.vq_normalization,
              config.commitment);
  if (config.mtp) {
    pass.rows["mtp_logits"] = mtp_logits(network, decoder.output, batch.tokens, documents);
    pass.losses["mtp"] = cross_entropy(pass.rows["mtp_logits"], labels, documents, 2);
  }
  return pass;
}

}  // namespace

bool is_loss(const std::string& output) {
  return output == "total" || output == "ntp" || output == "ncp" || output == "vq" ||
         output == "mtp";
}

NamedVars forward(const Network& network, const std::vector<Batch>& batches, const Slips& slips) {
  if (batches.empty()) reject("there is no batch");
  NamedVars outputs;
  std::map<std::string, Loss> losses;
  for (const Batch& batch : batches) {
    const Pass pass = run_pass(network, batch, slips);
    for (const auto& [name, rows] : pass.rows) outputs[name] = appended(outputs[name], rows);
    for (const auto& [name, loss] : pass.losses) losses[name] = losses[name] + loss;
  }
  for (const auto& [name, loss] : losses) outputs[name] = loss.mean();

  const Config& config = network.config();
  const Loss auxiliary{config.alpha * outputs["ncp"] + config.beta * outputs["vq"],
                       config.auxiliary_per_token ? outputs["logits"].rows() : 1};
  const Var total = outputs["ntp"] + auxiliary.mean();
  outputs["total"] = config.mtp ? total + config.mtp_weight * outputs["mtp"] : total;
  return outputs;
}

Evaluation evaluate(const Model& model, const std::vector<Batch>& batches, const std::string& loss,
                    const Slips& slips, const std::unique_ptr<Tape>& tape) {
  require_weights(parameters_of(model.config), model.weights);
  if (!loss.empty() && (!is_loss(loss) || (loss == "mtp" && !model.config.mtp))) {
    reject("there is no loss '{}': use total, ntp, ncp, vq, or mtp where that option is on", loss);
  }
  const Network network(model.config, on_tape(*tape, model.weights, !loss.empty()));
  const NamedVars outputs = forward(network, batches, slips);
  Evaluation result;
  for (const auto& [name, output] : outputs) {
    result.outputs[name] = is_loss(name) ? value_of(output).reshaped({}) : value_of(output);
  }
  if (loss.empty()) return result;
  tape->backward(outputs.at(loss), Tensor(DType::fp64, {}, {1}));
  for (const auto& [name, weight] : model.weights) {
    result.gradients[name] = tape->gradient(network[name]).reshaped(weight.shape());
  }
  return result;
}

}  // namespace assay::ncp
