#pragma once

// Tells an adapter's faults from its engine's. The samples are calls with none of the triggers,
// which a working engine gets right. So where most calls of one kind fail, the adapter has mapped
// them wrongly.

#include <optional>

#include "fuzz/process/catalog.h"
#include "fuzz/process/process.h"

namespace strain::fuzz {

struct SampleRun {
  Sample sample;
  std::optional<Finding> finding = {};
  LineNote note = {};

  bool ran() const { return finding || note.was_tried(); }
};

/// Has a worker run every sample. A new one goes on after each death.
std::vector<SampleRun> run_samples(const Fuzzer& fuzzer, const Limits& limits);

/// The samples of one subject: an op in one form, a dtype, and so on.
struct Check {
  enum class Verdict : std::uint8_t {
    passed,
    /// The adapter said of every sample that it is unsupported.
    never_ran,
    /// A few fail, as they would for a bug in the engine.
    engine,
    adapter
  };

  std::string subject;
  Verdict verdict = Verdict::passed;
  int ran = 0;
  int failed = 0;
  std::string advice = {};
  /// The failure with the shortest program.
  std::optional<Finding> finding = {};
};

std::string_view name_of(Check::Verdict verdict);

struct Conformance {
  Fuzzer fuzzer;
  TargetInfo info;
  std::vector<Check> checks = {};

  bool conforms() const;
};

/// Throws std::runtime_error if the target has no adapter, runs no op, or dies outside the
/// adapter's code.
Conformance check_conformance(const Fuzzer& fuzzer, const Limits& limits);

std::string render(const Conformance& conformance);

}  // namespace strain::fuzz
