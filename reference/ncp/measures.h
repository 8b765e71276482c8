// How the paper scores a model. NLLs are in nats. Each function throws InputError for bad input.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::ncp {

using Numbers = std::vector<double>;

// Every task counts the same, whatever its size.
double macro_average(const Numbers& scores);
// The mean over the tokens from index `prompt_length` on. Row p of the logits scores token p + 1.
double suffix_nll(const Tensor& logits, const Integers& tokens, int64_t prompt_length);
// From the suffix NLLs of each source's trajectories.
double proxy_score(const std::map<std::string, Numbers>& sources);
// Positive when the right choice is likelier than every other.
double choice_margin(const Numbers& nlls, int64_t right);
double bits_per_byte(double total_nll, int64_t bytes);
// From whether each sample of each problem passed.
double pass_at_1(const std::vector<std::vector<bool>>& problems);

// Points of (tokens or FLOPs spent, loss), with the first rising.
using Curve = std::vector<std::pair<double, double>>;
// What is spent when the loss first falls to this, on straight lines between the points.
double cost_to_reach(const Curve& curve, double loss);
// How many times less `candidate` spends to reach the baseline's last loss.
double cost_multiplier(const Curve& baseline, const Curve& candidate);

}  // namespace assay::ncp
