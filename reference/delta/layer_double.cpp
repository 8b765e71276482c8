// The layer in double, and its analytic gradients.
#include "assay/reference/delta/layer_forward.h"
#include "assay/reference/delta/recurrent_backward.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

using Mat = Matrix<double>;

double silu_slope(double x) { return sigmoid(x) * (1 + x * (1 - sigmoid(x))); }

Tensor tensor_of(const Mat& matrix, const Shape& shape) {
  return {DType::fp64, shape, {matrix.data(), matrix.data() + matrix.size()}};
}

// Each step undoes the forward pass's step of its name.
class LayerBackward {
 public:
  LayerBackward(const LayerForward<double>& forward, const Mat& d_y) : f_(forward), p_(forward.p) {
    for (const auto& [name, input] : f_.inputs) d_[name] = Mat::Zero(input.rows(), input.cols());
    recurrence(finish(d_y));
  }

  TensorMap gradients() const {
    TensorMap result;
    for (const auto& [name, input] : p_.inputs)
      result["d_" + name] = tensor_of(d_.at(name), input.shape());
    return result;
  }

 private:
  void project(const std::string& weight, const Mat& d_projected) {
    const Mat by_token = in_rows_of(d_projected, f_.inputs.at(weight).rows());
    d_[weight] = product<double>(by_token.transpose(), f_.inputs.at("x"));
    d_["x"] += product(by_token, f_.inputs.at(weight));
  }

  // Returns the gradient of o.
  Mat finish(Mat d) {
    if (p_.has("w_o")) {
      d_["w_o"] = product<double>(d.transpose(), f_.gated);
      d = product(d, f_.inputs.at("w_o"));
    }
    if (p_.has("w_gate")) {
      const Mat gate = f_.project("w_gate");
      project("w_gate", d.cwiseProduct(f_.normed).cwiseProduct(mapped(gate, silu_slope)));
      d = d.cwiseProduct(mapped(gate, silu<double>));
    }
    if (!p_.has("norm")) return d;
    const Mat rows = in_rows_of(d, p_.value_dim);
    d_["norm"] = rows.cwiseProduct(f_.unit).colwise().sum();
    const Mat d_unit = rows * Vector<double>(f_.inputs.at("norm").row(0)).asDiagonal();
    const Vector<double> along = row_dots(d_unit, f_.unit) / static_cast<double>(p_.value_dim);
    return in_rows_of(scale_rows<double>(f_.norm_factors, d_unit - scale_rows(along, f_.unit)),
                      d.cols());
  }

  void recurrence(const Mat& d_o) {
    const int64_t rows = p_.tokens * p_.updates;
    Mat d_q = Mat::Zero(p_.tokens, p_.key_heads * p_.key_dim);
    Mat d_k = Mat::Zero(rows, p_.key_heads * p_.key_dim);
    Mat d_v(rows, p_.value_heads * p_.value_dim);
    Mat d_beta(rows, p_.value_heads);
    Mat d_g(p_.tokens, p_.value_heads);
    for (int64_t index = 0; index < p_.value_heads; ++index) {
      const Head<double>& head = f_.heads[index];
      HeadGradients<double> d = recurrent_backward(
          head,
          {d_o.middleCols(index * p_.value_dim, p_.value_dim), Mat::Zero(p_.key_dim, p_.value_dim)},
          f_.exact);
      undo_l2norm(head, {}, d);
      d_q.middleCols(f_.key_head(index) * p_.key_dim, p_.key_dim) += d.q;
      d_k.middleCols(f_.key_head(index) * p_.key_dim, p_.key_dim) += d.k;
      d_v.middleCols(index * p_.value_dim, p_.value_dim) = d.v;
      d_beta.col(index) = d.beta;
      d_g.col(index) = d.g;
    }
    branch("q", d_q);
    branch("k", d_k);
    branch("v", d_v);
    const auto slope = [&](double beta) { return beta * (1 - beta / p_.largest_beta); };
    project("w_beta", d_beta.cwiseProduct(mapped(f_.beta, slope)));
    if (p_.has("w_g")) forget_gate(d_g);
  }

  void forget_gate(Mat d) {
    for (int64_t head = 0; head < p_.value_heads; ++head) {
      const double rate = std::exp(f_.inputs.at("A_log")(0, head));
      for (int64_t t = 0; t < p_.tokens; ++t) {
        d_["A_log"](0, head) += d(t, head) * f_.heads[head].g(t);
        d(t, head) *= -rate * sigmoid(f_.raw_gate(t, head) + f_.inputs.at("dt_bias")(0, head));
        d_["dt_bias"](0, head) += d(t, head);
      }
    }
    project("w_g", d);
  }

  void branch(const std::string& name, const Mat& d_active) {
    const auto& [projected, convolved, active] = f_.branches.at(name);
    Mat d = in_rows_of(d_active, active.cols());
    if (f_.has_silu(name)) d = d.cwiseProduct(mapped(convolved, silu_slope));
    if (p_.has("conv_" + name)) {
      const Mat& taps = f_.inputs.at("conv_" + name);
      for (int64_t back = 0; back < std::min(taps.cols(), p_.tokens); ++back) {
        d_["conv_" + name].col(taps.cols() - 1 - back) =
            row_dots<double>(d.bottomRows(p_.tokens - back).transpose(),
                             projected.topRows(p_.tokens - back).transpose());
      }
      // The same convolution, backwards in time.
      d = convolve<double>(d.colwise().reverse(), taps).colwise().reverse();
    }
    project("w_" + name, d);
  }

  const LayerForward<double>& f_;
  const LayerProblem& p_;
  std::map<std::string, Mat> d_;
};

}  // namespace

Tensor layer(const LayerProblem& problem) {
  return tensor_of(LayerForward<double>(problem).y, problem.output_shape());
}

TensorMap layer_backward(const LayerProblem& problem, const Tensor& d_y) {
  const Shape shape = shaped_tensor({{"d_y", d_y}}, "d_y", problem.output_shape(), "y's").shape();
  const LayerForward<double> forward(problem);
  return LayerBackward(forward, read_matrix<double>(d_y, 0, shape[0], shape[1], shape[1]))
      .gradients();
}

}  // namespace assay::delta
