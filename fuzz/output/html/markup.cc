#include "fuzz/output/html/markup.h"

#include <bit>
#include <cmath>

namespace strain::fuzz::report {
namespace {

/// The bytes in the first character of `text`, or zero if it is not fit to be shown.
std::size_t shown_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(first);
  if (length == 0) return (first >= ' ' && first != 0x7F) || first == '\n' || first == '\t' ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  const auto within = [&](char32_t low, char32_t high) { return code >= low && code <= high; };
  const char32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool is_character = within(least, 0x10FFFF) && !within(0xD800, 0xDFFF);
  const bool turns_text = within(0x202A, 0x202E) || within(0x2066, 0x2069);
  return is_character && !turns_text ? length : 0;
}

}  // namespace

Html Html::text(std::string_view text) {
  Html result;
  while (!text.empty()) {
    const std::size_t length = shown_length(text);
    if (length == 0) {
      result.markup_ += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (std::string_view("<>&\"'").find(text[0]) != std::string_view::npos) {
      result.markup_ += fmt::format("&#{};", static_cast<int>(text[0]));
    } else {
      result.markup_ += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

Html Html::fill(fmt::string_view pattern, fmt::format_args arguments) {
  Html result;
  result.markup_ = fmt::vformat(pattern, arguments);
  return result;
}

std::string abridged(double number) {
  constexpr std::string_view kUnits = "kMGT";
  std::size_t thousands = 0;
  for (; number >= 999.5 && thousands < kUnits.size(); ++thousands) number /= 1000;
  const double shown = number < 9.95 ? std::round(number * 10) / 10 : std::round(number);
  return fmt::format("{:g}{}", shown, thousands == 0 ? "" : kUnits.substr(thousands - 1, 1));
}

std::string duration(double seconds) {
  if (seconds < 59.5) return abridged(seconds) + " s";
  const bool is_long = seconds >= 3599.5;
  const double small_units = std::round(is_long ? seconds / 60 : seconds);
  const double rest = std::fmod(small_units, 60);
  std::string text = fmt::format("{:g} {}", (small_units - rest) / 60, is_long ? "h" : "min");
  return rest == 0 ? text : fmt::format("{} {:g} {}", text, rest, is_long ? "min" : "s");
}

}  // namespace strain::fuzz::report
