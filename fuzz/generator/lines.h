#pragma once

// The steps that new programs and mutated ones share.

#include "fuzz/generator/builder.h"

namespace strain::fuzz {

/// Each is of an op that suits the builder's theme, and is left out if no draft of it will do.
void add_lines(Builder& builder, std::int64_t lines);
void add_broken_line(Builder& builder);
/// Ends the program with a backward and the leaves' gradients, if it has a graph.
Program finish(Builder& builder);

/// Whether some line is an op.
bool computes(const Program& program);

}  // namespace strain::fuzz
