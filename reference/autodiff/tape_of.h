// The tape over one arithmetic. Include this only from the files that instantiate it.
#pragma once

#include <stdexcept>
#include <tuple>

#include "assay/reference/autodiff/attention.h"

namespace assay::autodiff {

template <class Real>
class TapeOf : public Tape {
 public:
  using Matrix = Array<Real>;

  explicit TapeOf(const Arithmetic<Real>& math = Arithmetic<Real>()) : math_(math) {}

  static const Matrix& of(const Var& x) { return held(x).value; }

  Var input(const Tensor& tensor, bool wants_gradient) override {
    Shape leading = tensor.shape();
    const int64_t columns = leading.empty() ? 1 : leading.back();
    if (!leading.empty()) leading.pop_back();
    return hold(matrix_of(tensor, element_count(leading), columns), wants_gradient);
  }
  Tensor value(const Var& x) const override { return tensor_of(of(x)); }
  Tensor gradient(const Var& x) const override { return tensor_of(slope_of(x)); }
  Var stop_gradient(const Var& x) override { return hold(of(x), false); }

  Var activation(const Var& x) override {
    const auto narrowed = [this](Matrix values) {
      math_.to_input_type(values);
      return values;
    };
    return record(narrowed(of(x)), {x}, [x, narrowed](const Matrix& d) { pass(x, narrowed(d)); });
  }

  void backward(const Var& output, const Tensor& upstream) override {
    pass(output, matrix_of(upstream, output.rows(), output.columns()));
    for (; !steps_.empty(); steps_.pop_back()) {
      Matrix& slope = held(steps_.back().first).slope;
      if (slope.size() == 0) continue;
      math_.store(slope);
      steps_.back().second(slope);
    }
  }

  Var gather(const Var& x, int64_t rows, int64_t columns, const Source& source) override {
    Array<int64_t> from = tabulate<int64_t>(rows, columns, source);
    Matrix result(rows, columns);
    for (int64_t i = 0; i < from.size(); ++i) {
      if (from[i] != kNone) result[i] = of(x)[from[i]];
    }
    return record(std::move(result), {x}, [this, x, from = std::move(from)](const Matrix& d) {
      Matrix& slope = slope_of(x);
      const int64_t first = math_.first_term(d.size()).value_or(0);
      for (const Range range : {Range{first, d.size()}, Range{0, first}}) {
        for (int64_t step = range.begin; step < range.end; ++step) {
          const int64_t i = math_.is_mirrored() ? d.size() - 1 - step : step;
          if (from[i] != kNone) slope[from[i]] += d[i];
        }
      }
    });
  }

  Var stack(const Vars& parts) override {
    Matrix result(0, parts.front().columns());
    for (const Var& part : parts) {
      require(part.columns() == result.columns);
      result.rows += part.rows();
      result.values.insert(result.values.end(), of(part).values.begin(), of(part).values.end());
    }
    return record(std::move(result), parts, [parts](const Matrix& d) {
      int64_t first = 0;
      for (const Var& part : parts) {
        pass(part, like(part, [&](int64_t i) { return d[first + i]; }));
        first += part.size();
      }
    });
  }

  Var add(const Var& a, const Var& b) override {
    require(a.rows() == b.rows() && a.columns() == b.columns());
    return record(like(a, [&](int64_t i) { return of(a)[i] + of(b)[i]; }), {a, b},
                  [a, b](const Matrix& d) {
                    pass(a, d);
                    pass(b, d);
                  });
  }

  Var add_all(Vars terms) override {
    if (math_.is_mirrored()) std::ranges::reverse(terms);
    Var total = terms.front();
    for (size_t i = 1; i < terms.size(); ++i) total = add(total, terms[i]);
    return total;
  }

  Var multiply(const Var& a, const Var& b) override {
    require(a.rows() == b.rows() && a.columns() == b.columns());
    return record(like(a, [&](int64_t i) { return of(a)[i] * of(b)[i]; }), {a, b},
                  [a, b](const Matrix& d) {
                    pass(a, like(a, [&](int64_t i) { return d[i] * of(b)[i]; }));
                    pass(b, like(b, [&](int64_t i) { return d[i] * of(a)[i]; }));
                  });
  }

  Var scale(const Var& x, double factor, double divisor) override {
    const auto scaled = [x, ratio = Real(Real(factor) / Real(divisor))](const Matrix& values) {
      return like(x, [&](int64_t i) { return values[i] * ratio; });
    };
    return record(scaled(of(x)), {x}, [x, scaled](const Matrix& d) { pass(x, scaled(d)); });
  }

  Var apply(Function function, const Var& x) override {
    Matrix result(x.rows(), x.columns());
    Matrix slopes = result;
    for (int64_t i = 0; i < x.size(); ++i) {
      std::tie(result[i], slopes[i]) = value_and_slope(math_, function, of(x)[i]);
    }
    return record(std::move(result), {x}, [x, slopes = std::move(slopes)](const Matrix& d) {
      pass(x, like(x, [&](int64_t i) { return d[i] * slopes[i]; }));
    });
  }

  Var row_sums(const Var& x) override {
    const auto total = [&](int64_t i, int64_t) {
      return sum_of(math_, x.columns(), [&](int64_t j) { return of(x)(i, j); });
    };
    return record(tabulate<Real>(x.rows(), 1, total), {x}, [x](const Matrix& d) {
      pass(x, like(x, [&](int64_t i) { return d[i / x.columns()]; }));
    });
  }

  Var linear(const Var& x, const Var& weight) override {
    require(x.columns() == weight.columns());
    return record(times_transposed(math_, of(x), of(weight)), {x, weight},
                  [this, x, weight](const Matrix& d) {
                    pass(x, times_transposed(math_, d, transpose(of(weight))));
                    if (!weight.node->wants_gradient) return;
                    pass(weight, times_transposed(math_, transpose(d), transpose(of(x))));
                  });
  }

  Var normalize(const Var& x, bool centred, double epsilon) override {
    const Normalized<Real> y = normalize_rows(math_, of(x), centred, epsilon);
    return record(y.rows, {x}, [this, x, y, centred](const Matrix& d) {
      pass(x, normalize_rows_backward(math_, y, centred, d));
    });
  }

  Var softmax(const Var& x) override {
    const Matrix y = softmax_rows(math_, of(x));
    return record(y, {x},
                  [this, x, y](const Matrix& d) { pass(x, softmax_rows_backward(math_, y, d)); });
  }

  Var surprisal(const Var& logits, const Integers& labels) override {
    const auto loss = [&](int64_t i, int64_t) {
      if (labels[i] == kNone) return Real(0);
      return Real(log_of_stored_sum_exp(math_, of(logits), i) - of(logits)(i, labels[i]));
    };
    const auto step = [this, logits, labels](const Matrix& d) {
      const Matrix p = softmax_from_stored_logs(math_, of(logits));
      pass(logits, tabulate<Real>(p.rows, p.columns, [&](int64_t i, int64_t j) {
             return labels[i] == kNone ? Real(0) : d[i] * (p(i, j) - (j == labels[i] ? 1 : 0));
           }));
    };
    return record(tabulate<Real>(logits.rows(), 1, loss), {logits}, step);
  }

  Var rotate(const Var& x, const Integers& positions, int64_t heads, double base) override {
    return record(rotate_rows(math_, of(x), positions, heads, base, 1), {x},
                  [this, x, positions, heads, base](const Matrix& d) {
                    pass(x, rotate_rows(math_, d, positions, heads, base, -1));
                  });
  }

  Var attend(const Var& queries, const Var& keys, const Var& values, int64_t heads,
             const Ranges& visible) override {
    const Attention<Real> attention(math_, of(queries), of(keys), of(values), heads, visible);
    const Matrix out = attention.forward();
    return record(out, {queries, keys, values},
                  [attention, out, queries, keys, values](const Matrix& upstream) {
                    const auto d = attention.backward(out, upstream);
                    pass(queries, d.queries);
                    pass(keys, d.keys);
                    pass(values, d.values);
                  });
  }

  Integers nearest(const Var& points, const Var& codewords) const override {
    Integers chosen(points.rows());
    for (int64_t i = 0; i < points.rows(); ++i) {
      chosen[i] = nearest_row(math_, &of(points)(i, 0), of(codewords));
    }
    return chosen;
  }

 private:
  struct Held : Node {
    Matrix value;
    Matrix slope;  // Empty until a gradient arrives.
  };
  using Step = std::function<void(const Matrix& upstream)>;

  static void require(bool shapes_agree) {
    if (!shapes_agree) throw std::logic_error("the shapes of two operands do not agree");
  }
  static Held& held(const Var& x) { return static_cast<Held&>(*x.node); }
  static Matrix& slope_of(const Var& x) {
    Matrix& slope = held(x).slope;
    if (slope.size() == 0) slope = Matrix(x.rows(), x.columns());
    return slope;
  }
  static void pass(const Var& x, const Matrix& d) {
    if (!x.node->wants_gradient) return;
    Matrix& slope = slope_of(x);
    for (int64_t i = 0; i < d.size(); ++i) slope[i] += d[i];
  }
  template <class Element>
  static Matrix like(const Var& x, Element element) {
    Matrix result(x.rows(), x.columns());
    for (int64_t i = 0; i < result.size(); ++i) result[i] = element(i);
    return result;
  }
  Matrix matrix_of(const Tensor& tensor, int64_t rows, int64_t columns) const {
    require(tensor.size() == rows * columns);
    Matrix result(rows, columns);
    std::ranges::transform(tensor.values(), result.values.begin(),
                           [&](double x) { return math_.load(x); });
    return result;
  }
  static Tensor tensor_of(const Matrix& x) {
    std::vector<double> values(x.size());
    for (int64_t i = 0; i < x.size(); ++i) values[i] = static_cast<double>(x[i]);
    return {DType::fp64, {x.rows, x.columns}, values};
  }

  Var hold(Matrix values, bool wants_gradient) {
    const Node node{this, values.rows, values.columns, wants_gradient};
    return {std::make_shared<Held>(Held{node, std::move(values), {}})};
  }
  Var record(Matrix values, const Vars& operands, Step step) {
    const bool wanted =
        std::ranges::any_of(operands, [](const Var& x) { return x.node->wants_gradient; });
    math_.store(values);
    Var result = hold(std::move(values), wanted);
    if (wanted) steps_.emplace_back(result, std::move(step));
    return result;
  }

  Arithmetic<Real> math_;
  std::vector<std::pair<Var, Step>> steps_;
};

}  // namespace assay::autodiff
