#pragma once

// What `strain trace` says of one failure of a script.

#include <optional>
#include <string>
#include <vector>

namespace strain::fuzz::trace {

struct Line {
  std::string file;
  int line = 0;
  /// "train.py:12".
  std::string place;
  std::string source;
  /// The place in an installed package that the line had called, or nothing.
  std::string within = {};
  /// The part that it has, if it is neither the cause nor the line that failed.
  std::string why = {};
};

/// A tensor on the way from the cause to the failure.
struct Hop {
  std::string place;
  std::string op;
  std::string tensor;
};

struct CrashStack {
  std::string label;
  std::vector<std::string> frames;
};

struct Blame {
  std::string kind;
  std::string title;
  std::optional<Line> failed = {};
  std::string error = {};
  /// Empty if it is not known.
  std::optional<Line> cause = {};
  std::string why = {};
  std::vector<Line> others = {};
  std::vector<Hop> tensors = {};
  std::string fix = {};
  std::vector<CrashStack> stacks = {};

  /// Whether nothing shows that tensors have a part in it.
  bool is_unknown() const { return kind == "unknown"; }
};

}  // namespace strain::fuzz::trace
