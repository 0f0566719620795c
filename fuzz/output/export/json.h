#pragma once

#include <string>
#include <vector>

#include "fuzz/finding/messages.h"

namespace strain::fuzz {

/// One file that `strain export` makes.
struct Exported {
  struct Source {
    std::string file;
    std::string title;
  };

  /// Empty for standard output.
  std::string path;
  std::string text = {};
  std::vector<Source> findings = {};
};

/// What `strain export --json` prints. docs/export.md lists the fields.
std::string json_of(const std::vector<Exported>& files, const TargetInfo& info,
                    std::string_view language);

}  // namespace strain::fuzz
