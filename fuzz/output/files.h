#pragma once

// Files that are there whole or not at all, whenever the process is killed or the disk fills.

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// Gives whether it is new. Throws std::system_error, as do the others.
bool make_folder(const std::filesystem::path& path);

/// Takes the place of any file of that name. It is on the disk by then, unless it is `fleeting`.
/// What is no regular file, such as /dev/stdout, is written to as it is.
void write_whole(const std::filesystem::path& path, std::string_view bytes, bool fleeting = false);

/// The first of "stem.end", "stem-2.end" and so on that `is_free`.
std::string first_free(std::string_view stem, std::string_view end,
                       const std::function<bool(const std::string&)>& is_free);

/// Throws at once if the file cannot be written, and not at the end of a long run. Does nothing for
/// an empty path.
void check_writable(const std::string& path);

/// Throws std::runtime_error if the file is there and holds no XML or HTML. `option` then names it
/// by mistake, as when its own value is forgotten and it takes an input's name.
void check_is_markup(const std::filesystem::path& path, std::string_view option);

/// What a folder holds, in order of name and without what starts with a dot. Nothing if it is
/// absent.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

}  // namespace strain::fuzz
