#pragma once

// A `probe` line tries one promise of the engine's on objects of its own.

#include <span>

#include "fuzz/selftest/script/explored_target.h"

namespace strain::fuzz {

class Probe {
 public:
  struct Check {
    std::string_view name;
    void (*run)(Probe& probe);
  };

  /// The verb, whose field `what` names one of `checks`.
  static Verb verb(std::span<const Check> checks);
  static void run(const Instruction& line, std::span<const Check> checks, Referee& referee);

  /// One of `count` ways, by the line's seed.
  std::int64_t choose(std::int64_t count) { return random_.below(count); }

  void require(bool condition, const char* promise, Kind kind = Kind::broken_promise);

  template <typename Refusal, typename Misuse>
  void require_refusal(const char* otherwise, const Misuse& misuse) {
    try {
      misuse();
    } catch (const Refusal&) {
      return;
    }
    require(false, otherwise, Kind::accepted_invalid);
  }

 private:
  Probe(Referee& referee, const Instruction& line)
      : referee_(referee), line_(line.line), random_(fields_of(line).integer("seed")) {}

  Referee& referee_;
  int line_;
  Random random_;
};

}  // namespace strain::fuzz
