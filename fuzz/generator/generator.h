#pragma once

// New programs. Each is valid but for one marked line at most.

#include "fuzz/generator/theme.h"
#include "fuzz/generator/vocabulary.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

/// The vocabulary must have an op.
Program generate(const Vocabulary& vocabulary, Random& random);
/// The same in two steps. The program may then have no op.
Theme draw_theme(const Vocabulary& vocabulary, Random& random);
Program generate(const Vocabulary& vocabulary, const Theme& theme, Random& random);

}  // namespace strain::fuzz
