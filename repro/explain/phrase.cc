#include "repro/explain/phrase.h"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "fuzz/program/text.h"
#include "repro/explain/log.h"

namespace strain::fuzz::explaining {
namespace {

constexpr char kNumbers = '\1';
constexpr char kName = '\2';
constexpr std::size_t kLongestPrefix = 200;
constexpr std::size_t kLongestWildcard = 64;

constexpr std::array<char, 256> kKeys = [] {
  std::array<char, 256> keys{};
  for (char c = '!'; c <= '~'; ++c)
    keys[c] = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  // Quotes, Markdown's emphasis, and the side of a box.
  for (const char c : std::string_view("'\"`\\*|")) keys[c] = 0;
  return keys;
}();

bool is_in_name(char key) {
  return (key >= 'a' && key <= 'z') || (key >= '0' && key <= '9') || key == '_' || key == '.';
}

bool is_in_numbers(char key) { return (key >= '0' && key <= '9') || key == '-' || key == ','; }

/// One try of a phrase at one place. It backtracks, within a budget that keeps a search linear.
class Attempt {
 public:
  Attempt(std::string_view text, std::size_t start)
      : text_(text.substr(0, start + Phrase::kLongestMatch)) {}

  /// `taken` is how many characters the wildcard at the front of `keys` has had.
  std::optional<std::size_t> from(std::string_view keys, std::size_t at, std::size_t taken) {
    for (; !keys.empty(); ++at) {
      if (at >= text_.size() || --steps_ < 0) return std::nullopt;
      const char key = Phrase::key_of(text_[at]);
      const bool is_name = keys[0] == kName;
      if (is_name || (keys[0] == kNumbers && taken > 0)) {
        if (const auto end = from(keys.substr(1), at, 0)) return end;
      }
      if (text_[at] == '\n') {
        if (const auto end = past_prefix(keys, at + 1, taken)) return end;
      } else if (key == 0) {
        if (is_name && taken > 0 && text_[at] == ' ') return std::nullopt;
      } else if (is_name || keys[0] == kNumbers) {
        const bool fits = is_name ? is_in_name(key) : is_in_numbers(key);
        if (!fits || ++taken > kLongestWildcard) return std::nullopt;
      } else if (key == keys[0]) {
        keys.remove_prefix(1);
      } else {
        return std::nullopt;
      }
    }
    return at;
  }

 private:
  std::optional<std::size_t> past_prefix(std::string_view keys, std::size_t line,
                                         std::size_t taken) {
    const std::size_t previous = line < 2 ? 0 : text_.rfind('\n', line - 2) + 1;
    const std::size_t shared = shared_prefix(text_.substr(line, kLongestPrefix),
                                             text_.substr(previous, line - 1 - previous));
    for (std::size_t at = line + shared; at > line; --at) {
      if (is_in_name(Phrase::key_of(text_[at - 1]))) continue;
      if (const auto end = from(keys, at, taken)) return end;
    }
    return std::nullopt;
  }

  std::string_view text_;
  long steps_ = 2 * Phrase::kLongestMatch;
};

}  // namespace

Phrase::Phrase(std::string_view text) {
  const std::string lower = lower_case(text);
  for (std::string_view rest = lower; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with("{n}") || rest.starts_with("{name}")) {
      keys_ += rest.starts_with("{n}") ? kNumbers : kName;
      rest.remove_prefix(rest.find('}'));
    } else if (const char key = key_of(rest[0]); key != 0) {
      keys_ += key;
    }
  }
  if (keys_.size() < 2 || keys_[0] <= kName || keys_[1] <= kName) {
    throw std::runtime_error(
        fmt::format("the phrase '{}' must start with two plain characters", trimmed(text)));
  }
}

char Phrase::key_of(char c) { return kKeys[static_cast<unsigned char>(c)]; }

std::optional<std::size_t> Phrase::match(std::string_view text, std::size_t at) const {
  return Attempt(text, at).from(keys_, at, 0);
}

}  // namespace strain::fuzz::explaining
