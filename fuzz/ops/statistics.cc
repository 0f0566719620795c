#include "fuzz/ops/statistics.h"

#include <algorithm>

namespace strain::fuzz {
namespace {

// Any shift gives the same result, so the gradient does not flow through it.
Number largest_of(const Math& m, const Numbers& items) {
  return items.empty() ? Number() : m.extreme(items, true).untracked();
}

// Beside an infinite item, the formula gives NaN and the limit is a number. Either may stand.
Number softmax_shift(const Math& m, const Numbers& items) {
  const Number largest = largest_of(m, items);
  return largest.value == HUGE_VALL ? Number::unknown() : largest;
}

Numbers shifted_exps(const Math& m, const Numbers& items, const Number& shift) {
  Numbers exps;
  exps.reserve(items.size());
  for (const Number& item : items) exps.push_back(m.apply(kExp, m.sub(item, shift)));
  return exps;
}

Number shifted_logsumexp(const Math& m, const Numbers& items, const Number& shift) {
  const Number log_total = m.apply(kLog, m.round(m.wide().sum(shifted_exps(m, items, shift))));
  // Backward is exp(item - result), from the rounded result: its absolute error becomes a relative
  // one.
  const Real span = 2 * largest_finite_size(items) + log_total.size();
  return m.with_gradient_error(m.add(log_total, shift), 2 * span + static_cast<Real>(items.size()));
}

}  // namespace

Real largest_finite_size(const Numbers& items) {
  Real size = 0;
  for (const Number& item : items) {
    if (item.is_finite()) size = std::max(size, item.size());
  }
  return size;
}

Number mean_of(const Math& m, const Numbers& items) {
  const Math wide = m.wide();
  return wide.scale_down(wide.sum(items), wide.constant(static_cast<Real>(items.size())));
}

Number regrouped(const Math& m, const Number& total, const Number& a, const Number& b) {
  if (!m.contract().regroups_sums || !m.is_floating()) return total;
  return widened(total, m.roundoff() * std::max<Real>(a.size() + b.size() - total.size(), 0));
}

Number sum_with_bias(const Math& m, Numbers& terms, const Number* bias) {
  Number total = m.wide().sum(terms);
  if (bias == nullptr) return total;
  // The bias may be added to the rounded sum, or be where the sum starts.
  total = regrouped(m, m.add(m.round(total), *bias), total, *bias);
  terms.push_back(*bias);
  total.radius = std::max(total.radius, m.wide().sum(terms).radius);
  return total;
}

Number center(const Math& m, Numbers& items) {
  // Welford's method rounds the mean of the first k items for each k, and k/n of that error is left
  // at the end. Together that is one rounding of the sum of the items' sizes.
  const Real largest = largest_finite_size(items);
  Real sizes = 2 * largest;
  for (const Number& item : items) sizes += item.is_finite() ? item.size() : 0;
  const Number mean = widened(mean_of(m, items), m.wide().roundoff() * sizes);
  Numbers squares;
  squares.reserve(items.size());
  for (Number& item : items) {
    // An engine may scale the item and the mean before it subtracts them.
    const Real scaled = std::min(largest, item.size() + mean.size());
    item = m.sub(item, widened(mean, 2 * m.roundoff() * scaled));
    squares.push_back(m.wide().mul(item, item));
  }
  Number total = m.wide().sum(squares);
  // Merging two of Welford's partial results squares a difference of means, and one of those may be
  // the zero of an empty part.
  if (largest * largest > format_of(m.wide().dtype()).max) {
    m.mark_singular();
    total.radius = HUGE_VAL;
  }
  return total;
}

Number root_of(const Math& m, const Number& x) {
  if (!x.is_finite() || x.is_exact() || x.low() > 0) return m.apply(kSqrt, x);
  m.mark_singular();
  return Number::between(0, m.apply(kSqrt, {x.high()}).high());
}

Number logsumexp_of(const Math& m, const Numbers& items) {
  const Number largest = largest_of(m, items);
  if (std::isinf(largest.value)) return largest;
  return shifted_logsumexp(m, items, largest);
}

void logcumsumexp_in_place(const Math& m, Numbers& items) {
  const auto length = static_cast<Real>(items.size());
  const Real span = largest_finite_size(items) + std::log(length) + 1;
  Numbers taken;
  for (Number& item : items) {
    taken.push_back(item);
    // Each step has a rounded sum, an exp and a logarithm, and passes on no more than the error so
    // far.
    const Real step =
        (span + 4 * m.contract().function_ulps) * m.roundoff() + 2 * m.contract().function_error;
    item = widened(logsumexp_of(m, taken), static_cast<Real>(taken.size()) * step);
    // Backward runs the same steps over the logarithms of the gradients. It also rounds each of
    // those as it takes it, and as it shifts it by the result and by the item.
    item = m.with_gradient_error(
        item, length * 2 * span + (length + 2) * std::log(format_of(m.dtype()).max));
  }
}

void softmax_in_place(const Math& m, Numbers& items) {
  items = shifted_exps(m, items, softmax_shift(m, items));
  const Number total = m.round(m.wide().sum(items));
  for (Number& item : items) item = m.scale_down(item, total);
}

void log_softmax_in_place(const Math& m, Numbers& items) {
  const Number total = shifted_logsumexp(m, items, softmax_shift(m, items));
  // The shift may be taken from the item, where here it is added to the logarithm.
  for (Number& item : items) item = m.round(m.sub(item, total));
}

}  // namespace strain::fuzz
