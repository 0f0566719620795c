#pragma once

// What two findings must have in common before `--known` takes one for the other. Within a campaign
// `is_same_bug` asks for less, since it hides nothing: the finding is new either way.

#include <optional>
#include <set>
#include <string>

#include "fuzz/reduce/identity.h"

namespace strain::fuzz {

struct Fingerprint {
  /// `program` is the reduced one, which the identity is of.
  Fingerprint(const Identity& identity, std::string_view program);

  /// The op, the symptom, the trigger and so on, always under the same labels.
  std::vector<Detail> facts;
  /// Every wrong element is close to its interval.
  bool is_slight = false;
  /// The attributes without which the program passes before it is reduced, if that was tried. A
  /// reduction can slip from a bug into a plainer one that the same call has too.
  std::optional<std::set<std::string>> needs_as_given = {};
};

/// "its op is mean, and this finding's is sum". Empty if `found` is the bug that is `known`.
std::string difference(const Fingerprint& known, const Fingerprint& found);

/// How many facts agree before the first that does not.
std::size_t facts_in_common(const Fingerprint& known, const Fingerprint& found);

/// Which dim is named follows from the shapes, so it tells nothing of the bug.
inline bool names_a_dim(std::string_view attribute) {
  return attribute.starts_with("dim") || attribute.starts_with("keepdim");
}

/// The attributes among its common traits, as "alpha=", but for those that name a dim.
std::vector<std::string> attributes_needed_by(const Identity& identity);

}  // namespace strain::fuzz
