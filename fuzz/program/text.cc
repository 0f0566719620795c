#include "fuzz/program/text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <numeric>
#include <system_error>

namespace strain::fuzz {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string TextDecoder::decode(std::string_view bytes, bool is_last) {
  if (encoding_.empty()) {
    encoding_ = bytes.starts_with("\xFF\xFE")   ? "UTF-16LE"
                : bytes.starts_with("\xFE\xFF") ? "UTF-16BE"
                                                : "UTF-8";
    bytes.remove_prefix(encoding_ != "UTF-8" ? 2 : bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (encoding_ == "UTF-8") return std::string(bytes);
  unread_ += bytes;
  std::string text(2 * unread_.size() + 1, 0);
  char* in = unread_.data();
  char* out = text.data();
  std::size_t left = unread_.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw std::system_error(errno, std::generic_category(), "cannot read " + encoding_);
  while (iconv(converter, &in, &left, &out, &room) == SIZE_MAX && (errno == EILSEQ || is_last)) {
    const std::size_t skipped = std::min<std::size_t>(left, 2);
    in += skipped;
    left -= skipped;
    out = std::copy_n("\uFFFD", 3, out);
    room -= 3;
  }
  iconv_close(converter);
  unread_.erase(0, unread_.size() - left);
  text.resize(text.size() - room);
  return text;
}

std::string plain_text(std::string_view file) {
  std::string bytes = TextDecoder().decode(file, true);
  if (bytes.find('\r') == bytes.npos && bytes.find('\xC2') == bytes.npos) return bytes;
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const char next = at + 1 < bytes.size() ? bytes[at + 1] : '\0';
    if (bytes[at] == '\r') {
      if (next != '\n') text += '\n';
    } else if (bytes[at] == '\xC2' && next == '\xA0') {
      text += ' ';
      ++at;
    } else {
      text += bytes[at];
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\n") - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates) {
  constexpr std::size_t kLongestName = 64;
  if (name.size() > kLongestName) return "";
  std::string_view nearest;
  std::size_t least = std::min(name.size(), 2 + name.size() / 4);
  for (const std::string_view candidate : candidates) {
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : "; did you mean '" + std::string(nearest) + "'?";
}

std::string grouped(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string counted(std::uint64_t number, std::string_view noun, std::string_view plural) {
  if (number != 1 && !plural.empty()) return fmt::format("{} {}", grouped(number), plural);
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string percent(std::uint64_t part, std::uint64_t whole) {
  const double share = whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  return fmt::format("{:.2f}%", std::floor(share * 1e4) / 100);
}

}  // namespace strain::fuzz
