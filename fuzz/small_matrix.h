#pragma once

#include <cstdint>
#include <vector>

namespace assay::fuzz {

// All the linear algebra that an emulated kernel needs. It shares none with the reference.
class SmallMatrix {
 public:
  SmallMatrix(int64_t rows, int64_t columns)
      : rows_(rows), columns_(columns), values_(rows * columns) {}

  // Element (i, j) is make(i, j).
  template <class Make>
  SmallMatrix(int64_t rows, int64_t columns, Make make) : SmallMatrix(rows, columns) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) (*this)(i, j) = make(i, j);
    }
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  float& operator()(int64_t i, int64_t j) { return values_[i * columns_ + j]; }
  float operator()(int64_t i, int64_t j) const { return values_[i * columns_ + j]; }

  // Element x at (i, j) becomes change(i, j, x).
  template <class Change>
  SmallMatrix with(Change change) const {
    return {rows_, columns_, [&](int64_t i, int64_t j) { return change(i, j, (*this)(i, j)); }};
  }

  SmallMatrix transposed() const {
    return {columns_, rows_, [&](int64_t i, int64_t j) { return (*this)(j, i); }};
  }

  SmallMatrix times(const SmallMatrix& other, bool backwards = false) const {
    SmallMatrix product(rows_, other.columns_);
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t step = 0; step < columns_; ++step) {
        const int64_t term = backwards ? columns_ - 1 - step : step;
        const float factor = (*this)(i, term);
        for (int64_t j = 0; j < other.columns_; ++j) product(i, j) += factor * other(term, j);
      }
    }
    return product;
  }

  SmallMatrix operator+(const SmallMatrix& other) const {
    return with([&](int64_t i, int64_t j, float x) { return x + other(i, j); });
  }

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<float> values_;
};

}  // namespace assay::fuzz
