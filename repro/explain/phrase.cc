#include "repro/explain/phrase.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "fuzz/program/text.h"
#include "repro/explain/log.h"

namespace strain::fuzz::explaining {
namespace {

constexpr char kNumbers = '\1';
constexpr char kName = '\2';
constexpr char kSize = '\3';
constexpr char kLastWildcard = kSize;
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

/// Whether a wildcard that has had `taken` characters can have this one too.
bool fits_in(char wildcard, char key, std::size_t taken) {
  if (wildcard == kNumbers) return is_digit(key) || key == '-' || key == ',';
  if (wildcard == kName) return is_in_name(key);
  return is_digit(key) ||
         (taken > 0 && std::string_view(".kmgtibyes").find(key) != std::string_view::npos);
}

/// The wildcard that `text` starts with, or 0.
char wildcard_of(std::string_view text) {
  if (!text.starts_with('{') || text.find('}') == std::string_view::npos) return 0;
  const std::string_view kind = text.substr(1, text.find_first_of(":}") - 1);
  if (kind == "n") return kNumbers;
  if (kind == "name") return kName;
  return kind == "size" ? kSize : '\0';
}

/// One try of a phrase at one place. It backtracks, within a budget that keeps a search linear.
class Attempt {
 public:
  Attempt(std::string_view text, std::size_t start)
      : text_(text.substr(0, start + Phrase::kLongestMatch)) {}

  /// A character that a wildcard has matched, and how many keys were left, the wildcard included.
  struct Taken {
    std::size_t keys_left;
    std::size_t at;
  };

  /// `taken` is how many characters the wildcard at the front of `keys` has had.
  std::optional<std::size_t> from(std::string_view keys, std::size_t at, std::size_t taken) {
    const std::size_t before = trail_.size();
    const auto end = advance(keys, at, taken);
    if (!end) trail_.resize(before);
    return end;
  }

  const std::vector<Taken>& trail() const { return trail_; }

 private:
  std::optional<std::size_t> advance(std::string_view keys, std::size_t at, std::size_t taken) {
    for (; !keys.empty(); ++at) {
      if (at >= text_.size() || --steps_ < 0) return std::nullopt;
      const char key = Phrase::key_of(text_[at]);
      const bool is_name = keys[0] == kName;
      const bool is_wildcard = keys[0] <= kLastWildcard;
      const bool fits = is_wildcard && fits_in(keys[0], key, taken);
      // With nothing after it to say where it ends, a wildcard takes all of the word.
      const bool goes_on = keys.size() == 1 && fits && key != ',';
      if (is_wildcard && (is_name || taken > 0) && !goes_on) {
        if (const auto end = from(keys.substr(1), at, 0)) return end;
      }
      if (text_[at] == '\n') {
        if (const auto end = past_prefix(keys, at + 1, taken)) return end;
      } else if (key == 0) {
        if (is_name && taken > 0 && text_[at] == ' ') return std::nullopt;
      } else if (is_wildcard) {
        if (!fits || ++taken > kLongestWildcard) return std::nullopt;
        trail_.push_back({keys.size(), at});
      } else if (key == keys[0]) {
        keys.remove_prefix(1);
      } else {
        return std::nullopt;
      }
    }
    return at;
  }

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
  std::vector<Taken> trail_;
  long steps_ = 2 * Phrase::kLongestMatch;
};

}  // namespace

Phrase::Phrase(std::string_view text) {
  const std::string lower = lower_case(text);
  for (std::string_view rest = lower; !rest.empty(); rest.remove_prefix(1)) {
    if (const char wildcard = wildcard_of(rest); wildcard != 0) {
      const std::size_t colon = rest.find(':');
      const std::size_t close = rest.find('}');
      if (colon < close) labels_[keys_.size()] = rest.substr(colon + 1, close - colon - 1);
      keys_ += wildcard;
      rest.remove_prefix(close);
    } else if (const char key = key_of(rest[0]); key != 0) {
      keys_ += key;
    }
  }
  if (keys_.size() < 2 || keys_[0] <= kLastWildcard || keys_[1] <= kLastWildcard) {
    throw std::runtime_error(
        fmt::format("the phrase '{}' must start with two plain characters", trimmed(text)));
  }
}

bool Phrase::is_wildcard(std::string_view word) {
  return wildcard_of(fmt::format("{{{}}}", word)) != 0;
}

char Phrase::key_of(char c) { return kKeys[static_cast<unsigned char>(c)]; }

bool Phrase::captures(std::string_view label) const {
  return std::ranges::any_of(labels_, [&](const auto& each) { return each.second == label; });
}

std::optional<Phrase::Found> Phrase::match(std::string_view text, std::size_t at) const {
  Attempt attempt(text, at);
  const auto end = attempt.from(keys_, at, 0);
  if (!end) return std::nullopt;
  Found found{*end, {}};
  for (const auto& [place, label] : labels_) {
    std::string& capture = found.captures[label];
    for (const Attempt::Taken& taken : attempt.trail()) {
      if (taken.keys_left != keys_.size() - place) continue;
      const bool starts_unit =
          keys_[place] == kSize && text[taken.at] > '9' && is_digit(capture.back());
      if (starts_unit) capture += ' ';
      capture += text[taken.at];
    }
  }
  return found;
}

}  // namespace strain::fuzz::explaining
