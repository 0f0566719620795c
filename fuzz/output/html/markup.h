#pragma once

// HTML in which text stays text: a string becomes markup only as the literal pattern of `html`.

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "fuzz/program/text.h"

namespace strain::fuzz::report {

class Html {
 public:
  Html() = default;
  /// Safe in an element and in a quoted attribute. A byte that is not UTF-8, a control character or
  /// a change of the writing direction is shown as \xNN.
  static Html text(std::string_view text);
  static Html fill(fmt::string_view pattern, fmt::format_args arguments);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

inline std::string escaped(const Html& part) { return part.markup(); }
inline std::string escaped(std::string_view text) { return Html::text(text).markup(); }
template <typename Number>
  requires std::is_arithmetic_v<Number>
Number escaped(Number number) {
  return number;
}

/// As fmt::format, with each argument escaped unless it is Html.
template <typename... Parts>
Html html(fmt::format_string<decltype(escaped(std::declval<const Parts&>()))...> pattern,
          const Parts&... parts) {
  return [&](const auto&... safe) {
    return Html::fill(pattern, fmt::make_format_args(safe...));
  }(escaped(parts)...);
}

/// "950", "1.2k", "34M"
std::string abridged(double number);
/// "0.4 s", "45 s", "2 min 30 s", "3 h"
std::string duration(double seconds);

}  // namespace strain::fuzz::report
