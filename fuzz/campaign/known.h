#pragma once

#include <mutex>

#include "fuzz/campaign/fingerprint.h"
#include "fuzz/campaign/triage.h"
#include "fuzz/output/known_list.h"
#include "fuzz/reduce/unreduced.h"

namespace strain::fuzz {

/// The entries of `--known`, and the bugs that their programs show today. Those are worked out
/// anew, so a list holds for other machines, other versions of the engine and later versions of
/// Strain. A campaign's threads share it.
class Known {
 public:
  /// The label of the detail that `add_objection` adds.
  static constexpr const char* kObjection = "new";

  /// Reads a list, or that of a campaign's folder or summary.json. Throws std::exception. With an
  /// empty path it accepts nothing.
  Known(const std::filesystem::path& path, const Fuzzer& fuzzer);

  const std::filesystem::path& file() const { return file_; }

  /// Replays each entry's program, and gives the bugs that they show.
  std::vector<Bug> examine(Triage& triage, const Triage::Effort& effort);
  /// After that, tries which attributes each entry's program needs as it is written.
  void probe_as_given(Bench& bench, const Limits& limits);
  bool is_probed() const { return is_probed_; }

  /// An entry with a program accepts what has the fingerprint of that program's bug, and an entry
  /// without one accepts its title.
  bool accepts(const Identity& identity, const Fingerprint& fingerprint);
  /// For a bug that is not accepted: says in its details why not, if some entry is like it.
  void add_objection(Bug& bug, const Fingerprint& fingerprint) const;
  /// Whether a finding that is not yet reduced has the op, the symptom and all the trigger of one
  /// that was accepted.
  bool may_accept(const Unreduced& unreduced) const;

  std::vector<Stale> stale() const;

 private:
  struct Shown {
    Bug bug;
    Fingerprint fingerprint;
  };
  struct Entry {
    KnownEntry written;
    /// What its program shows, as far as that is what the title says.
    std::vector<Shown> shown = {};
    /// Its program was replayed to the end, or it has none and its title was not seen.
    bool may_be_stale = false;
  };

  bool are_programs_;
  std::filesystem::path file_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::vector<Identity> accepted_;
  bool is_probed_ = false;
};

/// For Fingerprint::needs_as_given. `finding` is of the program as it was given, and `identity` is
/// what its reduction came to.
std::set<std::string> attributes_needed(const Finding& finding, const Identity& identity,
                                        Bench& bench, const Limits& limits);

}  // namespace strain::fuzz
