#pragma once

// The words of an error message, and finding them in text that has been wrapped and prefixed.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "repro/explain/captures.h"

namespace strain::fuzz::explaining {

/// Spaces, line ends, quotes, letter case and whatever is not ASCII count for nothing, in a phrase
/// and in a log.
class Phrase {
 public:
  /// No match is longer, so a search needs no more text than this beyond its start.
  static constexpr std::size_t kLongestMatch = 4096;

  /// In `text`, `{n}` stands for a number or a list of them, `{size}` for a number and its unit,
  /// and `{name}` for an identifier, or a part of one, or nothing. With a label, as in `{n:rows}`,
  /// the text is captured. Throws std::runtime_error unless it starts with two plain characters.
  explicit Phrase(std::string_view text);

  bool operator==(const Phrase&) const = default;

  /// Whether a word in braces is one of those, and so not a label.
  static bool is_wildcard(std::string_view word);
  /// What a character counts as, or 0 if it does not count.
  static char key_of(char c);

  /// The keys of the first two characters.
  std::string_view start() const { return std::string_view(keys_).substr(0, 2); }
  std::size_t length() const { return keys_.size(); }
  bool captures(std::string_view label) const;

  struct Found {
    std::size_t end;
    Captures captures;
  };
  /// Where the phrase ends, if it starts at `at`. It may run on into later lines, and pass over
  /// the prefix that such a line shares with the one before.
  std::optional<Found> match(std::string_view text, std::size_t at) const;

 private:
  std::string keys_;
  /// By the place of their wildcards in `keys_`.
  std::map<std::size_t, std::string> labels_;
};

}  // namespace strain::fuzz::explaining
