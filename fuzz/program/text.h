#pragma once

// Text files as people save them, and words as people read them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// Reads a file, piece by piece, as UTF-8 without a byte-order mark. The mark of UTF-16 has the
/// rest converted, with U+FFFD for what is malformed. Any other bytes pass as they are.
class TextDecoder {
 public:
  /// The first piece must hold all of the mark. Later ones may start inside a character.
  std::string decode(std::string_view bytes, bool is_last);

 private:
  /// Empty before the first piece.
  std::string encoding_;
  std::string unread_;
};

/// A whole file, decoded, with '\n' ending each line and a plain space for each no-break space.
std::string plain_text(std::string_view file);

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
/// The pieces of `text` between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates);

/// "1,234"
std::string grouped(std::uint64_t number);
/// "1 job", "2 jobs". `plural` is for a noun that takes more than an s.
std::string counted(std::uint64_t number, std::string_view noun, std::string_view plural = "");
/// Rounded down, so that 100% means all.
std::string percent(std::uint64_t part, std::uint64_t whole);

/// The items with `separator` between them.
template <typename Strings>
std::string joined(const Strings& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += item;
    first = false;
  }
  return text;
}

}  // namespace strain::fuzz
