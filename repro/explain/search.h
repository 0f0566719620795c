#pragma once

// Looks for the patterns of every documented error in one pass over a log.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "repro/explain/documented_error.h"

namespace strain::fuzz::explaining {

/// Bytes of the log as it is read, with no control codes and no blank lines.
struct Span {
  std::size_t start = 0;
  std::size_t end = 0;
};

/// A phrase, where the log has it.
struct Evidence {
  long line = 0;
  Span span = {};
  /// Its line, or the part of a long one that matters, and where that is.
  std::string text = {};
  Span shown = {};
};

/// A pattern, where the log has it.
struct Occurrence {
  const DocumentedError* error;
  const MessagePattern* pattern;
  /// For each of the pattern's phrases, and then for each of its context.
  std::vector<Evidence> evidence = {};
  Captures captures = {};
  /// How many exceptions the log has named up to its first phrase.
  long exceptions = 0;
};

class PatternSearch {
 public:
  /// `errors` must outlive the search, and what it finds.
  explicit PatternSearch(const std::vector<DocumentedError>& errors);

  void add(long number, std::string_view line);
  /// The first few occurrences of each pattern.
  std::vector<Occurrence> finish();

 private:
  /// What a phrase says of where one error ends and the next begins.
  enum class Landmark { none, exception, frame };
  /// Where a phrase is among the log's tracebacks.
  struct Place {
    /// How many of each came before it.
    long exceptions = 0;
    long frames = 0;
    /// Whether the last exception's name is in its line, and whether that name is just before it.
    bool is_in_exception_line = false;
    bool follows_exception = false;
  };
  struct Sighting {
    Evidence evidence;
    Captures captures;
    Place place;
    /// Where its line ends, and where that of the phrase's previous sighting does.
    std::size_t line_end = 0;
    std::size_t previous_line_end = 0;
  };
  /// A phrase, once however many patterns have it.
  struct Sought {
    Phrase phrase;
    Landmark landmark = Landmark::none;
    /// Indices in `progress_`.
    std::vector<std::size_t> patterns = {};
    Sighting last = {};
  };
  struct Progress {
    const DocumentedError* error;
    const MessagePattern* pattern;
    /// Indices in `sought_`, of its phrases and then of its context.
    std::vector<std::size_t> phrases = {};
    std::vector<Occurrence> found = {};
  };
  struct Line {
    std::size_t start;
    long number;
  };

  static bool is_in_same_error(const Sighting& context, const Sighting& message);

  std::size_t seek(const Phrase& phrase);
  void search_until(std::size_t end);
  void try_at(std::size_t at, Sought& sought);
  void try_to_complete(Progress& progress);

  std::vector<Sought> sought_;
  std::vector<Progress> progress_;
  /// Indices in `sought_`, by a phrase's first two keys. Those under a second key of 0 have any.
  std::vector<std::vector<std::size_t>> by_start_;
  /// The latest lines, which come after `dropped_` bytes and have been searched up to `searched_`.
  std::string window_;
  std::vector<Line> lines_;
  std::size_t dropped_ = 0;
  std::size_t searched_ = 0;
  Place place_;
  /// From the last exception's name to the end of its line.
  std::optional<Span> exception_;
};

}  // namespace strain::fuzz::explaining
