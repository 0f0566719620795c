#pragma once

// Reads and rewrites `tensor` lines.

#include <optional>

#include "fuzz/model/format.h"
#include "fuzz/program/program.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

using Reals = std::vector<Real>;

/// A larger tensor keeps its `fill=`, since nobody would read a list of its values.
inline constexpr std::int64_t kMostSpelledOut = 4096;

bool is_declaration(const Instruction& line);
/// Where `name` was last given a tensor before the line numbered `before`, if a `tensor` line did.
std::optional<std::size_t> declaration_of(const Program& program, std::size_t before,
                                          const std::string& name);
/// The value of an attribute that the line spells out, or null.
const Value* given(const Instruction& line, std::string_view key);

/// A line that makes a tensor of ones.
Instruction declaration(const std::string& name, const Layout& layout);

Layout layout_of(const Instruction& line);
/// Leaves out what is at its default. The data is the caller's to fit.
void set_layout(Instruction& line, const Layout& layout);

/// In row-major order.
Reals values_of(const Instruction& line);
/// Each is brought into the range of the line's dtype.
void set_values(Instruction& line, const Reals& values);
void set_fill(Instruction& line, std::string_view fill);

/// Strides without gaps or overlap, whose dims lie in memory in the same order as the layout's.
Ints packed_strides(const Layout& layout);

/// The nearest value that `dtype` holds. What is not zero or infinite stays so.
Real clamped(Real value, DType dtype);

}  // namespace strain::fuzz
