#pragma once

#include <deque>

#include "fuzz/campaign/ledger.h"

namespace strain::fuzz {

/// The findings that wait for triage. Workers send far more than can be reduced, and nearly all are
/// of bugs that the ledger has. A campaign's threads share it.
class Backlog {
 public:
  struct Item {
    Finding finding;
    /// Where the campaign's folder holds its input, if it is the first with its title.
    std::string path = {};
    /// Some bug in the ledger may be this one.
    bool is_explained = false;
    /// Set if no worker found it, and it is this bug's program with another op.
    std::optional<Identity> origin = {};
  };

  Backlog(const Ledger& ledger, const Folder& folder) : ledger_(ledger), folder_(folder) {}

  void add(Finding finding);

  /// Each of the bug's other ops is to get a program of its own, which `--known` asks for.
  void add_other_ops(const Bug& bug, const std::vector<std::string>& generated);

  /// How much of the backlog there is time for.
  enum class Reach : std::uint8_t { urgent, before_the_end, all };

  /// The finding that is most likely a new bug. An urgent one is the first with its title, or among
  /// the first few with it that no bug in the ledger explains. While the campaign would pass, all
  /// that no bug explains are urgent.
  std::optional<Item> take(Reach reach);

 private:
  /// Lower comes sooner.
  std::pair<int, int> rank_of(const Item& item, bool would_pass);

  std::mutex mutex_;
  const Ledger& ledger_;
  const Folder& folder_;
  std::deque<Item> items_;
  /// By title: how many have been taken, and how many of those were not explained.
  std::map<std::string, std::pair<int, int>> taken_;
};

}  // namespace strain::fuzz
