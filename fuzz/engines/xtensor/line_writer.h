#pragma once

// What the ops' printers write with.

#include <fmt/format.h>

#include "fuzz/engines/xtensor/operands.h"
#include "fuzz/output/export/literals.h"

namespace strain::fuzz::xtensor {

/// One line that is being written.
struct LineWriter {
  const Step& step;
  Operands& operands;
  /// The row's own text.
  std::string_view text;

  Arguments args() const { return step.args(); }
  /// An operand in the dtype in which the line computes.
  Variable input(std::size_t index = 0) const {
    return operands.converted(step[index], step.compute);
  }
  std::string view(std::size_t index = 0) const { return operands.view(input(index)); }
  std::string expression() const { return operands.expression(input()); }
  /// The attribute as a dim of the first operand, counted from the front.
  std::int64_t axis(std::string_view key = "dim") const;
  /// The `dim=` among the dims of the result.
  std::size_t result_axis() const;
  std::string integer(std::int64_t value) const;
  /// The attribute in the type in which the line computes.
  std::string number(std::string_view key) const;
  /// Declares a vector, and gives its name.
  std::string vector_of(std::string_view type, const char* hint, const Ints& items) const;
  void statement(const std::string& line) const { operands.code.statement(line); }

  /// The line's result, or a temporary for `finish` to assign to its destination.
  Variable result() const;
  void finish(const Variable& result) const;
  /// `destination = source`, which converts and broadcasts.
  void assign(const Variable& destination, const Variable& source) const;
  /// Makes the result an array of a lazy expression.
  void evaluate(const std::string& value) const;
  /// The same, with the dims of size 1 that `keepdim` asks for.
  void give_with_kept_dims(const std::string& value) const;
  /// The result is the container that `value` gives.
  void adopt(const std::string& value) const;
  /// The same as `evaluate`, but straight into a destination of the right dtype.
  void deliver(const std::string& value, bool may_alias = false) const;
};

/// Each counted from the front.
Ints axes_of(Ints dims, std::int64_t rank);

/// The slices for a view of `slice` along `axis`, in braces.
std::string slices(std::int64_t axis, const std::string& slice);

}  // namespace strain::fuzz::xtensor
