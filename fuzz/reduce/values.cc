// The pass over the data of `tensor` lines.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

/// Up to here a list is as easy to read as a fill.
constexpr std::int64_t kShortList = 8;
/// From the plainest on. The 9 is for a destination, which must differ from the right result.
constexpr std::array<Real, 6> kPlainValues = {1, 0, 2, 9, 3, -1};
constexpr std::array<std::string_view, 3> kPlainFills = {"arange", "ints", "positive"};
constexpr std::array<unsigned, 4> kAwkward = {kHasNan, kHasInfinity, kHasNegativeZero, kHasRemote};

long oddness(Real value, DType dtype) {
  const auto* plain =
      std::ranges::find_if(kPlainValues, [&](Real each) { return is_same(each, value); });
  if (plain != kPlainValues.end()) return plain - kPlainValues.begin();
  return (class_of(value, dtype) != 0 ? 1000 : 10) + std::ssize(print_real(value, dtype));
}

long oddness(const Reals& values, DType dtype) {
  long sum = 0;
  for (const Real value : values) sum += oddness(value, dtype);
  return sum;
}

/// With ordinary numbers in the place of all of one kind, wherever they stand.
Program without_any(unsigned kind, Program program) {
  for (Instruction& line : program) {
    if (!is_declaration(line)) {
      for (Attribute& attribute : line.attributes) {
        const auto* real = std::get_if<double>(&attribute.value);
        if (real != nullptr && (class_of(*real, DType::f64) & kind) != 0) attribute.value = 2.0;
      }
      continue;
    }
    const DType dtype = layout_of(line).dtype;
    const auto is_of_kind = [&](Real value) { return (class_of(value, dtype) & kind) != 0; };
    Reals values = values_of(line);
    if (std::ranges::none_of(values, is_of_kind)) continue;
    std::ranges::replace_if(values, is_of_kind, 2);
    std::ssize(values) > kMostSpelledOut ? set_fill(line, "positive") : set_values(line, values);
  }
  return program;
}

/// One tensor's data, as the search has it now.
class Data {
 public:
  Data(Search& search, std::size_t at)
      : search_(search), at_(at), dtype_(layout_of(line()).dtype), values_(values_of(line())) {}

  void simplify() {
    if (values_.empty() || to_constant({kPlainValues.begin(), kPlainValues.end()})) return;
    if (size() > kShortList && to_fill()) return;
    if (size() > kMostSpelledOut && given(line(), "value") == nullptr) return;
    if (size() <= kShortList) {
      search_.keeps(at_, [&](Instruction& tensor) { set_values(tensor, values_); });
      replace([](std::size_t k, Real /*value*/) { return static_cast<Real>(k + 1); });
    }
    to_constant(suspects());
    for (const unsigned kind : kAwkward) {
      replace([&](std::size_t k, Real value) {
        return (class_of(value, dtype_) & kind) != 0 ? static_cast<Real>(2 + k % 3) : value;
      });
    }
    if (!is_constant()) clear_stretches();
    round_values();
  }

 private:
  const Instruction& line() const { return search_.program()[at_]; }
  std::int64_t size() const { return std::ssize(values_); }
  bool is_constant() const { return given(line(), "value") != nullptr; }

  bool keeps(const Reals& values) {
    if (!search_.keeps(at_, [&](Instruction& tensor) { set_values(tensor, values); })) return false;
    values_ = values_of(line());
    return true;
  }

  bool replace(const std::function<Real(std::size_t, Real)>& change) {
    if (search_.is_spent()) throw Search::Spent();
    Reals values = values_;
    for (std::size_t k = 0; k < values.size(); ++k)
      values[k] = clamped(change(k, values[k]), dtype_);
    return oddness(values, dtype_) < oddness(values_, dtype_) && keeps(values);
  }

  /// Gives whether it holds one of them by now.
  bool to_constant(const Reals& choices) {
    return std::ranges::any_of(choices, [&](Real value) {
      return (is_constant() && is_same(values_[0], value)) || keeps({value});
    });
  }

  bool to_fill() {
    // One awkward value says more than a fill that holds some.
    if (is_constant()) return false;
    return std::ranges::any_of(kPlainFills, [&](std::string_view fill) {
      const Value* present = given(line(), "fill");
      const auto edit = [&](Instruction& tensor) { set_fill(tensor, fill); };
      return search_.keeps(at_, edit) ||
             (present != nullptr && *present == Value(std::string(fill)));
    });
  }

  /// The values that may be the trigger by themselves: that at the wrong element, and the extremes.
  Reals suspects() const {
    Reals values;
    if (const std::optional<Witness>& witness = search_.finding().witness) {
      const auto wrong = std::ranges::find(witness->elements, true, &Witness::Element::is_wrong);
      if (wrong != witness->elements.end() && wrong->index >= 0)
        values.push_back(values_[wrong->index % size()]);
    }
    const auto [least, most] =
        std::ranges::minmax(values_, {}, [](Real x) { return std::isnan(x) ? 1 : std::fabs(x); });
    values.insert(values.end(), {least, most, values_[0]});
    return values;
  }

  void clear_stretches() {
    constexpr std::size_t kMostStretches = 16;
    const std::size_t size = values_.size();
    for (std::size_t width = (size + 1) / 2; width * kMostStretches >= size;
         width = (width + 1) / 2) {
      for (std::size_t start = 0; start < size; start += width) {
        const auto clears_with = [&](Real plain) {
          return replace(
              [&](std::size_t k, Real value) { return k - start < width ? plain : value; });
        };
        if (!clears_with(1)) clears_with(0);
      }
      if (width == 1) break;
    }
  }

  void round_values() {
    Reals seen;
    for (std::size_t k = 0; k < values_.size() && std::ssize(seen) < kShortList; ++k) {
      const Real old = values_[k];
      if (std::ranges::any_of(seen, [&](Real each) { return is_same(each, old); })) continue;
      Reals choices(kPlainValues.begin(), kPlainValues.end());
      for (const int digits : {0, 1}) {
        choices.push_back(std::strtold(fmt::format("{:.{}e}", old, digits).c_str(), nullptr));
      }
      for (const Real choice : choices) {
        if (replace([&](std::size_t, Real value) { return is_same(value, old) ? choice : value; }))
          break;
      }
      seen.push_back(values_[k]);
    }
  }

  Search& search_;
  std::size_t at_;
  DType dtype_;
  Reals values_;
};

}  // namespace

void simplify_values(Search& search) {
  for (const unsigned kind : kAwkward) search.keeps(without_any(kind, search.program()));
  for (std::size_t at = 0; at < search.program().size(); ++at) {
    if (is_declaration(search.program()[at])) Data(search, at).simplify();
  }
}

}  // namespace strain::fuzz
