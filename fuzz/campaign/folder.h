#pragma once

// A campaign's files. docs/fuzzing.md lists them.

#include "fuzz/campaign/descriptor.h"
#include "fuzz/campaign/summary.h"

namespace strain::fuzz {

/// What an earlier campaign has left in a folder. It may still be running.
struct Remains {
  /// The findings that have a finding.json.
  std::vector<SavedFinding> findings;
  /// The inputs of those that have none, or still wait for triage, with their paths in the folder.
  std::vector<SavedFinding> unexamined;
  std::vector<SavedFinding> unexplained;
};

Remains remains_in(const std::filesystem::path& folder);

/// What `summary_from` reads of the folder's summary. Throws std::exception unless it has one.
Summary summary_in(const std::filesystem::path& folder);

class Folder {
 public:
  /// Makes the folder, or opens that of an earlier campaign on the same engine and target. Throws
  /// std::exception if it is in use, or if its summary.json is anything else.
  Folder(std::filesystem::path path, const Fuzzer& fuzzer);

  /// A name that is not taken, under strain-out/.
  static std::filesystem::path fresh_path(const TargetInfo& info);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path corpus() const { return path_ / "corpus"; }
  std::size_t corpus_size() const;
  /// libFuzzer writes the corpus, and a kill or a full disk can cut one of its files short.
  void sweep_corpus() const;
  /// Throws std::system_error if the disk is about to fill. libFuzzer would not notice.
  void check_room() const;

  /// Writes the finding's files. One without a path is given a folder of its own under `group`.
  void save(std::string_view group, SavedFinding& saved, const Summary& summary) const;
  void save(const Summary& summary) const;
  void save_known(const Summary& summary) const;

  /// Keeps an input until it has been through triage. Gives its path in the folder.
  std::string hold(std::string_view input) const;
  /// Does nothing for a path that `hold` did not give.
  void release(const std::string& path) const;

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace strain::fuzz
