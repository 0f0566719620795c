#pragma once

// Adapter::spelling and Adapter::spell, through the C interface.

#include "fuzz/foreign/table.h"

namespace strain::fuzz {

/// Throws std::runtime_error for a pattern with an unknown key.
std::optional<Spelling> read_spelling(const Table& table, Dialect dialect);
std::string spell_call(const Table& table, const Call& call, Dialect dialect);

}  // namespace strain::fuzz
