#pragma once

// Looks for the patterns of every documented error in one pass over a log.

#include <string>
#include <string_view>
#include <vector>

#include "repro/explain/documented_error.h"

namespace strain::fuzz::explaining {

/// A line of the log, or the part of a long one that matters.
struct Evidence {
  long line = 0;
  std::string text = {};

  auto operator<=>(const Evidence&) const = default;
};

struct Match {
  DocumentedError error;
  /// Whether the log has none but its generic messages.
  bool is_generic = true;
  /// Where each of its patterns first shows.
  std::vector<Evidence> evidence = {};
};

class PatternSearch {
 public:
  /// `errors` must outlive the search.
  explicit PatternSearch(const std::vector<DocumentedError>& errors);

  void add(long number, std::string_view line);
  /// The specific matches and then the generic ones, each in the order of the log.
  std::vector<Match> finish();

 private:
  /// One pattern, and where each of its phrases was last seen.
  struct Progress {
    std::size_t error;
    const MessagePattern* pattern;
    std::vector<Evidence> seen;
    bool is_complete = false;
  };
  struct Candidate {
    std::size_t progress;
    std::size_t phrase;
  };
  struct Line {
    std::size_t start;
    long number;
  };

  void search_until(std::size_t end);
  void try_at(std::size_t at, const Candidate& candidate);

  const std::vector<DocumentedError>& errors_;
  std::vector<Progress> progress_;
  /// The phrases by their first two keys. Those under a second key of 0 have any.
  std::vector<std::vector<Candidate>> by_start_;
  /// The latest lines, which have been searched up to `searched_`.
  std::string window_;
  std::vector<Line> lines_;
  std::size_t searched_ = 0;
};

}  // namespace strain::fuzz::explaining
