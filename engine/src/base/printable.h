#pragma once

#include <string>
#include <string_view>

namespace strain::detail {

/// `text` made fit for one line of an error. It may come from a file, so it is cut short, and bytes
/// outside printable ASCII are escaped.
inline std::string printable(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown;
  for (const unsigned char byte : text.substr(0, kLongest)) {
    if (byte >= ' ' && byte <= '~') {
      shown += static_cast<char>(byte);
    } else {
      shown += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  if (text.empty()) return "\"\"";
  return text.size() > kLongest ? shown + "..." : shown;
}

}  // namespace strain::detail
