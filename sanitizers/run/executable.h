#pragma once

// What a program's file says about whether a library can be preloaded into it.

#include <filesystem>
#include <string>
#include <string_view>

namespace strain::fuzz::run {

/// The file that execvp would run from `folder` with `search` as its PATH. Empty if there is none.
std::filesystem::path find_program(const std::string& name, std::string_view search,
                                   const std::filesystem::path& folder);

/// "it is statically linked", or the like. Empty if the file shows no obstacle. A script is judged
/// by its interpreter.
std::string obstacle_to_preloading(const std::filesystem::path& program);

}  // namespace strain::fuzz::run
