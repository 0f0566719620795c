#pragma once

#include <climits>
#include <optional>
#include <set>
#include <span>

#include "fuzz/model/random.h"
#include "fuzz/oracle/arena.h"
#include "fuzz/oracle/observer.h"
#include "fuzz/oracle/transcript.h"

namespace strain::fuzz {

/// A program is run whole for its last results alone, and twice more with one or the other half of
/// the results in between kept too: an engine must not reuse the memory of those.
inline constexpr int kWholeWays = 3;

/// Finding::way numbers those three for each of the engine's modes in turn.
inline int mode_of(int way) { return way / kWholeWays; }

/// The ways in which a program is run whole, from `first` up to `end`.
struct Ways {
  int first = 0;
  int end = INT_MAX;

  static Ways only(int way) { return {way, way + 1}; }
  static Ways in_mode(int mode) { return {mode * kWholeWays, (mode + 1) * kWholeWays}; }
};

/// One way, with each mode as likely as its share.
Ways draw_way(const EngineInfo& info, Random& random);

/// The names that the engine must compute: those that no deferred line reads after their last
/// write, those that a later line names, and in all but the first way, every other one of the rest.
std::set<std::string> outputs_of(std::span<const Instruction* const> deferred,
                                 std::span<const Instruction* const> later, int way);

/// What a correct engine gives, as a finding words it.
inline std::string_view expected_of_whole_run(bool runs_only_whole) {
  return runs_only_whole ? "the results of a valid program" : "the results of the run line by line";
}

/// Finding::what for a wrong alias.
inline constexpr std::string_view kSharesWithInput = "the result shares its storage with an input";
inline constexpr std::string_view kSharesWithResult = "two results share their memory";
inline constexpr std::string_view kViewIsCopy = "a view is a copy";

/// What became of the whole runs of a program that gave no finding.
struct WholeOutcome {
  /// One of them came to its end, and its tensors were checked.
  bool has_ended = false;
  /// The tensors that had a bound for every element.
  std::set<std::string> judged = {};
  /// Copies of those that no line writes, for an observer that wants to see tensors.
  Scope::Tensors seen = {};
  /// What the engine said that it lacks, and the line, if it said so at one.
  std::optional<std::string> lack = {};
  const Instruction* lacking_line = nullptr;
};

/// Runs the transcript's lines again with nothing read in between, so that a lazy or compiling
/// engine can fuse them and reuse their memory. Each tensor that is left must be as it was in
/// any run in lockstep, or else within the model's bounds for the whole program. A finding is filed
/// under the last line.
std::optional<Finding> run_whole(const Transcript& transcript, Adapter& adapter,
                                 const EngineInfo& info, Arena& arena, Observer& observer,
                                 Ways ways, WholeOutcome& outcome);

/// One such run for a forecast's transcript, in which nothing is deferred. In a `round`, lines run
/// on their threads, and otherwise in turn.
std::optional<Finding> run_at_once(const Transcript& transcript, Adapter& adapter,
                                   const EngineInfo& info, Arena& arena, Observer& observer,
                                   std::optional<int> round, WholeOutcome& outcome);

}  // namespace strain::fuzz
