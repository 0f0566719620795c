#pragma once

#include <memory>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The adapter for strain::engine. Each program starts with a pool of `threads`.
std::unique_ptr<Adapter> make_native_adapter(int threads);

}  // namespace strain::fuzz
