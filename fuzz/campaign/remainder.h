#pragma once

#include <string>
#include <vector>

#include "fuzz/process/replay.h"

namespace strain::fuzz {

/// What is left of an input as its known failing lines are taken out, so that the lines after them
/// are judged too. In a program, `tensor` lines with the right values stand in for their results.
class Remainder {
 public:
  /// Each costs a run of all that comes before it.
  static constexpr int kMostLines = 64;

  Remainder(std::string input, bool is_program)
      : text_(std::move(input)), is_program_(is_program) {}

  const std::string& text() const { return text_; }
  /// The number that a line of `text` had in the input.
  int original_line(int line) const;

  /// Takes out the line at which `replay`, a run of `text`, has its finding. Gives false if no one
  /// line is to blame. Throws std::runtime_error past kMostLines.
  bool take_out(const Replay& replay);

 private:
  std::string text_;
  bool is_program_;
  /// By the line's number less one. Empty until a line is taken out.
  std::vector<int> origins_;
  int taken_ = 0;
};

/// The finding without the lines after the failing one. A reduction could otherwise drop that line,
/// and end at a later failure of the same op.
Finding up_to_failure(Finding finding);

}  // namespace strain::fuzz
