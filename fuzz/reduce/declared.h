#pragma once

// Reads and rewrites `tensor` lines.

#include <functional>
#include <map>
#include <optional>

#include "fuzz/model/format.h"
#include "fuzz/program/program.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

using Reals = std::vector<Real>;

/// A larger tensor keeps its `fill=`, since nobody would read a list of its values.
inline constexpr std::int64_t kMostSpelledOut = 4096;

bool is_declaration(const Instruction& line);

/// Follows a program line by line, and knows which names stand for what a `tensor` line made.
class Declarations {
 public:
  /// Takes in the line numbered `at`.
  void add(const Instruction& line, std::size_t at);
  /// The number of that `tensor` line.
  std::optional<std::size_t> of(const std::string& name) const;

 private:
  std::map<std::string, std::size_t> lines_;
};

/// The value of an attribute that the line spells out, or null.
const Value* given(const Instruction& line, std::string_view key);

/// A line that makes a tensor of ones.
Instruction declaration(const std::string& name, const Layout& layout);

Layout layout_of(const Instruction& line);
/// Leaves out what is at its default. The data is the caller's to fit.
void set_layout(Instruction& line, const Layout& layout);

/// In row-major order.
Reals values_of(const Instruction& line);
void for_each_value(const Instruction& line, const std::function<void(Real)>& visit);
/// Each is brought into the range of the line's dtype.
void set_values(Instruction& line, const Reals& values);
void set_fill(Instruction& line, std::string_view fill);

/// Strides without gaps or overlap, whose dims lie in memory in the same order as the layout's.
Ints packed_strides(const Layout& layout);

/// The nearest value that `dtype` holds. What is not zero or infinite stays so.
Real clamped(Real value, DType dtype);

}  // namespace strain::fuzz
