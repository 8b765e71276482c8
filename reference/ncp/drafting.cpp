#include "assay/reference/ncp/drafting.h"

#include "assay/core/error.h"

namespace assay::ncp {

Tensor Drafter::logits(const Decoding& target, int64_t last) const {
  const Config& config = target.network().config();
  if (horizon < 1 || horizon > kLongestDraft) {
    reject("the horizon is {}, but must be from 1 to {}", horizon, kLongestDraft);
  }
  require_weights(drafter_parameters(config, layers), weights);
  require_tokens({last}, config.vocabulary);
  NamedVars vars = on_tape(target.states().tape(), weights);
  vars["head"] = target.network()["head"];
  const Network network(config, vars);

  Cache cache;
  const int64_t known = target.length();
  const Context past{positions_between(0, known), &cache};
  const Context draft{
      .positions = positions_between(known, known + horizon), .cache = &cache, .causal = false};
  const Var context = linear(target.states(), network["drafter.context"]);
  Var state = stack({take_rows(target.network()["embedding"], {last}),
                     take_rows(network["drafter.mask"], Integers(horizon - 1, 0))});
  for (int64_t l = 0; l < layers; ++l) {
    const std::string layer = fmt::format("drafter.{}", l);
    state = state + apply(Function::tanh, network[layer + ".condition.gate"]) *
                        rms_norm(target.prediction(), network[layer + ".condition.norm"]);
    network.remember(layer, context, past);
    state = network.block(layer, state, draft, 0);
  }
  return value_of(network.logits(state, "drafter.norm"));
}

double Speculation::mean_acceptance_length() const {
  if (committed.empty()) return 0;
  return static_cast<double>(tokens.size()) / static_cast<double>(committed.size());
}

Speculation speculate(const Model& model, const Proposer& propose, const Integers& prompt,
                      int64_t count) {
  if (prompt.empty()) reject("the prompt is empty");
  Decoding target(model);
  target.feed({prompt.begin(), prompt.end() - 1});
  Speculation result;
  for (int64_t last = prompt.back(); std::ssize(result.tokens) < count;
       last = result.tokens.back()) {
    Integers fed = propose(target, last);
    fed.insert(fed.begin(), last);
    fed.resize(std::min(std::ssize(fed), count - std::ssize(result.tokens)));
    const int64_t before = target.length();
    const Integers chosen = greedy_choices(target.feed(fed));
    int64_t agreed = 1;
    while (agreed < std::ssize(fed) && fed[agreed] == chosen[agreed - 1]) ++agreed;
    target.keep(before + agreed);
    result.tokens.insert(result.tokens.end(), chosen.begin(), chosen.begin() + agreed);
    result.committed.push_back(agreed);
  }
  return result;
}

}  // namespace assay::ncp
