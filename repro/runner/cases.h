#pragma once

// Reproduction cases: what a case.json asks for, and what happened. docs/repro.md has the format.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz {

using Phrases = std::vector<std::string>;

/// One scenario of a reproducer, with a fault and without it.
struct CaseCheck {
  std::string patch;
  std::string sanitizer;
  std::string scenario;
  /// What it must print with the fault, and without.
  Phrases symptoms;
  Phrases hardened;
  /// Whether the hardened engine's answer is an error.
  bool refused = false;
  /// The scenarios that must pass both ways.
  std::vector<std::string> neighbours = {};
};

struct CaseProgram {
  std::string file;
  /// What each engine must say about it.
  std::map<std::string, Phrases> engines;
};

struct Case {
  std::vector<CaseCheck> checks;
  std::vector<CaseProgram> programs;
};

/// Throws std::runtime_error, naming the cause, for text that is not a case.json.
Case parse_case(std::string_view text);

/// One run of a reproducer or of a program.
struct CaseRun {
  /// "fault", "hardened", "neighbour", or an engine's name.
  std::string role;
  /// Runs it again. Empty if its engine is not built, and `output` then says so.
  std::string command;
  std::string output;
  /// How it fell short, if it did.
  std::string problem = {};
};

struct CheckResult {
  CaseCheck check;
  std::vector<CaseRun> runs;
};

struct ProgramResult {
  std::string file;
  std::vector<CaseRun> runs;
};

struct CaseResult {
  std::string name;
  std::vector<CheckResult> checks = {};
  std::vector<ProgramResult> programs = {};

  std::vector<CaseRun> all_runs() const;
};

bool all_as_expected(const std::vector<CaseRun>& runs);

std::string json_of(const std::vector<CaseResult>& results);

}  // namespace strain::fuzz
