#pragma once

// Writes a campaign's files. docs/fuzzing.md lists them.

#include "fuzz/campaign/stored.h"
#include "fuzz/process/descriptor.h"
#include "fuzz/process/exporter.h"

namespace strain::fuzz {

/// But for the JSON files, it writes over nothing that a user wrote or edited.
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
  /// Throws std::system_error.
  void add_to_corpus(const std::string& name, std::string_view input) const;
  /// In a merge libFuzzer writes the corpus, and a kill or a full disk can cut a file short.
  void sweep_corpus() const;
  /// These throw std::system_error if the disk is about to fill, and if no file can be added to the
  /// corpus.
  void check_room() const;
  void check_corpus() const;

  /// A file that the user has given is never written, even if a campaign in this folder wrote it.
  void protect(const std::filesystem::path& given) const;
  /// Whether another program may take the place of the one at `path` in the folder.
  bool may_replace(const std::string& path) const;

  /// Writes the finding's files. One without a path is given a folder of its own under `group`.
  void save(std::string_view group, SavedFinding& saved, const Summary& summary) const;
  /// With `is_lasting` it also writes the spare, and waits for the disk.
  void save(const Summary& summary, bool is_lasting) const;
  /// Gives the file's name, which is known.txt unless that is the user's.
  std::string save_known(const Summary& summary) const;

  /// Keeps an input until it has been through triage. Gives its path in the folder.
  std::string hold(std::string_view input) const;
  /// Does nothing for a path that `hold` did not give.
  void release(const std::string& path) const;

 private:
  void save_report(const std::filesystem::path& folder, const SavedFinding& saved,
                   const Summary& summary) const;

  std::filesystem::path path_;
  Descriptor lock_;
  mutable ExportServer exporter_;
};

}  // namespace strain::fuzz
