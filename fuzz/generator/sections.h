#pragma once

#include <functional>

#include "fuzz/generator/builder.h"

namespace strain::fuzz {

/// Adds lines on two or three threads. `add_lines` adds that many of any ops to `builder`.
void add_section(Builder& builder, const std::function<void(std::int64_t)>& add_lines);

}  // namespace strain::fuzz
