// What NCP's plain fp32 kernels are written with. They share no arithmetic with reference/.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/core/plugin.h"

namespace assay::fuzz::ncp {

struct Rows {
  Rows(int64_t row_count, int64_t row_width)
      : count(row_count), width(row_width), values(row_count * row_width) {}

  float& operator()(int64_t row, int64_t column) { return values[row * width + column]; }
  float operator()(int64_t row, int64_t column) const { return values[row * width + column]; }
  float& operator[](int64_t index) { return values[index]; }
  float operator[](int64_t index) const { return values[index]; }
  int64_t size() const { return count * width; }
  Rows zeros() const { return {count, width}; }

  int64_t count;
  int64_t width;
  std::vector<float> values;
};

// The rows [begin, end).
struct Document {
  int64_t begin;
  int64_t end;
};

// Of a sum's terms.
enum class Order : uint8_t { forwards, backwards, pairwise };

// How one kernel differs from the plainest.
struct Variant {
  std::string fault{};
  bool is_backward = false;
  Order order = Order::forwards;
};

// One call of a kernel.
class Job {
 public:
  Job(const assay_call& call, const Variant& variant) : call_(call), variant_(variant) {}

  bool has(std::string_view fault) const { return variant_.fault == fault; }
  bool is_backward() const { return variant_.is_backward; }
  bool has_tensor(const char* name) const { return assay_find_tensor(&call_, name) != nullptr; }
  float option(const char* name) const;
  int64_t integer(const char* name) const { return static_cast<int64_t>(option(name)); }
  int64_t extent(const char* tensor, int axis) const;
  // One of `tokens` rows, without cu_seqlens.
  std::vector<Document> documents(int64_t tokens) const;

  // With the last `axes` axes for the columns.
  Rows load(const char* name, int axes = 1) const;
  Rows upstream(const char* name, int axes = 1) const;
  void store(const char* name, const Rows& rows) const;
  void store(const char* name, float value) const;

  float sum(int64_t terms, const std::function<float(int64_t)>& term) const;
  // a·bᵀ, and the gradients of its operands from that of the result.
  Rows product(const Rows& a, const Rows& b) const;
  Rows left_gradient(const Rows& d, const Rows& b) const;
  Rows right_gradient(const Rows& d, const Rows& a) const;

 private:
  std::vector<int64_t> offsets(const char* name) const;

  const assay_call& call_;
  const Variant& variant_;
};

// Steps that several kernels have. Each of them knows some faults.

Rows softmax(const Job& job, Rows scores);
Rows softmax_gradient(const Job& job, const Rows& weights, Rows d);
// Of one row.
float log_sum_exp(const Job& job, const Rows& scores, int64_t row);

struct Normed {
  Normed(const Job& job, Rows x, bool subtracts_mean);
  Rows gradient(const Job& job, Rows d) const;

  Rows rows;
  std::vector<float> factors;
  bool centred;
};

}  // namespace assay::fuzz::ncp
