// The tie rule: what a correct kernel may store, when it knows a value only to within an error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/operation.h"
#include "assay/reference/pace/storage.h"

namespace assay::pace {

// Exact values, and how far off a correct kernel may have each before it rounds: the limit on
// budgets, times the largest error of any model on the value's line.
class Uncertain {
 public:
  // The values are rows of so many columns. A line is a column, or with `by_rows` a row.
  explicit Uncertain(std::vector<double> exact, int64_t columns = 1, bool by_rows = false);

  void add_model(const std::vector<double>& model);
  int64_t size() const { return std::ssize(exact_); }
  double exact(int64_t index) const { return exact_[index]; }
  double allowance(int64_t index) const;
  // Where it is not, any result will do.
  bool is_finite() const;

 private:
  int64_t line_of(int64_t index) const { return by_rows_ ? index / columns_ : index % columns_; }

  std::vector<double> exact_;
  int64_t columns_;
  bool by_rows_;
  std::vector<double> errors_;
};

// Each returns what is wrong, under the name of the plain layout's tensor.
std::optional<Complaint> judge_state(const Uncertain& state, const QuantizedState& stored,
                                     const StateFormat& format, int64_t head);
// `name` is "key" or "value".
std::optional<Complaint> judge_vector(const Uncertain& vector, const RoundedVector& stored,
                                      int bits, const std::string& name);
// Whether a stored scale is within one step of those that [least, most] round to.
bool is_near_scale(float stored, double least, double most, const Quantizer& quantizer = {});
// To the bit, except that NaN equals NaN.
std::optional<Complaint> compare_states(const QuantizedState& expected,
                                        const QuantizedState& stored, const StateShape& shape);

}  // namespace assay::pace
