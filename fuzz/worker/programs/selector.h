#pragma once

#include <deque>
#include <unordered_map>

#include "fuzz/generator/vocabulary.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/worker/programs/features.h"
#include "fuzz/worker/programs/status_rows.h"

namespace strain::fuzz {

/// Decides which programs are worth a slow compile. Generating one costs next to nothing beside
/// that, so each is the most novel of many. It borrows its arguments.
class Selector {
 public:
  /// A program with just the lines that will reach the engine.
  struct Candidate {
    Program program;
    std::vector<Features> features = {};
    /// Hashes of what a compiler may treat apart: each line's features, and each pair of ops of
    /// which one feeds the other.
    std::vector<std::uint64_t> keys = {};
    std::int64_t work = 0;
    bool has_gradients = false;
  };

  /// What the programs of one compile have in common.
  struct Kind {
    bool has_gradients;
    bool is_big;
  };

  Selector(Oracle& oracle, const Vocabulary& vocabulary, StatusRows& rows)
      : oracle_(oracle), vocabulary_(vocabulary), rows_(rows) {}

  /// Runs the program on the model alone. Empty if no op of it would be checked.
  std::optional<Candidate> examine(const Program& program);
  /// Empty if no program of that kind turns up.
  std::optional<Candidate> choose(Kind kind, Random& random);
  /// Its keys count as seen from now on.
  void note(const Candidate& candidate);
  /// Some later candidates are its children.
  void add_parent(Program program);

 private:
  double novelty_of(const Candidate& candidate) const;

  Oracle& oracle_;
  const Vocabulary& vocabulary_;
  StatusRows& rows_;
  std::unordered_map<std::uint64_t, int> times_seen_;
  std::deque<Program> parents_;
};

}  // namespace strain::fuzz
