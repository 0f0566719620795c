#pragma once

#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// Moves `info.promises` into its contracts. Throws std::runtime_error for an unknown promise, op
/// or dtype, and for a value or a key that the promise cannot have.
void apply_promises(EngineInfo& info);

/// The dtype of that name. Throws std::runtime_error, starting with `context`, if there is none.
DType dtype_or_error(std::string_view name, std::string_view context);

}  // namespace strain::fuzz
