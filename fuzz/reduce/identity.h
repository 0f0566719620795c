#pragma once

// Which bug a reduced finding is. docs/triage.md gives the rules.

#include <string>
#include <vector>

#include "fuzz/finding/symptom.h"

namespace strain::fuzz {

struct Identity {
  std::string title;
  /// The oracle's own finding for the reduced program, as `sign_of` cuts it down.
  Finding sign = {};
  /// The op to blame, and all that fail on the same program in the same way. Empty for the targets
  /// that have no ops.
  std::string op = {};
  std::vector<std::string> ops = {};
  /// The names of the traits without which it passes: the marked ones, and the common ones.
  std::vector<std::string> trigger = {};
  std::vector<std::string> common_traits = {};
};

/// What an identity keeps of a finding. The stack is that of `with_stack`.
Finding sign_of(const Finding& finding, const Finding& with_stack);

/// "tril, triu: wrong value (strided destination)"
std::string title_of(const Identity& identity);

/// The title without what may differ between two cases of one bug: what a probe has seen, and the
/// op where the cause is not that op's own. These are the titles of the first release.
std::string group_title_of(const Identity& identity);

/// False where any op might have stumbled on the bug.
bool is_tied_to_its_op(const Identity& identity);

/// Whether what was `found` is the bug that is `known`.
bool is_same_bug(const Identity& known, const Identity& found);

}  // namespace strain::fuzz
