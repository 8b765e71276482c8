#include "assay/reference/pace/schedule.h"

#include <numeric>

#include "assay/core/parallel.h"
#include "assay/reference/delta/prefill.h"
#include "assay/reference/pace/decode_head.h"

namespace assay::pace {
namespace {

// For Form::offsets: even an entry of 0 then adds an error. `stretch` moves the grid.
Vector<float> offsets_of(QuantizedState state, const StateFormat& format, int64_t head,
                         float stretch) {
  const Quantizer q = format.of_head(head);
  for (float& zero_point : state.zero_points)
    zero_point =
        -stretch * (q.grid == Grid::affine ? zero_point : static_cast<float>(q.largest_code() + 1));
  std::ranges::fill(state.codes, 0);
  return format.dequantize(state, head);
}

Form<float> form_of(const PoolProblem& problem, const Solver& solver) {
  return {{solver.precision, problem.tokens.v.dtype(), solver.model}, solver.model};
}

HeadOutcome decode_one(const PoolProblem& problem, int64_t sequence, int64_t head,
                       const Solver& solver) {
  if (solver.kind == Solver::Kind::precise) return decode_head_precise(problem, sequence, head);
  HeadOutcome truth = decode_head(problem, sequence, head, Form<double>{});
  if (solver.kind == Solver::Kind::reference) return truth;
  Form<float> form = form_of(problem, solver);
  if (solver.model >= kModels / 4) {
    form.offsets =
        offsets_of(problem.given_pool().read(problem.slots[sequence], head, 0).state,
                   problem.format.states, head, 0.6F + static_cast<float>(solver.model) / 29);
  }
  return decode_head(problem, sequence, head, form, &truth);
}

// Tokens [begin, end) of a sequence, from these states.
delta::PrefillProblem piece_of(const delta::PrefillProblem& all, int64_t sequence, int64_t begin,
                               int64_t end, const Tensor& states) {
  delta::PrefillProblem piece = all;
  const int64_t first = all.boundaries[sequence];
  for (Tensor* tensor : {&piece.q, &piece.k, &piece.v, &piece.beta})
    *tensor = tensor->slice(0, first + begin, first + end);
  if (piece.g) piece.g = piece.g->slice(0, first + begin, first + end);
  piece.tokens = end - begin;
  piece.boundaries = {0, piece.tokens};
  piece.initial_state = states;
  return piece;
}

TensorMap run_piece(const delta::PrefillProblem& piece, const Solver& solver) {
  if (solver.kind == Solver::Kind::reference) return delta::prefill(piece);
  return solver.kind == Solver::Kind::precise
             ? delta::prefill_precise(piece)
             : delta::prefill_model(piece, solver.precision, solver.model);
}

Tensor starting_states(const PoolProblem& problem, int64_t sequence, const Solver& solver) {
  const auto [rows, columns] = problem.format.states.shape;
  Tensor states(DType::fp64, {1, problem.tokens.value_heads, rows, columns});
  for (int64_t head = 0; head < states.extent(1) && problem.reads_slot(sequence); ++head) {
    const Record record = problem.given_pool().read(problem.slots[sequence], head);
    states.write(head * rows * columns,
                 solver.kind == Solver::Kind::model
                     ? converted<double>(folded(buffered<float>(record, problem.format, head),
                                                form_of(problem, solver)))
                     : state_of(record, problem.format, head));
  }
  return states;
}

std::vector<HeadOutcome> prefill_sequence(const PoolProblem& problem, int64_t sequence,
                                          const Solver& solver) {
  const StateFormat& format = problem.format.states;
  const int64_t length = problem.tokens.length(sequence);
  const bool is_model = solver.kind == Solver::Kind::model;
  const Rounding rounding(solver.precision.level, problem.tokens.v.dtype(), solver.model);
  std::vector<HeadOutcome> outcomes(format.heads);
  Tensor states = starting_states(problem, sequence, solver);
  for (int64_t begin = 0; begin == 0 || begin < length; begin += problem.interval) {
    const int64_t end = begin + std::min(problem.interval, length - begin);
    const delta::PrefillProblem piece = piece_of(problem.tokens, sequence, begin, end, states);
    const TensorMap results = run_piece(piece, solver);
    // Only a rounding that more tokens follow needs to be pushed.
    const Tensor exact =
        (is_model && end < length ? delta::prefill(piece) : results).at("final_state");
    for (int64_t head = 0; head < format.heads; ++head) {
      HeadOutcome& outcome = outcomes[head];
      const Vector<double> o = results.at("o").slice(1, head, head + 1).values();
      outcome.o.insert(outcome.o.end(), o.begin(), o.end());
      outcome.state = results.at("final_state").slice(1, head, head + 1).values();
      const Vector<float> pushed =
          is_model
              ? rounding.before_quantizing(outcome.state, exact.slice(1, head, head + 1).values(),
                                           format.shape.value_dim, end)
              : converted<float>(outcome.state);
      outcome.record.state = format.quantize(pushed, head);
      states.write(head * format.shape.size(),
                   converted<double>(format.dequantize(outcome.record.state, head)));
    }
  }
  return outcomes;
}

}  // namespace

RoundedVector round_vector(std::span<const float> x, int bits) {
  RoundedVector result{{x.begin(), x.end()}};
  if (bits == kBf16Bits) {
    for (float& code : result.codes) code = round_to_bf16(code);
    return result;
  }
  std::vector<int16_t> codes(x.size());
  result.scale = quantize_group(x, {.bits = bits}, codes).scale;
  std::ranges::copy(codes, result.codes.begin());
  return result;
}

float scale_for_length(std::span<const float> codes, double length) {
  const double squares = std::inner_product(codes.begin(), codes.end(), codes.begin(), 0.0);
  return stored_scale(squares > 0 ? static_cast<float>(length / std::sqrt(squares)) : 0, {});
}

double kept_length(std::span<const double> raw_key, bool l2norm) {
  return l2norm
             ? 1
             : std::sqrt(std::inner_product(raw_key.begin(), raw_key.end(), raw_key.begin(), 0.0));
}

std::vector<double> state_of(const Record& record, const PoolFormat& format, int64_t head) {
  return folded(buffered<double>(record, format, head), Form<double>{});
}

std::vector<HeadOutcome> solve_sequence(const PoolProblem& problem, int64_t sequence,
                                        const Solver& solver) {
  if (problem.phase == Phase::prefill) return prefill_sequence(problem, sequence, solver);
  if (problem.slots[sequence] == PoolProblem::kNoSlot) return {};
  std::vector<HeadOutcome> outcomes;
  outcomes.reserve(problem.tokens.value_heads);
  for (int64_t head = 0; head < problem.tokens.value_heads; ++head)
    outcomes.push_back(decode_one(problem, sequence, head, solver));
  return outcomes;
}

TensorMap solve(const PoolProblem& problem, const Solver& solver) {
  const delta::PrefillProblem& p = problem.tokens;
  Pool pool = problem.given_pool().clone();
  Tensor o(solver.kind == Solver::Kind::model ? p.v.dtype() : DType::fp64, p.output_shape());
  parallel_for(p.sequences(), [&](int64_t sequence) {
    const std::vector<HeadOutcome> outcomes = solve_sequence(problem, sequence, solver);
    const int64_t slot = problem.slots[sequence];
    for (int64_t head = 0; head < std::ssize(outcomes); ++head) {
      if (slot != PoolProblem::kNoSlot) pool.write(slot, head, outcomes[head].record);
      for (int64_t t = 0; t < p.length(sequence); ++t) {
        o.write(((p.boundaries[sequence] + t) * p.value_heads + head) * p.value_dim,
                std::span(outcomes[head].o).subspan(t * p.value_dim, p.value_dim));
      }
    }
  });
  TensorMap results = pool.tensors();
  results["o"] = o;
  return results;
}

}  // namespace assay::pace
