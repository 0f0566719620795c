#pragma once

// What the model alone can tell of a program that may show a bug.

#include <optional>
#include <set>

#include "fuzz/finding/symptom.h"
#include "fuzz/reduce/traits.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

struct Survey {
  /// The line to blame: the last one of the symptom's op, or else the last that computes.
  std::size_t culprit = 0;
  const Op* op = nullptr;
  Traits traits = 0;
  /// The most elements in one of its tensors, and the threads that it runs on if a line sets them.
  std::int64_t largest = 0;
  std::int64_t threads = 0;
  bool has_idle_stride = false;
  /// Why lines are not valid.
  std::set<std::string_view> flaws = {};
  /// If its destination overlaps an operand or itself: a contiguous layout to take the place of
  /// that.
  std::optional<Layout> overlapping = {};
};

inline constexpr std::string_view kIndexOutOfRange = "an index is out of range";

/// Empty for what is no program.
std::optional<Survey> survey(const Program& program, const Symptom& symptom);

/// The same for the finding's input, up to the line that fails.
std::optional<Survey> survey(const Finding& finding);

}  // namespace strain::fuzz
