#pragma once

// The kinds of trigger that a line can have. Those that a reduced program cannot do without are its
// bug's trigger: they go into the title, and tell a campaign what to steer away from.

#include <cstdint>
#include <string>
#include <vector>

#include "fuzz/oracle/observer.h"

namespace strain::fuzz {

enum class Trait : std::uint8_t {
  // Marked traits: an ordinary call has none of them.
  invalid,
  empty,
  /// Its strides are not those of a new tensor, if only along a dim of size 1.
  strided_input,
  strided_destination,
  strided_cotangent,
  aliased,
  half,
  integers,
  booleans,
  mixed_dtypes,
  nan,
  infinity,
  negative_zero,
  extreme_value,
  extreme_attribute,
  empty_list,
  threads,
  requires_grad,
  earlier_op,
  after_backward,
  huge,
  // Common traits. Which of them are left after a reduction is partly chance.
  f64,
  no_dims,
  many_elements,
  in_place,
  out,
  /// The op's first parameter is not at its default. The other parameters follow.
  attribute
};

/// One bit for each Trait.
using Traits = std::uint64_t;

constexpr Traits bit(Trait trait) { return Traits{1} << static_cast<unsigned>(trait); }
inline constexpr Traits kMarkedTraits = bit(Trait::f64) - 1;

/// Those that the line itself shows. `threads`, `earlier_op` and the two of `backward` are the
/// caller's to add.
Traits traits_of(const Step& step);
/// Whether some tensor of the line is contiguous, and has strides that a new one would not.
bool has_idle_stride(const Line& line);
/// The most elements in one of the line's operands and results.
std::int64_t largest_of(const Line& line, const Plan& plan);

/// As titles and finding.json spell them: "strided input", "dilation=".
std::vector<std::string> names_of(Traits traits, const Op& op);
/// A name that `op` has no trait for is left out.
Traits traits_named(const std::vector<std::string>& names, const Op& op);

/// "needs a non-contiguous input; passes when contiguous", for any trait but an attribute.
std::string_view sentence_for(Trait trait);

}  // namespace strain::fuzz
