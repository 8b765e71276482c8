// The honest models of the backward pass.
#include "assay/reference/delta/backward.h"
#include "assay/reference/delta/chunked_backward.h"
#include "assay/reference/delta/model_head.h"

namespace assay::delta {

TensorMap backward_model(const BackwardProblem& problem, const Precision& precision, int model) {
  const PrefillProblem& p = problem.forward;
  const Arithmetic<float> arithmetic(precision, p.v.dtype(), model);
  return differentiate_heads(problem, false, [&](int64_t index) {
    const Head<float> head = read_model_head(p, index, model, arithmetic);
    HeadGradients<float> d =
        differentiate(head, read_upstream<float>(problem, index),
                      model_schedule(precision, model, head.k.rows()), arithmetic);
    // The norm's gradient, and the sum over a key head's value heads, are often kernels of their
    // own, or autograd's. What they read has been stored.
    const auto store = [&] {
      arithmetic.to_input_type(d.q);
      arithmetic.to_input_type(d.k);
    };
    if (p.l2norm) {
      if (precision.level >= PrecisionClass::tensor_core || precision.rounds.contains("normalised"))
        store();
      undo_l2norm(head, p.conventions, d);
    }
    if (p.value_heads > p.key_heads) store();
    return d;
  });
}

}  // namespace assay::delta
