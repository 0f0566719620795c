#pragma once

#include <string>
#include <string_view>

namespace strain::fuzz::exporting {

/// `head` without the functions and classes that neither `body` nor the rest of it needs.
std::string needed_part_of(std::string_view head, std::string_view body);

}  // namespace strain::fuzz::exporting
