#pragma once

// The file of accepted findings that `--known` takes. docs/ci.md has the format.

#include "fuzz/output/summary.h"

namespace strain::fuzz {

/// Each campaign writes its own findings under this name.
inline constexpr std::string_view kKnownName = "known.txt";

struct KnownEntry {
  std::string title;
  /// Empty for an entry that is a title alone.
  std::string input = {};
};

/// Throws ProgramError, with the line in `text`, for what is no such list.
std::vector<KnownEntry> parse_known(std::string_view text, bool are_programs);
std::string print_known(const Summary& summary);

/// A title without letter case and runs of blanks.
std::string key_of(std::string_view title);

}  // namespace strain::fuzz
