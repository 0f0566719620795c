#pragma once

#include <mutex>

#include "fuzz/campaign/campaign.h"
#include "fuzz/campaign/folder.h"
#include "fuzz/campaign/known.h"
#include "fuzz/process/stopwatch.h"

namespace strain::fuzz {

/// What a campaign has found, one entry for each bug, kept in step with its folder. Two bugs never
/// share an entry unless `--known` and the catalogue say the same of both. A campaign's threads
/// share it.
class Ledger {
 public:
  Ledger(Summary summary, const Folder& folder, const Audience& audience, Known& known)
      : summary_(std::move(summary)), folder_(folder), audience_(audience), known_(known) {}

  /// Since the fuzzing began.
  double seconds() const;
  void start_clock();

  /// Whether `add` would save anything of it.
  bool wants(const Bug& bug) const;
  /// Saves a new bug. Of one that is there already it keeps the more severe or the cheaper
  /// program, or a variant if the fingerprint is another. An entry never loses its folder, and once
  /// it is reduced it loses its title only to a more severe one.
  /// `path` is where the folder has the input now, if it does. Gives whether it saved anything.
  bool add(Bug bug, const std::string& path = {});
  /// Takes in an entry as it is in the folder.
  void adopt(SavedFinding saved);
  /// Takes in the entries of another campaign, which are not compared with each other again.
  void join(std::vector<SavedFinding> others);
  void add_unexplained(Bug bug);

  /// Whether some entry may be the finding's bug. One that does not fail the run has to fit more
  /// closely.
  bool may_explain(const Finding& finding) const;
  bool has_failing_finding() const;
  /// Whether some entry has a program that shows the bug in `op`.
  bool has_in_op(const Identity& bug, const std::string& op) const;
  /// Those of the bugs that take a worker with them, in the variants that have the same trigger.
  std::vector<Identity> lethal_identities() const;
  void tell(const std::string& news) const;

  /// For the parts of the summary that are not the findings.
  void amend(const std::function<void(Summary&)>& change);
  /// Shows the progress, saves summary.json, and gives what it says, with the worst finding first.
  Summary update(const Totals& totals, std::uint64_t coverage, bool is_last);

 private:
  enum class Change : std::uint8_t { none, entry, program, variant };

  /// The number of the entry that has the bug, among the first `count`.
  std::optional<std::size_t> entry_for(const Bug& bug, bool is_known, std::size_t count) const;
  Change change_to(const SavedFinding& saved, const Bug& bug) const;
  /// Also gives the number of the entry.
  std::pair<Change, std::size_t> change_for(const Bug& bug) const;
  void apply(Change change, std::size_t at, Bug bug);
  void enter(SavedFinding saved);

  mutable std::recursive_mutex mutex_;
  std::optional<Stopwatch> clock_;
  Summary summary_;
  const Folder& folder_;
  const Audience& audience_;
  Known& known_;
  bool is_list_current_ = false;
  double history_period_ = 0.9;
};

}  // namespace strain::fuzz
