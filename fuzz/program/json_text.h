#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace strain::fuzz {

/// The `format` of summary.json and of every `--json` value.
inline constexpr int kJsonFormat = 1;

/// As the command prints it: indented, ending in a newline, and whatever bytes its strings hold.
template <typename Json>
std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace strain::fuzz
