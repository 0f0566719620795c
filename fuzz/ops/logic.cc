// The elementwise ops on truth values and on bits.

#include "fuzz/ops/elementwise.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

Op classifier(std::string_view name, bool (*holds)(Real)) {
  Op op = predicate(unary(name, kAnyDType, false, [holds](const Math& m, const Number& x) {
    const bool may_overflow = std::isfinite(x.value) && x.size() > format_of(m.dtype()).max;
    return !x.is_known() || (m.is_floating() && may_overflow) ? Number::unknown()
                                                              : Number{holds(x.value)};
  }));
  op.forms = kPlain;
  return op;
}

Op logical(std::string_view name, bool (*holds)(bool, bool)) {
  return predicate(binary(
      name, kAnyDType,
      [holds](const Math& m, const Number& a, const Number& b) {
        const Number p = truth_of(m, a);
        const Number q = truth_of(m, b);
        return p.is_known() && q.is_known() ? Number{holds(!p.is_zero(), !q.is_zero())}
                                            : Number::unknown();
      },
      ""));
}

Op bitwise(std::string_view name, std::int64_t (*combine)(std::int64_t, std::int64_t)) {
  return with(Arithmetic::none, binary(name, kIntegersAndBool,
                                       [combine](const Math& m, const Number& a, const Number& b) {
                                         if (m.is_floating() || !a.is_known() || !b.is_known())
                                           return Number::unknown();
                                         return Number{combine(integer_of(a), integer_of(b))};
                                       }));
}

// C leaves a count outside the width undefined, and engines differ there.
Op shift(std::string_view name, bool leftward) {
  Op op = binary(name, kIntegers, [leftward](const Math& m, const Number& a, const Number& b) {
    if (m.is_floating() || !a.is_known() || !b.is_known() || b.value < 0 ||
        b.value >= 8 * format_of(m.dtype()).bytes)
      return Number::unknown();
    const Wide value = integer_of(a);
    return Number{
        wrapped(leftward ? value * (Wide{1} << integer_of(b)) : value >> integer_of(b), m.dtype())};
  });
  op.propose = [](Draft& d) {
    const Tensor& x = d.any();
    const std::int64_t width = std::int64_t{8} * format_of(x.dtype).bytes;
    if (d.percent(40)) return d.set("other", d.percent(30) ? width - 1 : d.random().below(width));
    const Shape shape = d.compatible(x.shape);
    if (wide_count(shape) > 64)
      return void(d.filled(shape, x.dtype, x.dtype == DType::u8 ? "ints" : "positive"));
    Ints counts(count(shape));
    for (std::int64_t& each : counts) each = d.random().below(width);
    d.listed(shape, x.dtype, counts);
  };
  return with(Arithmetic::none, op);
}

}  // namespace

std::vector<Op> unary_logic_ops() {
  return {
      classifier("isnan", [](Real x) { return std::isnan(x); }),
      classifier("isinf", [](Real x) { return std::isinf(x); }),
      classifier("isfinite", [](Real x) { return std::isfinite(x); }),
      predicate(unary("logical_not", kAnyDType, false,
                      [](const Math& m, const Number& x) {
                        const Number truth = truth_of(m, x);
                        return truth.is_known() ? Number{truth.is_zero()} : truth;
                      })),
      unary("bitwise_not", kIntegersAndBool, false,
            [](const Math& m, const Number& x) {
              return m.dtype() == DType::boolean && x.is_known() ? Number{x.is_zero()}
                                                                 : m.sub({-1}, x);
            }),
  };
}

std::vector<Op> binary_logic_ops() {
  return {
      logical("logical_and", [](bool p, bool q) { return p && q; }),
      logical("logical_or", [](bool p, bool q) { return p || q; }),
      logical("logical_xor", [](bool p, bool q) { return p != q; }),
      bitwise("bitwise_and", [](std::int64_t a, std::int64_t b) { return a & b; }),
      bitwise("bitwise_or", [](std::int64_t a, std::int64_t b) { return a | b; }),
      bitwise("bitwise_xor", [](std::int64_t a, std::int64_t b) { return a ^ b; }),
      shift("bitwise_left_shift", true),
      shift("bitwise_right_shift", false),
  };
}

}  // namespace strain::fuzz
