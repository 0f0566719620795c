#pragma once

// C strings without libc's functions, which a sanitizer would check against the program's memory.

#include <cstddef>
#include <cstdint>

namespace strain::preload::device {

[[clang::no_builtin]] inline bool starts_with(const char* text, const char* start) {
  for (; *start != 0; ++text, ++start)
    if (*text != *start) return false;
  return true;
}

inline bool is_same(const char* a, const char* b) { return starts_with(a, b) && starts_with(b, a); }

/// What follows the last slash. Null stands for an empty path.
[[clang::no_builtin]] inline const char* file_name(const char* path) {
  const char* name = path == nullptr ? "" : path;
  for (const char* at = name; *at != 0; ++at)
    if (*at == '/') name = at + 1;
  return name;
}

inline std::uint64_t hash_of(const char* text) {
  std::uint64_t hash = 0;
  while (*text != 0) hash = (hash * 131) + *text++;
  return hash;
}

template <std::size_t kSize>
[[clang::no_builtin]] void copy_text(const char* text, char (&buffer)[kSize]) {
  std::size_t at = 0;
  for (; text[at] != 0 && at + 1 < kSize; ++at) buffer[at] = text[at];
  buffer[at] = 0;
}

}  // namespace strain::preload::device
