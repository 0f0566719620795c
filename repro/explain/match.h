#pragma once

// Decides what to say of the patterns that a log has: a cause where there is evidence for one.

#include <optional>
#include <vector>

#include "repro/explain/search.h"

namespace strain::fuzz::explaining {

struct Match {
  DocumentedError error;
  /// Whether the log has none but its generic messages.
  bool is_generic = true;
  /// With the log's numbers in it. Of generic matches only a case's has one, which is a
  /// possibility.
  std::optional<Cause> cause = {};
  /// In the order of the log.
  std::vector<Evidence> evidence = {};
};

/// The specific matches and then the generic ones, each in the order of the log. The errors of
/// `occurrences` are in one array, and where two name a cause for the same words, the first wins.
std::vector<Match> matches_of(std::vector<Occurrence> occurrences);

}  // namespace strain::fuzz::explaining
