#pragma once

#include "fuzz/oracle/gradients.h"

namespace strain::fuzz {

/// The results that the line's formula allows for `inputs`, which may be inexact, under the
/// engine's contract. `picked` is as in Evaluation. A differentiable line goes on the tape of
/// `gradients`. If the data is illegal, the plan says so afterwards. `inputs` come back converted
/// to the plan's dtype.
std::vector<Numbers> evaluate(const Line& line, Plan& plan, const Contract& promised,
                              Gradients& gradients, std::vector<Numbers>& inputs,
                              Numbers picked = {});

/// The same with no tape, and in any precision. Empty if the data is illegal.
std::vector<Numbers> evaluate_apart(const Line& line, Plan plan, const Contract& promised,
                                    std::vector<Numbers> inputs, Precision precision,
                                    std::vector<Numbers> given = {});

}  // namespace strain::fuzz
