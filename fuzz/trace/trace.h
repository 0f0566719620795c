#pragma once

// Runs a command with the tracer in each of its interpreters, and gathers what they found.

#include "fuzz/trace/calls.h"
#include "sanitizers/run/launcher.h"

namespace strain::fuzz::trace {

struct Request {
  std::vector<std::string> command;
  /// Sends its standard output to standard error.
  bool is_output_diverted = false;
  bool checks = false;
  CheckSettings check = {};
  /// The folder for the calls, or nothing.
  std::string out = {};
  bool saves_data = false;
};

struct Trace {
  run::Outcome outcome;
  /// The signal that has asked Strain to stop, or zero.
  int stop_signal = 0;
  std::vector<Blame> findings = {};
  /// Why the run shows less than was asked for. Empty if it does not.
  std::vector<std::string> problems = {};
  std::vector<std::string> notes = {};
  std::optional<Check> check = {};
};

/// Throws std::runtime_error if the command cannot be started, or a folder cannot be written.
Trace trace(const Request& request);

std::string render(const Trace& trace);
std::string json_of(const Trace& trace);

}  // namespace strain::fuzz::trace
