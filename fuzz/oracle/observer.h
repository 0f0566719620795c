#pragma once

#include <array>
#include <string>

#include "fuzz/finding/finding.h"
#include "fuzz/ops/op.h"

namespace strain::fuzz {

/// What became of a line that gave no finding.
enum class Outcome : std::uint8_t {
  /// The engine ran it, and the oracle found its results right.
  passed,
  /// The engine ran it, and the oracle could not judge all of it.
  undecided,
  /// The engine refused it cleanly, as it must or may.
  refused,
  unsupported,
  /// It was not given to the engine.
  skipped,
};

inline std::string_view name_of(Outcome outcome) {
  constexpr std::array kNames = {"passed", "undecided", "refused", "unsupported", "skipped"};
  return kNames[static_cast<std::size_t>(outcome)];
}

/// The awkward values that a line's operands hold, one bit each.
enum ValueClass : std::uint8_t {
  kHasZero = 1,
  kHasNan = 2,
  kHasInfinity = 4,
  /// Near the end of the dtype's range.
  kHasExtreme = 8,
  /// Finite, and some orders of magnitude from one.
  kHasRemote = 16,
  kHasNegativeZero = 32
};

template <typename R = Real>
unsigned class_of(std::type_identity_t<R> value, DType dtype) {
  const R size = std::fabs(value);
  if (!std::isfinite(size)) return std::isnan(size) ? kHasNan : kHasInfinity;
  const unsigned of_zero = kHasZero | (std::signbit(value) ? kHasNegativeZero : 0);
  const unsigned of_other = (size > format_of<R>(dtype).max / 2 ? kHasExtreme : 0) |
                            (size < 0x1p-10 || size >= 0x1p14 ? kHasRemote : 0);
  return size == 0 ? of_zero : of_other;
}

/// The line that the oracle is about to give to the engine.
struct Step {
  const Line& line;
  const Plan& plan;
  unsigned value_classes;
};

/// Follows a run: to count, to guide the fuzzer, or to know where the engine was when it died.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Before each line: what the run may hold at its peak, up to that line's end. Throws
  /// ProgramError if that is too much.
  virtual void expect_memory(const Instruction& /*instruction*/, std::int64_t /*bytes*/) {}
  /// False skips the line.
  virtual bool enter(const Step& /*step*/) { return true; }
  /// Brackets each stretch in which the engine's code runs, or its memory is read.
  virtual void in_engine(bool /*inside*/) {}
  /// Once for each line that gives no finding. `why` is the engine's message or the model's reason.
  virtual void leave(const Instruction& /*instruction*/, Outcome /*outcome*/,
                     std::string_view /*why*/) {}
  /// Before `leave`, for each tensor that the line made or wrote. Its shadow is up to date.
  virtual void see(const Tensor& /*result*/) {}
  /// Whether it wants `see_unjudged`, which reads memory that nothing else does.
  virtual bool wants_unjudged() const { return false; }
  /// The same as `see`, for a line on which engines differ by design. The program goes on without
  /// that result.
  virtual void see_unjudged(const Tensor& /*result*/) {}
  /// The lines have passed one by one, and the engine is about to run them whole. False skips that.
  virtual bool enter_whole(const Finding& /*at_last_line*/) { return true; }
  /// Concurrent lines are about to run once more, which false skips. Rounds are counted from zero.
  virtual bool enter_round(int round) { return round == 0; }
  /// A whole run has left a tensor wrong. With true, that is no finding, and the rest are checked.
  virtual bool excuses(const Finding& /*finding*/) { return false; }
};

}  // namespace strain::fuzz
