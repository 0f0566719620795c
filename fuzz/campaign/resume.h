#pragma once

// Picks up what an earlier campaign has left in the folder.

#include "fuzz/campaign/ledger.h"

namespace strain::fuzz {

/// Enters the findings that the engine still has in the ledger, and sets the others aside. Gives
/// the inputs that have to go through triage before anything can be said of them.
std::vector<SavedFinding> resume(const Folder& folder, Ledger& ledger, Known& known,
                                 Triage& triage);

/// The news that an input in the folder passes.
std::string gives_no_finding(const Folder& folder, const std::string& path);

}  // namespace strain::fuzz
