#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace assay::fuzz {

// How the terms of a dot product are added.
enum class Order : uint8_t {
  forwards,
  backwards,
  in_tiles,  // Each run of 16 terms on its own, and then the runs.
};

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

  SmallMatrix times(const SmallMatrix& other, Order order = Order::forwards) const {
    const int64_t width = other.columns_;
    const int64_t run = order == Order::in_tiles ? 16 : columns_;
    SmallMatrix product(rows_, width);
    std::vector<float> sums(width);
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t first = 0; first < columns_; first += run) {
        std::ranges::fill(sums, 0.0F);
        for (int64_t step = first; step < std::min(first + run, columns_); ++step) {
          const int64_t term = order == Order::backwards ? columns_ - 1 - step : step;
          const float factor = (*this)(i, term);
          for (int64_t j = 0; j < width; ++j) sums[j] += factor * other(term, j);
        }
        for (int64_t j = 0; j < width; ++j) product(i, j) += sums[j];
      }
    }
    return product;
  }

  // Of row i with the other's row i.
  float dot(int64_t i, const SmallMatrix& other) const {
    float sum = 0;
    for (int64_t j = 0; j < columns_; ++j) sum += (*this)(i, j) * other(i, j);
    return sum;
  }

  float largest_magnitude() const {
    float largest = 0;
    for (const float x : values_) largest = std::max({largest, x, -x});
    return largest;
  }

  SmallMatrix operator-(const SmallMatrix& other) const {
    return with([&](int64_t i, int64_t j, float x) { return x - other(i, j); });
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
