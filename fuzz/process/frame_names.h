#pragma once

#include <string>
#include <string_view>

namespace strain::fuzz {

/// The log, with the function's name in each frame that a sanitizer has printed without one, as
/// "#3 0x7f12  (/lib/a.so+0x1b0)". A frame stays as it is if its file has no symbol for it.
std::string with_frame_names(std::string_view log);

}  // namespace strain::fuzz
