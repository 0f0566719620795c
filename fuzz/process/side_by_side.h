#pragma once

// One program's replays on several engines, line against line.

#include <span>

#include "fuzz/process/difference.h"
#include "fuzz/process/replay.h"

namespace strain::fuzz {

struct Row {
  /// Zero for a finding that no line is to blame for.
  int line;
  std::string source;
  Differences differences;
  /// Those that count, and that no earlier row has. One harmless difference, such as the choice
  /// among ties, then does not hide another kind further down.
  Differences first;
  /// What each engine gave.
  std::vector<std::string> cells;
  /// It is no `tensor` line, whose results are Strain's own.
  bool is_the_engines = true;
};

struct SideBySide {
  std::string file;
  std::vector<std::string> engines;
  std::vector<Row> rows;
  /// "train.py:12", if the program is a call that `strain trace` has saved.
  std::string from;

  bool differs() const;
};

/// `replays` are of one program. Strides count only along dims of two or more elements.
SideBySide side_by_side(std::span<const ReplayEntry> replays, std::string_view program);

std::string render(const SideBySide& comparison);

/// For the calls of a script, in its order: the first line at which they differ in each way.
std::string render_calls(std::span<const SideBySide> calls);

}  // namespace strain::fuzz
