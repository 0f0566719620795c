#pragma once

// A program as it is written. What its ops mean is the business of fuzz/ops.

#include <stdexcept>
#include <string>
#include <vector>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

inline constexpr int kProgramFormat = 1;

/// `[results =] op operand... key=value... [out=name] [thread=N] [# comment]`
struct Instruction {
  std::vector<std::string> results = {};
  std::string op = {};
  std::vector<std::string> operands = {};
  Attributes attributes = {};
  std::string out = {};
  std::string comment = {};
  /// Zero for the main thread.
  int thread = 0;

  /// Where the parser found it. `columns` holds one entry for each result, the op, each operand,
  /// each attribute and `out`, in that order. A generated instruction has none.
  int line = 0;
  std::vector<int> columns = {};

  int result_column(std::size_t index) const { return column(index); }
  int op_column() const { return column(results.size()); }
  int operand_column(std::size_t index) const { return column(results.size() + 1 + index); }
  int attribute_column(std::size_t index) const { return operand_column(operands.size() + index); }
  int out_column() const { return attribute_column(attributes.size()); }

  /// Replaces the attribute `key`, or adds it.
  void set(std::string_view key, Value value);
  void erase(std::string_view key);

 private:
  int column(std::size_t index) const { return index < columns.size() ? columns[index] : 1; }
};

using Program = std::vector<Instruction>;

bool has_threads(const Program& program);
Program without_threads(Program program);

List list_of(const Ints& integers);
Value value_of(const Scalar& scalar);

/// Text that is not a program, or a program past a limit. `what()` is the cause.
class ProgramError : public std::runtime_error {
 public:
  ProgramError(int line, int column, const std::string& cause)
      : std::runtime_error(cause), line_(line), column_(column) {}

  int line() const { return line_; }
  int column() const { return column_; }
  /// "file:line:column: cause"
  std::string in_file(std::string_view file) const;

 private:
  int line_;
  int column_;
};

}  // namespace strain::fuzz
