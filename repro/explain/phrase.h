#pragma once

// The words of an error message, and finding them in text that has been wrapped and prefixed.

#include <optional>
#include <string>
#include <string_view>

namespace strain::fuzz::explaining {

/// Spaces, line ends, quotes, letter case and whatever is not ASCII count for nothing, in a phrase
/// and in a log.
class Phrase {
 public:
  /// No match is longer, so a search needs no more text than this beyond its start.
  static constexpr std::size_t kLongestMatch = 4096;

  /// In `text`, `{n}` stands for a number or a list of them, and `{name}` for an identifier, or a
  /// part of one, or nothing. Throws std::runtime_error unless it starts with two plain characters.
  explicit Phrase(std::string_view text);

  /// What a character counts as, or 0 if it does not count.
  static char key_of(char c);

  /// The keys of the first two characters.
  std::string_view start() const { return std::string_view(keys_).substr(0, 2); }
  std::size_t length() const { return keys_.size(); }

  /// Where the phrase ends, if it starts at `at`. It may run on into later lines, and pass over
  /// the prefix that such a line shares with the one before.
  std::optional<std::size_t> match(std::string_view text, std::size_t at) const;

 private:
  std::string keys_;
};

}  // namespace strain::fuzz::explaining
