#pragma once

#include "fuzz/generator/builder.h"

namespace strain::fuzz {

/// Adds lines on two or three threads.
void add_section(Builder& builder);

}  // namespace strain::fuzz
