#pragma once

#include <map>
#include <mutex>
#include <set>

#include "fuzz/output/summary.h"
#include "fuzz/reduce/traits.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// What workers skip, so that a shallow crash does not hide the rest. A campaign's threads share
/// it.
class Steering {
 public:
  /// Workers will skip the lines that have all that one of these bugs needs. Gives whether any of
  /// those triggers is new.
  bool avoid(const std::vector<Identity>& bugs);

  /// Counts a death, and gives how many have had its title.
  int count_death(const std::string& title);
  /// For a death that no trigger keeps away. Workers will skip lines like the one that had `keys`,
  /// ever more broadly as its title keeps coming back.
  void avoid(const Finding& death, const std::array<std::uint64_t, 3>& keys);
  /// Workers will skip the one input that has this key.
  void avoid_input(std::uint64_t key);

  /// Workers will skip the lines that have this key, until it is released.
  void hold_back(std::uint64_t key);
  void release(std::uint64_t key);

  void pass_on(Status& status) const;
  /// What is skipped, in words.
  std::vector<Blocked> skipped() const;

 private:
  void note(const std::string& op, const std::string& why);

  mutable std::mutex mutex_;
  std::multimap<const Op*, Traits> triggers_;
  /// The same, as Status::Trigger names them.
  std::vector<std::string> trigger_names_;
  std::vector<std::uint64_t> keys_;
  std::multiset<std::uint64_t> held_back_;
  std::map<std::string, int> deaths_;
  std::map<std::string, int> escapes_;
  std::vector<Blocked> skipped_;
};

}  // namespace strain::fuzz
