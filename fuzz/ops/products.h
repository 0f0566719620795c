#pragma once

// The terms of the sums in a matrix product or a convolution.

#include "fuzz/ops/op.h"

namespace strain::fuzz {

/// Gives the products of the elements of two operands. If the line's numbers are whole, and so
/// small that every partial sum is exact in any order, a run of products comes as one term, their
/// sum. That is much quicker, and gives the same result and bound.
class Products {
 public:
  /// Elements of an operand, from `first` on.
  struct Run {
    std::int64_t first;
    std::int64_t step;
  };

  /// The factors are the operands `left` and `left + 1`, and one sum has at most `depth` products.
  /// The formula may also add an element of another operand, and scale the terms by `scales`.
  Products(const Evaluation& e, std::size_t left, std::int64_t depth,
           std::initializer_list<Number> scales = {});

  void append(Numbers& terms, Run left, Run right, std::int64_t length) const;
  /// How many terms `append` adds.
  std::int64_t terms_for(std::int64_t length) const { return is_whole_ ? 1 : length; }

 private:
  Math wide_;
  const Numbers& left_;
  const Numbers& right_;
  bool is_whole_ = false;
  std::vector<std::int16_t> whole_left_;
  std::vector<std::int16_t> whole_right_;
};

}  // namespace strain::fuzz
