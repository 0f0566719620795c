#pragma once

#include "fuzz/foreign/table.h"

namespace strain::fuzz {

/// The adapter of an engine that has the C interface, and has been loaded.
std::unique_ptr<Adapter> make_foreign_adapter(const Table& table);

}  // namespace strain::fuzz
