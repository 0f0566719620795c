#pragma once

// Recognises the bugs under repro/findings.

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "fuzz/reduce/bug.h"

namespace strain::fuzz {

/// The catalogued bugs of one engine. As with `--known`, what an entry's program shows is worked
/// out anew on the engine at hand, so an entry that this version or this processor does not have
/// matches nothing. That is done only once a finding is like the entry. A campaign's threads share
/// it.
class BugCatalog {
 public:
  /// Gives the bug that a program shows, unless its finding's title has another start. Only if
  /// it `probes` does the bug get a grading.
  using Identify = std::function<std::optional<Bug>(const std::string& program,
                                                    std::string_view start, bool probes)>;

  /// `folder` is like repro/findings, or empty for the one that comes with Strain. Throws
  /// std::exception if it is no folder, or if a program of this engine cannot be read.
  BugCatalog(const std::filesystem::path& folder, const TargetInfo& info);

  /// The entry that has this very program, and shows this finding.
  Catalogued find_program(const Finding& finding) const;
  /// Whether it is worth reducing a finding to look it up.
  bool may_have(const Finding& finding) const;
  /// The entry that is most like a reduced bug, of those that are the same bug.
  Catalogued find(const Bug& bug, const Identify& identify);

 private:
  struct Entry {
    Catalogued name;
    /// Without its comments.
    std::string program;
    /// How the title of its finding starts.
    std::string title;
    std::optional<Severity> severity;
    /// Those of its program, whether the bug needs them or not.
    std::vector<std::string> ops = {};
    std::vector<std::string> traits = {};
    /// The words that its `bug` line has as code, and the ops of its `ops` line.
    std::vector<std::string> mentions = {};
    std::vector<std::string> other_ops = {};
    /// From the header's `also` lines, with a title for each op that they name.
    std::vector<std::string> other_titles = {};
    /// Only a thread that needs this entry waits for it.
    std::unique_ptr<std::once_flag> examination = std::make_unique<std::once_flag>();
    std::optional<Bug> shown = {};
    /// It is of an engine that this one is built on.
    bool is_of_base = false;

    /// Whether its program or its header has the op.
    bool names(const std::string& op) const;
  };

  static Entry read_entry(const std::filesystem::path& path);
  /// Whether it is worth running the entry's program.
  static bool may_be_bug_of(const Entry& entry, const Bug& found);
  static bool is_bug_of(const Entry& entry, const Bug& found);

  std::vector<Entry> entries_;
};

}  // namespace strain::fuzz
