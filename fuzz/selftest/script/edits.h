#pragma once

// New scripts from old. Each argument must fit the grammar, and so does each result.

#include <functional>

#include "fuzz/model/random.h"
#include "fuzz/selftest/script/grammar.h"

namespace strain::fuzz {

Program mutate_script(Program parent, const Grammar& grammar, Random& random);

/// The start of `first`, and then the end of `second`.
Program cross_scripts(Program first, const Program& second, const Grammar& grammar, Random& random);

/// Takes away lines and fields for as long as `still_fails`.
void shrink_script(Program script, const Grammar& grammar,
                   const std::function<bool(const Program&)>& still_fails);

}  // namespace strain::fuzz
