// The checks on losses and gradients.
#include <fmt/ranges.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/ncp/agreement.h"
#include "assay/properties/ncp/model_checks.h"

namespace assay::ncp {
namespace {

using Words = std::vector<std::string>;

// Their numbers of tokens, of concepts and of ignored labels all differ.
std::vector<Batch> unequal_batches(const Subject& subject) {
  const int64_t k = subject.span;
  const Documents documents({2 * k + 1, 3 * k, 5 * k + 2});
  Batch whole{subject.tokens(documents.rows()), documents.offsets()};
  whole.labels = whole.tokens;
  whole.labels[1] = kIgnoredLabel;
  const int64_t split = documents.ranges().front().end;
  const auto head = [&](const Integers& all) { return Integers(all.begin(), all.begin() + split); };
  const auto tail = [&](const Integers& all) { return Integers(all.begin() + split, all.end()); };
  return {whole,
          {head(whole.tokens), {0, split}, head(whole.labels)},
          {tail(whole.tokens), {0, 3 * k, documents.rows() - split}, tail(whole.labels)}};
}

const Tensor& counterpart(const TensorMap& results, const std::string& name, const Tensor& like) {
  if (!results.contains(name) || results.at(name).shape() != like.shape()) {
    reject("the step returned {} {} for one batch, but not for others", name,
           to_string(like.shape()));
  }
  return results.at(name);
}

Tensor scaled_sum(const Tensor& a, const Tensor& b, double factor) {
  Tensor result(DType::fp64, a.shape());
  for (int64_t i = 0; i < a.size(); ++i) result.set(i, factor * (a.get(i) + b.get(i)));
  return result;
}

const Words& part_names() {
  static const Words names{"embedding", "encoder", "concept", "codebook", "decoder"};
  return names;
}

std::string part_of(const std::string& weight, const Parts& parts) {
  // Of the prefixes of one name, a longer one sorts later.
  const auto fits = [&](const auto& entry) { return weight.starts_with(entry.first); };
  const auto found = std::find_if(parts.rbegin(), parts.rend(), fits);
  if (found != parts.rend()) return found->second;
  reject("no entry of parts is the start of the weight's name {}", weight);
}

// From each part that moves to the first of its weights that does.
Parts moved_parts(const TensorMap& gradients, const Parts& parts) {
  Parts moved;
  for (const auto& [name, gradient] : gradients) {
    const std::string part = part_of(name, parts);
    if (rms(gradient) != 0) moved.try_emplace(part, name);
  }
  return moved;
}

bool moves_last_token(const TensorMap& gradients, const Parts& parts, int64_t vocabulary) {
  return std::ranges::any_of(gradients, [&](const auto& entry) {
    const auto& [name, gradient] = entry;
    if (part_of(name, parts) != "embedding") return false;
    if (gradient.shape().size() != 2 || gradient.extent(0) < vocabulary) {
      reject("the embedding {} has shape {}, but must have a row for each of {} tokens", name,
             to_string(gradient.shape()), vocabulary);
    }
    return rms(gradient.slice(0, vocabulary - 1, vocabulary)) != 0;
  });
}

}  // namespace

CheckResult check_accumulation(const Accumulate& step, const Subject& subject) {
  subject.validate();
  const std::vector<Batch> batches = unequal_batches(subject);
  const TensorMap whole = step({batches[0]});
  const TensorMap accumulated = step({batches[1], batches[2]});
  double largest = 0;
  for (const auto& [name, result] : whole) largest = std::max(largest, rms(result));
  if (largest == 0) return {false, "the step returns nothing but zeros"};
  double worst = 0;
  for (const auto& [name, expected] : whole) {
    const Tensor& actual = counterpart(accumulated, name, expected);
    const double limit = half_the_digits(actual.dtype(), subject.computes_in);
    // A gradient that is zero but for rounding has no digits to agree in.
    worst = std::max(worst, relative_gap(actual, expected, limit * largest));
    if (relative_gap(actual, expected, limit * largest) <= limit) continue;
    const Tensor first = counterpart(step({batches[1]}), name, expected);
    const Tensor second = counterpart(step({batches[2]}), name, expected);
    const char* cause = "";
    if (relative_gap(actual, scaled_sum(first, second, 0.5)) <= limit) cause = ": a mean of means";
    if (relative_gap(actual, scaled_sum(first, second, 1)) <= limit) cause = ": a sum of means";
    return {false, fmt::format("over two unequal micro-batches, {} is {:.2g} off one batch (limit "
                               "{:.2g}){}",
                               name, relative_gap(actual, expected), limit, cause)};
  }
  return {true, fmt::format("unequal micro-batches are within {:.2g} of one batch", worst)};
}

CheckResult check_gradient_flow(const Differentiate& gradients, const Subject& subject,
                                Parts parts) {
  subject.validate();
  if (parts.empty()) {
    parts = {{"head", "decoder"}, {"mtp", "decoder"}};
    for (const std::string& name : part_names()) parts[name] = name;
  }
  for (const auto& [prefix, part] : parts) {
    if (std::ranges::count(part_names(), part) > 0) continue;
    reject("parts maps {} to '{}', which is none of {}", prefix, part,
           fmt::join(part_names(), ", "));
  }
  // The last token of the vocabulary is only in the last chunk, which is a target and nothing else.
  Integers tokens = subject.tokens(3 * subject.span);
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    tokens[i] =
        i < 2 * subject.span ? tokens[i] % (subject.vocabulary - 1) : subject.vocabulary - 1;
  }
  const std::vector<std::pair<std::string, Words>> expected{
      {"ntp", part_names()},
      {"ncp", {"embedding", "encoder", "concept", "codebook"}},
      {"vq", {"codebook"}}};
  Words faults;
  Words findings;
  for (const auto& [loss, should_move] : expected) {
    const TensorMap found = gradients(tokens, loss);
    const Parts moved = moved_parts(found, parts);
    for (const std::string& part : part_names()) {
      const bool should = std::ranges::count(should_move, part) > 0;
      if (should && !moved.contains(part)) {
        faults.push_back(fmt::format("{} does not move the {}", loss, part));
      } else if (!should && moved.contains(part)) {
        faults.push_back(fmt::format("{} moves the {} ({})", loss, part, moved.at(part)));
      }
    }
    if (loss == "ncp" && moves_last_token(found, parts, subject.vocabulary)) {
      faults.emplace_back("ncp moves its own targets: their stop-gradient is lost");
    }
    findings.push_back(fmt::format("{} moves {}", loss, fmt::join(should_move, ", ")));
  }
  return {faults.empty(), fmt::format("{}", fmt::join(faults.empty() ? findings : faults, "; "))};
}

}  // namespace assay::ncp
