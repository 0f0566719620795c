#pragma once

// Each op of fuzz/engines/xtensor as text.

#include <fmt/format.h>

#include "fuzz/engines/xtensor/export/operands.h"

namespace strain::fuzz::xtensor {

/// One valid line that is being written.
struct Writer {
  const Step& step;
  Operands& operands;
  /// The row's own text: a function's name, or an expression with {0} and {1} for its operands.
  std::string_view text;
  /// 24 for xtensor 0.24.
  int minor_version;

  Arguments args() const { return step.args(); }
  /// An operand in the dtype in which the line computes.
  Variable input(std::size_t index = 0) const {
    return operands.converted(step[index], step.compute);
  }
  std::string view(std::size_t index = 0) const { return operands.view(input(index)); }
  std::string expression() const { return operands.expression(input()); }
  /// The attribute as a dim of the first operand, counted from the front.
  std::int64_t axis(std::string_view key = "dim") const;
  std::string integer(std::int64_t value) const;
  /// The attribute in the type in which the line computes.
  std::string number(std::string_view key) const;
  void statement(const std::string& line) const { operands.code.statement(line); }

  /// The line's result, or a temporary for `finish` to assign to its destination.
  Variable result() const;
  void finish(const Variable& result) const;
  /// `destination = source`, which converts and broadcasts.
  void assign(const Variable& destination, const Variable& source) const;
  /// Makes the result an array of a lazy expression.
  void evaluate(const std::string& value) const;
  /// The result is the container that `value` gives.
  void adopt(const std::string& value) const;
  /// The same as `evaluate`, but straight into a destination of the right dtype.
  void deliver(const std::string& value, bool may_alias = false) const;
};

struct Row {
  void (*write)(const Writer&);
  std::string_view text = {};
  /// What it needs beyond arrays, adaptors and their arithmetic.
  std::string_view header = {};
};
using Rows = std::map<std::string_view, Row>;

Rows elementwise_rows();
Rows move_rows();
Rows reduction_rows();

/// The slices for a view of `slice` along `axis`, in braces.
std::string slices(std::int64_t axis, const std::string& slice);

}  // namespace strain::fuzz::xtensor
