#pragma once

// Stand-alone reproducers: programs that need no Strain, fail while a bug is there, and pass once
// it is fixed.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/finding/messages.h"

namespace strain::fuzz {

enum class Language : std::uint8_t { cpp, python, gtest };

/// A finding with what its replay showed.
struct Exhibit {
  /// Its `input` is the program.
  Finding finding;
  TargetInfo info;
  /// The fuzzer's: "--cpu=avx2".
  std::vector<std::string> flags = {};
  std::vector<LineNote> notes = {};
  /// The reproducer's file name, for the build command. An extension is added if it has none.
  std::string name = "repro";
  /// It did not show in every replay, so the reproducer runs many times.
  bool is_flaky = false;
};

/// Empty for an engine that has no exporter. `engine` is TargetInfo::engine.
std::vector<Language> languages_of(std::string_view engine);

/// Throws std::exception, saying what there is, if the target has no exporter for `language`.
void check_language(const TargetInfo& info, Language language);

/// The text of one file. Throws std::exception, naming the cause, where it cannot be written.
std::string reproducer(const Exhibit& exhibit, Language language);

/// One GoogleTest file called `name`, with a test for each exhibit that is called after it. All are
/// of one engine.
std::string test_suite(std::span<const Exhibit> exhibits, std::string_view name);

}  // namespace strain::fuzz
