// The steps of Math that combine many terms, in whatever order an engine likes.

#include <algorithm>
#include <array>

#include "fuzz/model/math.h"

namespace strain::fuzz {
namespace {

template <typename R>
class FloatingSum {
 public:
  FloatingSum(const FormatIn<R>& format, bool flushes)
      : format_(format), flushed_(flushes ? format.min_normal : 0) {}

  void add(const Bounded<R>& term, bool usable) {
    unknown_ = unknown_ || !usable;
    if (!std::isfinite(term.value)) {
      special_ += term.value;
      return;
    }
    value_ += term.value;
    size_ += term.size();
    error_ += term.radius;
    nonzero_ += term.size() != 0 ? 1 : 0;
    // Adding and removing this drops the fraction of anything smaller.
    constexpr R kNoFraction = 1 / std::numeric_limits<R>::epsilon();
    whole_ = whole_ && (std::fabs(term.value) + kNoFraction) - kNoFraction == std::fabs(term.value);
  }

  Number total() const {
    if (unknown_) return Number::unknown();
    if (std::isnan(special_)) return {special_};
    // Every partial sum, in any order, is then a whole number that the format holds.
    if (special_ == 0 && error_ == 0 && whole_ && size_ * format_.roundoff <= 1) return {value_};

    const R additions = static_cast<R>(std::max<std::int64_t>(nonzero_ - 1, 0));
    const R growth = additions * (format_.roundoff + kModelRoundoff<R>);
    if (growth > 0.5) return Number::unknown();
    const R rounding = (size_ * growth + additions * flushed_) / (1 - growth);
    if (size_ + rounding > format_.max) {
      // Whether it overflows depends on the order, unless no term can cancel another.
      const bool one_sign = std::fabs(value_) == size_ && special_ == 0;
      if (!one_sign) return Number::unknown();
      if (size_ - rounding > 2 * format_.max) return {value_};
    }
    return special_ != 0 ? Number{special_} : Number::around(value_, error_ + rounding);
  }

 private:
  const FormatIn<R>& format_;
  /// What one addition can lose where its terms cancel to a subnormal.
  R flushed_;
  R value_ = 0;
  R special_ = 0;
  R size_ = 0;
  R error_ = 0;
  std::int64_t nonzero_ = 0;
  bool whole_ = true;
  bool unknown_ = false;
};

}  // namespace

Number Math::sum(std::span<const Number> terms) const {
  Number result;
  if (!is_floating()) {
    for (const Number& term : terms) result = add(result, term);
    return result;
  }
  result = compute_over(terms, [&]<typename R>(R) {
    FloatingSum<R> total(format_in<R>(dtype_), may_flush(dtype_, *contract_));
    for (const Number& term : terms) total.add(term.in<R>(), usable(term.in<R>()));
    return total.total();
  });
  if (tape_ != nullptr) {
    for (const Number& term : terms) link(result, term, {1});
  }
  return result;
}

Numbers Math::running_sums(std::span<const Number> terms) const {
  return compute_over(terms, [&]<typename R>(R) {
    Numbers sums;
    sums.reserve(terms.size());
    FloatingSum<R> total(format_in<R>(dtype_), may_flush(dtype_, *contract_));
    Number previous;
    for (const Number& term : terms) {
      Number next;
      if (is_floating()) {
        total.add(term.in<R>(), usable(term.in<R>()));
        next = total.total();
        link(next, previous, {1});
        link(next, term, {1});
      } else {
        next = add(previous, term);
      }
      sums.push_back(previous = next);
    }
    return sums;
  });
}

Number Math::multiply_all(std::span<const Number> factors, Numbers* running) const {
  Number in_order{1};
  Real grown = 1;
  Real shrunk = 1;
  Real taken = 0;
  bool whole = true;
  const auto in_any_order = [&] {
    Number result = in_order;
    if (!is_floating()) return result;
    // Backward multiplies the gradient by the whole product, and divides by each factor.
    if (result.is_tracked()) tape_->note_growth(grown / shrunk);
    // Some order of the factors would overflow or underflow on the way.
    const Format& format = format_in<Real>(dtype_);
    if (taken > 1 && (2 * grown > format.max || shrunk < 2 * format.min_normal)) {
      result.radius = HUGE_VAL;
    } else if (result.is_finite() && !(whole && grown * format.roundoff <= 1)) {
      // This order may have been exact where another is not.
      const Real own = takes_double_ ? kModelRoundoff<double> : kModelRoundoff<Real>;
      const Real growth = taken * (format.roundoff + own);
      const Real error = growth > 0.5L ? HUGE_VALL : result.size() * growth / (1 - growth);
      result.radius = std::max(result.radius, Number::around(0, error).radius);
    }
    return result;
  };
  for (const Number& factor : factors) {
    in_order = mul(in_order, factor);
    ++taken;
    const Real size = std::fabs(factor.value);
    if (std::isfinite(size) && size != 0) (size > 1 ? grown : shrunk) *= size;
    whole = whole && factor.value == trunc({factor.value}).value;
    if (running != nullptr) running->push_back(in_any_order());
  }
  return in_any_order();
}

Number Math::product(std::span<const Number> factors) const {
  return multiply_all(factors, nullptr);
}

Numbers Math::running_products(std::span<const Number> factors) const {
  Numbers products;
  products.reserve(factors.size());
  multiply_all(factors, &products);
  return products;
}

Number Math::extreme(std::span<const Number> items, bool largest, Ties ties) const {
  return compute_over(items, [&]<typename R>(R) {
    R best = items.front().in<R>().value;
    double radius = 0;
    for (const Number& item : items) {
      const R value = item.in<R>().value;
      if (std::isnan(value) || (largest ? value > best : value < best)) best = value;
      radius = std::max(radius, item.radius);
    }
    const auto may_win = [&](const Number& item) {
      return largest ? item.in<R>().high() >= best - radius : item.in<R>().low() <= best + radius;
    };
    // An item that cannot win adds no error.
    Number result{best, radius < HUGE_VAL ? 0 : radius};
    std::int64_t winners = 0;
    for (const Number& item : items) {
      if (!may_win(item)) continue;
      result.radius = std::max(result.radius, item.radius);
      ++winners;
    }
    if (!std::isfinite(best) && result.is_known()) result.radius = 0;
    if (tape_ == nullptr) return result;
    // Items that are not exact may not be tied at all in the engine.
    if (!contract_->has_usual_kinks || radius != 0) ties = Ties::any;
    Number share = winners == 1 || ties == Ties::first ? Number{1}
                   : ties == Ties::even                ? quotient({1}, {winners})
                                                       : Number::between(0, 1);
    for (const Number& item : items) {
      if (!may_win(item)) continue;
      link(result, item, share);
      if (ties == Ties::first) share = {0};
    }
    return result;
  });
}

Number Math::max(const Number& a, const Number& b, Ties ties) const {
  return extreme(std::array{a, b}, true, ties);
}
Number Math::min(const Number& a, const Number& b, Ties ties) const {
  return extreme(std::array{a, b}, false, ties);
}

}  // namespace strain::fuzz
