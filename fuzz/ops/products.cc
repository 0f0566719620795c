#include "fuzz/ops/products.h"

namespace strain::fuzz {
namespace {

/// The largest size among them, and at least 1. Infinite unless all are whole, fit 16 bits and need
/// no gradient.
double largest_whole(std::span<const Number> numbers) {
  double largest = 1;
  for (const Number& x : numbers) {
    const double size = std::fabs(x.value.head());
    if (!x.is_exact() || x.is_tracked() || !x.value.is_double() || !(size <= INT16_MAX) ||
        size != static_cast<std::int16_t>(size))
      return HUGE_VAL;
    largest = std::max(largest, size);
  }
  return largest;
}

std::vector<std::int16_t> narrowed(const Numbers& numbers) {
  std::vector<std::int16_t> whole(numbers.size());
  std::ranges::transform(numbers, whole.begin(),
                         [](const Number& x) { return static_cast<std::int16_t>(x.value.head()); });
  return whole;
}

}  // namespace

Products::Products(const Evaluation& e, std::size_t left, std::int64_t depth,
                   std::initializer_list<Number> scales)
    : wide_(e.math.wide()), left_(e.in[left]), right_(e.in[left + 1]) {
  double reach = static_cast<double>(depth) * largest_whole(left_) * largest_whole(right_);
  for (std::size_t k = 0; k < e.in.size(); ++k) {
    if (k != left && k != left + 1) reach += largest_whole(e.in[k]);
  }
  reach *= largest_whole(scales);
  is_whole_ = depth > 0 && (wide_.is_floating() ? reach * wide_.roundoff() <= 1 : reach < HUGE_VAL);
  if (!is_whole_) return;
  whole_left_ = narrowed(left_);
  whole_right_ = narrowed(right_);
}

void Products::append(Numbers& terms, Run left, Run right, std::int64_t length) const {
  if (!is_whole_) {
    for (std::int64_t k = 0; k < length; ++k)
      terms.push_back(
          wide_.mul(left_[left.first + k * left.step], right_[right.first + k * right.step]));
    return;
  }
  std::int64_t total = 0;
  for (std::int64_t k = 0; k < length; ++k)
    total += std::int64_t{whole_left_[left.first + k * left.step]} *
             whole_right_[right.first + k * right.step];
  terms.push_back(wide_.is_floating() ? Number{total} : Number{wrapped(total, wide_.dtype())});
}

}  // namespace strain::fuzz
