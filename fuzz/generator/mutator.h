#pragma once

// New programs from old. Each is rebuilt line by line through a Builder, which leaves out whatever
// a change has made illegal, so every result is valid but for one marked line at most.

#include "fuzz/generator/vocabulary.h"
#include "fuzz/model/random.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

/// The same lines on other data, which may make some of them illegal.
Program redraw_all_data(Program program, const Vocabulary& vocabulary, Random& random);

/// The parents' instructions must fit their signatures. They need not be valid.
Program mutate(Program parent, const Vocabulary& vocabulary, Random& random);
/// The start of `first`, then lines of `second` that work on its tensors where they fit.
Program cross(const Program& first, const Program& second, const Vocabulary& vocabulary,
              Random& random);

}  // namespace strain::fuzz
