#pragma once

// Tensors that reach past 2^31 elements. The model holds the declared elements, and the engine gets
// them spread over a sparse mapping, in which the rest is zeros that take no memory.

#include "fuzz/ops/plan.h"

namespace strain::fuzz {

/// The most elements in such a mapping.
inline constexpr std::int64_t kMaxHugeElements = std::int64_t{1} << 33;

/// Applies the rules for `gap=` and `lead=` to a `tensor` line whose layout has been checked.
void judge_huge_declaration(const Arguments& args, const Layout& declared);

/// The dim whose stride `gap=` widens: of those with several elements, the one with the longest.
std::optional<std::size_t> outermost_dim(const Layout& layout);
/// The layout that the engine gets in place of `declared`.
Layout huge_layout(const Layout& declared, std::int64_t gap, std::int64_t lead);
/// The part of that which holds the declared elements.
Layout without_lead(Layout layout, std::int64_t lead);

/// How many more elements the engine reads than the model does.
std::int64_t unseen_elements(const Line& line);

/// Keeps from the engine a line on a huge tensor that the model cannot follow, and sets Plan::lead.
void judge_huge_operands(const Line& line, Plan& plan);

}  // namespace strain::fuzz
