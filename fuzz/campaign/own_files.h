#pragma once

// Tells the files that Strain wrote from those that a user wrote or edited. A folder's `.checksums`
// has a line for each file as Strain left it. A file without one is taken to be the user's.

#include <filesystem>
#include <string_view>

namespace strain::fuzz {

/// Whether nothing of the user's would be lost by writing to `path`.
bool is_own(const std::filesystem::path& path);

/// As `write_whole`, but leaves a file of the user's as it is. Gives whether it wrote.
bool write_own(const std::filesystem::path& path, std::string_view bytes);

/// From now on the file is the user's, edited or not.
void disown(const std::filesystem::path& path);

}  // namespace strain::fuzz
