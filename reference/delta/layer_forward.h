// The layer's forward pass, which keeps what its gradients need.
#pragma once

#include <map>
#include <string>

#include "assay/reference/delta/gates.h"
#include "assay/reference/delta/layer.h"
#include "assay/reference/delta/recurrent.h"

namespace assay::delta {

template <class Real, class Function>
Matrix<Real> mapped(Matrix<Real> x, Function function) {
  for (int64_t i = 0; i < x.size(); ++i) x.data()[i] = function(x.data()[i]);
  return x;
}

template <class Real>
Real silu(const Real& x) {
  return x * sigmoid(x);
}

// The same elements, in rows of so many.
template <class Real>
Matrix<Real> in_rows_of(const Matrix<Real>& x, int64_t columns) {
  return Eigen::Map<const Matrix<Real>>(x.data(), x.size() / columns, columns);
}

// Causal, and for each channel apart. The last tap takes the present token.
template <class Real>
Matrix<Real> convolve(const Matrix<Real>& x, const Matrix<Real>& taps) {
  Matrix<Real> y = Matrix<Real>::Zero(x.rows(), x.cols());
  for (int64_t t = 0; t < x.rows(); ++t) {
    for (int64_t back = 0; back < std::min(taps.cols(), t + 1); ++back) {
      for (int64_t c = 0; c < x.cols(); ++c)
        y(t, c) += taps(c, taps.cols() - 1 - back) * x(t - back, c);
    }
  }
  return y;
}

template <class Real>
struct LayerForward {
  using Mat = Matrix<Real>;

  // q, k or v on its way to the recurrence. Each has a row for each token.
  struct Branch {
    Mat projected;
    Mat convolved;
    Mat active;
  };

  explicit LayerForward(const LayerProblem& problem) : p(problem) {
    for (const auto& [name, tensor] : p.inputs) {
      const int64_t columns = name == "w_o" ? p.value_heads * p.value_dim : tensor.shape().back();
      inputs[name] = read_matrix<Real>(tensor, 0, tensor.size() / columns, columns, columns);
    }
    for (const std::string name : {"q", "k", "v"}) {
      Branch& branch = branches[name];
      branch.convolved = branch.projected = project("w_" + name);
      if (p.has("conv_" + name))
        branch.convolved = convolve(branch.projected, inputs.at("conv_" + name));
      branch.active = has_silu(name) ? mapped(branch.convolved, silu<Real>) : branch.convolved;
    }
    o = Mat(p.tokens, p.value_heads * p.value_dim);
    beta = in_rows_of(mapped(project("w_beta"), sigmoid<Real>), p.value_heads);
    beta *= static_cast<Real>(p.largest_beta);
    if (p.has("w_g")) raw_gate = project("w_g");
    for (int64_t head = 0; head < p.value_heads; ++head) {
      o.middleCols(head * p.value_dim, p.value_dim) =
          recurrent(heads.emplace_back(head_of(head)), exact).o;
    }
    finish();
  }

  bool has_silu(const std::string& branch) const { return branch != "v" || p.silu_v; }
  int64_t key_head(int64_t head) const { return head / (p.value_heads / p.key_heads); }
  Mat project(const std::string& weight) const {
    return product<Real>(inputs.at("x"), inputs.at(weight).transpose());
  }

  Head<Real> head_of(int64_t index) const {
    const auto cut = [&](const char* name, int64_t count, int64_t which, int64_t width) -> Mat {
      return in_rows_of(branches.at(name).active, count * width).middleCols(which * width, width);
    };
    Head<Real> head{.q = cut("q", p.key_heads, key_head(index), p.key_dim),
                    .k = cut("k", p.key_heads, key_head(index), p.key_dim),
                    .v = cut("v", p.value_heads, index, p.value_dim),
                    .beta = beta.col(index),
                    .g = Vector<Real>::Zero(p.tokens),
                    .state = Mat::Zero(p.key_dim, p.value_dim),
                    .updates = p.updates,
                    .scale = exact.rsqrt(static_cast<Real>(p.key_dim))};
    for (int64_t t = 0; t < raw_gate.rows(); ++t) {
      head.g(t) = raw_log_gate(raw_gate(t, index), inputs.at("A_log")(0, index),
                               inputs.at("dt_bias")(0, index));
    }
    apply_l2norm(head, {}, exact);
    return head;
  }

  // From o to y.
  void finish() {
    Mat rows = in_rows_of(o, p.value_dim);
    if (p.has("norm")) {
      norm_factors = row_dots(rows, rows);
      for (Real& squares : norm_factors)
        squares = exact.rsqrt(squares / p.value_dim + p.norm_epsilon);
      unit = scale_rows(norm_factors, rows);
      rows = unit * Vector<Real>(inputs.at("norm").row(0)).asDiagonal();
    }
    gated = normed = in_rows_of(rows, o.cols());
    if (p.has("w_gate")) gated = normed.cwiseProduct(mapped(project("w_gate"), silu<Real>));
    y = p.has("w_o") ? product<Real>(gated, inputs.at("w_o").transpose()) : gated;
  }

  const LayerProblem& p;
  Arithmetic<Real> exact{};
  std::map<std::string, Mat> inputs;  // Each weight with a row for each of its outputs.
  std::map<std::string, Branch> branches;
  Mat beta;      // T·n × HV
  Mat raw_gate;  // T × HV, or empty.
  std::vector<Head<Real>> heads;
  Mat o;
  Vector<Real> norm_factors;  // Of each token and head.
  Mat unit;                   // o at an RMS of 1, with a row for each token and head.
  Mat normed;
  Mat gated;
  Mat y;
};

}  // namespace assay::delta
