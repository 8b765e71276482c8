#include "assay/properties/pace/pool_judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "assay/properties/engine/budget.h"
#include "assay/properties/pace/formats.h"
#include "assay/properties/pace/ties.h"
#include "assay/reference/pace/schedule.h"

namespace assay::pace {
namespace {

bool same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool same_vector(const RoundedVector& a, const RoundedVector& b) {
  return same(a.scale, b.scale) && std::ranges::equal(a.codes, b.codes, same);
}

// One head of one sequence.
class HeadJudge {
 public:
  HeadJudge(const PoolProblem& problem, int64_t sequence, int64_t head, HeadOutcome truth)
      : problem_(problem),
        sequence_(sequence),
        head_(head),
        truth_(std::move(truth)),
        key_(truth_.key),
        value_(truth_.value),
        state_(truth_.state, problem.tokens.value_dim) {}

  void add_model(const HeadOutcome& model) {
    key_.add_model(model.key);
    value_.add_model(model.value);
    state_.add_model(model.state);
  }

  std::optional<Complaint> judge(const Pool& after) const {
    const int64_t slot = problem_.slots[sequence_];
    const int64_t held = std::ssize(truth_.record.entries);
    if (after.held(slot, head_) != held) {
      return Complaint{"held", fmt::format("is {}, not {}: look at when the buffer is flushed",
                                           after.held(slot, head_), held)};
    }
    const Record stored = after.read(slot, head_);
    if (held == 0) {
      return state_.is_finite() ? judge_state(state_, stored.state, problem_.format.states, head_)
                                : std::nullopt;
    }
    if (auto fault = changed_part(stored)) return fault;
    if (!key_.is_finite() || !value_.is_finite()) return std::nullopt;
    const Entry& entry = stored.entries.back();
    auto fault = judge_key(entry.key);
    if (!fault) fault = judge_vector(value_, entry.value, problem_.format.value_bits, "value");
    return fault ? fault : judge_gate(stored.entries);
  }

 private:
  // Between flushes a step only appends.
  std::optional<Complaint> changed_part(const Record& stored) const {
    if (auto fault =
            compare_states(truth_.record.state, stored.state, problem_.format.states.shape)) {
      fault->summary = "has changed in a step that does not flush";
      return fault;
    }
    for (size_t i = 0; i + 1 < stored.entries.size(); ++i) {
      const auto changed = [&](const char* tensor) {
        return Complaint{tensor, "has changed in an earlier entry", fmt::format("entry {}", i)};
      };
      const Entry& before = truth_.record.entries[i];
      if (!same_vector(before.key, stored.entries[i].key)) return changed("keys");
      if (!same_vector(before.value, stored.entries[i].value)) return changed("values");
      if (!same(before.gate, stored.entries[i].gate)) return changed("gates");
    }
    return std::nullopt;
  }

  std::optional<Complaint> judge_key(const RoundedVector& key) const {
    const int bits = problem_.format.key_bits;
    if (!problem_.format.rounds_keys_first()) return judge_vector(key_, key, bits, "key");
    // The scale that the codes were made with is not stored.
    const float first_scale =
        round_vector(std::vector<float>(truth_.key.begin(), truth_.key.end()), bits).scale;
    if (auto fault = judge_vector(key_, {key.codes, first_scale}, bits, "key")) return fault;
    const float wanted =
        scale_for_length(key.codes, kept_length(truth_.key, problem_.tokens.l2norm));
    const bool is_zero = std::ranges::count(key.codes, 0.0F) == std::ssize(key.codes);
    if (is_zero ? std::isfinite(key.scale) : is_near_scale(key.scale, wanted, wanted))
      return std::nullopt;
    return Complaint{"key_scales", "does not give the rounded key its length",
                     fmt::format("the new entry: {:.6g}, not {:.6g}", key.scale, wanted)};
  }

  // Past fp32's underflow any finite gate is as good as another.
  std::optional<Complaint> judge_gate(const std::vector<Entry>& entries) const {
    constexpr double kUnderflow = -104;
    const double stored = entries.back().gate;
    const double before = entries.size() > 1 ? entries[entries.size() - 2].gate : 0;
    const bool is_right =
        truth_.gate - before < kUnderflow
            ? std::isfinite(stored) && stored - before < kUnderflow
            : std::abs(stored - truth_.gate) <= kBudgetLimit * 0x1p-24 * std::abs(truth_.gate);
    if (is_right || !std::isfinite(truth_.gate)) return std::nullopt;
    return Complaint{"gates", "is not the sum of the log gates since the last flush",
                     fmt::format("the new entry: {:.9g}, not {:.9g}", stored, truth_.gate)};
  }

  const PoolProblem& problem_;
  int64_t sequence_;
  int64_t head_;
  HeadOutcome truth_;
  Uncertain key_, value_, state_;
};

// More models only widen what is allowed, so they run only while some head fails.
std::optional<Complaint> judge_sequence(const PoolProblem& problem, int64_t sequence,
                                        const Pool& after, const Precision& precision) {
  std::vector<HeadJudge> judges;
  for (HeadOutcome& truth : solve_sequence(problem, sequence, {}))
    judges.emplace_back(problem, sequence, std::ssize(judges), std::move(truth));
  int models = 0;
  for (size_t head = 0; head < judges.size();) {
    const auto fault = judges[head].judge(after);
    if (!fault) {
      ++head;
    } else if (models == kModels) {
      return placed(*fault, fmt::format("sequence {}, head {}", sequence, head));
    } else {
      const auto outcomes =
          solve_sequence(problem, sequence, {Solver::Kind::model, precision, models++});
      for (size_t other = head; other < judges.size(); ++other)
        judges[other].add_model(outcomes[other]);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Complaint> judge_pool(const PoolProblem& problem, const Pool& after,
                                    const Precision& precision) {
  return first_complaint(std::ssize(problem.slots), [&](int64_t sequence) {
    return problem.slots[sequence] == PoolProblem::kNoSlot
               ? std::nullopt
               : judge_sequence(problem, sequence, after, precision);
  });
}

std::optional<Complaint> changed_idle_slot(const PoolProblem& problem, const TensorMap& after) {
  const Pool& before = problem.given_pool();
  std::vector<bool> is_used(before.slots());
  for (const int64_t slot : problem.slots) {
    if (slot != PoolProblem::kNoSlot) is_used[slot] = true;
  }
  for (const auto& [name, tensor] : before.tensors()) {
    for (size_t slot = 0; slot < is_used.size(); ++slot) {
      const size_t bytes = tensor.bytes().size() / is_used.size();
      if (is_used[slot] || std::memcmp(&tensor.bytes()[slot * bytes],
                                       &after.at(name).bytes()[slot * bytes], bytes) == 0)
        continue;
      return Complaint{
          name, fmt::format("the kernel changed slot {} of {}, which no sequence has", slot, name)};
    }
  }
  return std::nullopt;
}

}  // namespace assay::pace
