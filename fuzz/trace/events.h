#pragma once

// What the traced processes have told, as fuzz/python/strain/tracing/events.py writes it.

#include <filesystem>
#include <map>

#include "fuzz/trace/blame.h"

namespace strain::fuzz::trace {

/// One distinct call of the script, or its gradient.
struct Call {
  std::string op;
  std::string place;
  bool is_gradient = false;
  bool is_on_cuda = false;
  std::int64_t elements = 0;
  /// With seeded data.
  std::string program;
  /// The file of the same program with the script's own data. Empty if that was not copied.
  std::string with_data;
};

struct Events {
  /// The first interpreter that ran an op. Empty if none did.
  std::string python;
  /// These hold however the command ends.
  std::vector<Blame> findings;
  /// Uncaught exceptions, which a test runner may have expected.
  std::vector<Blame> failures;
  /// What each process had caught or tested just before its end.
  std::vector<Blame> suspects;
  /// NaN or inf that the script has dealt with.
  std::vector<Blame> withdrawn;
  /// Of the tracer itself.
  std::vector<std::string> errors;
  std::vector<Call> calls;
  /// By op, how many distinct calls no program can express.
  std::map<std::string, int> lacking;
  /// If it is not zero, the script made more distinct calls than this.
  int most_calls = 0;
};

Events read_events(const std::filesystem::path& file);

}  // namespace strain::fuzz::trace
