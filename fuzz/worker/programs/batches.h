#pragma once

#include <map>
#include <span>

#include "fuzz/worker/programs/selector.h"

namespace strain::fuzz {

/// Fuzzes an engine whose compile costs far more than a run. Several programs are joined into one,
/// which is compiled once and run on many sets of data. One that fails there is judged again by
/// itself. libFuzzer sees them one by one: the first to be run sets off the whole batch. It borrows
/// its arguments.
class Batches {
 public:
  Batches(Oracle& oracle, Adapter& adapter, const Vocabulary& vocabulary, StatusRows& rows)
      : oracle_(oracle),
        adapter_(adapter),
        vocabulary_(vocabulary),
        rows_(rows),
        selector_(oracle, vocabulary, rows) {}

  /// The text of the next program.
  std::string offer(Random& random);
  bool has_offered(std::string_view input) const { return offered_ == input; }
  /// The finding, with its own `input`, of the program that was last offered.
  std::optional<Finding> run_offered();
  /// For a program from the corpus.
  void add_parent(const Program& program);

 private:
  struct Member {
    Selector::Candidate candidate;
    /// With the data on which it has failed in the batch, and how.
    std::optional<Finding> suspicion = {};
    Program failing = {};
    /// The text of the batch as it was then.
    std::string company = {};
  };

  void plan(Random& random);
  void run(std::span<Member> members);
  /// False if the engine gives up on the batch as a whole.
  bool run_once(std::span<Member> members, const std::vector<Program>& programs);
  Program with_new_data(const Program& program);
  std::optional<Finding> confirm(const Member& member);
  std::optional<Finding> judge(const std::string& text);

  Oracle& oracle_;
  Adapter& adapter_;
  const Vocabulary& vocabulary_;
  StatusRows& rows_;
  Selector selector_;
  std::vector<Member> members_;
  /// How many of them have been offered.
  std::size_t offers_ = 0;
  std::optional<std::string> offered_;
  bool has_run_ = false;
  Ways ways_;
  Random random_{0};
  std::uint64_t places_reached_ = 0;
  /// By the symptom and an op that has had the blame for it.
  std::map<std::string, std::uint64_t> times_suspected_;
};

}  // namespace strain::fuzz
