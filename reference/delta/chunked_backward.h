// The gradients of the chunked form, a chunk at a time from the last.
//
// In the notation of chunked.h, with w = e^{G_last − G}, P = Q Kᵀ ⊙ D, W = T diag(β e^G) K, the
// scale folded into dO, and dS' the gradient of the leaving state:
//
//   dU = Pᵀ dO + diag(w) K dS'        X = Tᵀ dU        dV = diag(β) X
//   dS = e^{G_last} dS' + Qᵀ diag(e^G) dO − Wᵀ dU
//   dA = −strictly lower part of X Uᵀ                  dM = diag(β) dA ⊙ D      dP = dO Uᵀ ⊙ D
//   dQ = diag(e^G) dO Sᵀ + dP K
//   dK = [dM K − diag(β e^G) X Sᵀ] + [dMᵀ K + dPᵀ Q + diag(w) U dS'ᵀ]
//
// The first bracket is a key's share as a reader of the state, and the second as a writer. A row's
// gate sum multiplies what it reads and divides what it writes, so
//
//   dG = q·dq + k·(reading − writing) = q·dq − v·dv,     and ⟨S', dS'⟩ more in the last row.
#pragma once

#include "assay/reference/delta/chunked.h"
#include "assay/reference/delta/recurrent_backward.h"

namespace assay::delta {

// What the forward pass leaves for a chunk's gradients.
template <class Real>
struct ChunkRecord {
  Matrix<Real> state;  // As an operand.
  Matrix<Real> t;
  Matrix<Real> u;
};

template <class Real>
class ChunkGradients {
 public:
  using Mat = Matrix<Real>;

  ChunkGradients(const Chunk<Real>& chunk, const ChunkRecord<Real>& record, const Mat& d_o,
                 const Mat& d_leaving)
      : c_(chunk),
        record_(record),
        state_transposed_(record.state.transpose()),
        t_transposed_(record.t.transpose()),
        d_o_(d_o.middleRows(c_.first_token, c_.tokens)),
        d_leaving_(c_.operand(d_leaving)),
        d_u_(c_.head.scale * times(Mat(scores().transpose()), d_o_) +
             scale_rows(c_.to_end, times(c_.k, d_leaving_))),
        x_(times(t_transposed_, d_u_)) {}

  // Writes this chunk's rows of `d`, but for d.g. Returns each row's dG, less ⟨S', dS'⟩.
  Vector<Real> write_rows(HeadGradients<Real>& d) const {
    const Mat u_transposed = record_.u.transpose();
    const Mat d_w = is_direct() ? Mat() : Mat(-times(d_u_, state_transposed_));
    const Mat d_erasing =
        is_direct() ? Mat(-times(x_, state_transposed_)) : times(t_transposed_, d_w);
    const Mat d_a = (is_direct() ? times(x_, u_transposed) : through_inverse(d_w))
                        .cwiseProduct(c_.decay - Mat::Identity(c_.rows, c_.rows));
    const Mat d_m = -scale_rows(c_.beta, d_a);
    const Mat d_p = c_.head.scale * times(d_o_, u_transposed).cwiseProduct(c_.token_decay);

    const Mat d_q =
        scale_rows<Real>(c_.head.scale * c_.token_from_start, times(d_o_, state_transposed_)) +
        times(d_p, c_.k);
    const Mat reading =
        times(d_m, c_.k) + scale_rows<Real>(c_.beta.cwiseProduct(c_.from_start), d_erasing);
    const Mat writing = times(d_m.transpose(), c_.k) + times(d_p.transpose(), c_.q()) +
                        scale_rows(c_.to_end, times(record_.u, d_leaving_.transpose()));
    const Mat d_v = scale_rows(c_.beta, x_);
    d.q.middleRows(c_.first_token, c_.tokens) = d_q;
    d.k.middleRows(c_.begin, c_.rows) = reading + writing;
    d.v.middleRows(c_.begin, c_.rows) = d_v;
    d.beta.segment(c_.begin, c_.rows) = dots(x_, c_.v()) +
                                        c_.from_start.cwiseProduct(dots(d_erasing, c_.k)) -
                                        dots(d_a, times(c_.k, c_.k_transposed));

    Vector<Real> d_sums = c_.schedule.gate_sum == GateSum::keys ? dots(c_.k, reading - writing)
                                                                : Vector<Real>(-dots(c_.v(), d_v));
    const Vector<Real> reads = dots(c_.q(), d_q);
    for (int64_t t = 0; t < c_.tokens; ++t) d_sums(c_.last_row_of(t)) += reads(t);
    return d_sums;
  }

  // From dS' to dS.
  void retreat(Mat& d_state) const {
    const Vector<Real> read = c_.head.scale * c_.token_from_start;
    d_state *= c_.from_start(c_.rows - 1);
    d_state += c_.schedule.other_operand ? times(scale_rows(read, c_.q()).transpose(), d_o_)
                                         : times(c_.q().transpose(), scale_rows(read, d_o_));
    d_state -= is_direct() ? times(c_.k_transposed,
                                   scale_rows<Real>(c_.beta.cwiseProduct(c_.from_start), x_))
                           : times(times(record_.t, c_.erasing_keys()).transpose(), d_u_);
    c_.arithmetic.store(d_state);
  }

 private:
  bool is_direct() const { return c_.schedule.form == Form::direct; }
  Mat times(Mat a, Mat b) const {
    return c_.times(c_.operand(std::move(a)), c_.operand(std::move(b)));
  }
  Vector<Real> dots(const Mat& a, const Mat& b) const { return row_dots(a, b, c_.arithmetic); }
  Mat scores() const { return times(c_.q(), c_.k_transposed).cwiseProduct(c_.token_decay); }

  // X Uᵀ again, as the WY form has it: Tᵀ dT Tᵀ, where dT comes from both of T's products.
  Mat through_inverse(const Mat& d_w) const {
    Mat d_t = times(d_u_, scale_rows(c_.beta, c_.v()).transpose()) +
              times(d_w, c_.erasing_keys().transpose());
    for (int64_t i = 0; i < c_.rows; ++i) d_t.row(i).tail(c_.rows - i).setZero();
    return times(t_transposed_, times(d_t, t_transposed_));
  }

  const Chunk<Real>& c_;
  const ChunkRecord<Real>& record_;
  Mat state_transposed_;
  Mat t_transposed_;
  Mat d_o_;
  Mat d_leaving_;
  Mat d_u_;
  Mat x_;
};

template <class Real>
HeadGradients<Real> differentiate(const Head<Real>& head, const HeadResult<Real>& upstream,
                                  const Schedule& schedule, const Arithmetic<Real>& arithmetic) {
  if (schedule.form == Form::recurrent) return recurrent_backward(head, upstream, arithmetic);
  std::vector<Chunk<Real>> chunks;
  std::vector<ChunkRecord<Real>> records;
  Matrix<Real> leaving = head.state;
  for (const RowRange range : schedule.chunks_of(head.k.rows())) {
    const auto& chunk = chunks.emplace_back(head, range, schedule, arithmetic);
    auto& record =
        records.emplace_back(ChunkRecord<Real>{chunk.operand(leaving), chunk.inverse(), {}});
    record.u = chunk.corrections(record.t, record.state);
    chunk.write(record.u, leaving);
  }

  HeadGradients<Real> d(head, upstream);
  Real d_gate = 0;
  for (int64_t c = std::ssize(chunks) - 1; c >= 0; --c) {
    if (schedule.gate_sum != GateSum::values || c + 1 == std::ssize(chunks)) {
      d_gate = row_dots(chunks[c].operand(leaving), chunks[c].operand(d.state), arithmetic).sum();
    }
    const ChunkGradients<Real> gradients(chunks[c], records[c], upstream.o, d.state);
    const Vector<Real> d_sums = gradients.write_rows(d);
    gradients.retreat(d.state);
    for (int64_t i = d_sums.size() - 1; i >= 0; --i) {
      d_gate += d_sums(i);
      // The token's first row comes last, and it is the one that has the gate.
      d.g((chunks[c].begin + i) / head.updates) = d_gate;
    }
    leaving = records[c].state;
  }
  return d;
}

}  // namespace assay::delta
