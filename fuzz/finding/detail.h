#pragma once

#include <algorithm>

#include "fuzz/finding/finding.h"

namespace strain::fuzz {

/// The text of the finding's first detail under `label`, or nothing.
inline std::string_view detail_of(const Finding& finding, std::string_view label) {
  const auto found = std::ranges::find(finding.details, label, &Detail::label);
  return found == finding.details.end() ? std::string_view() : found->text;
}

}  // namespace strain::fuzz
