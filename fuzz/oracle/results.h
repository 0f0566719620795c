#pragma once

// Holds what an engine says of its results against the plan: dtype, shape, layout and aliasing.
// Each function throws a Finding where they differ.

#include "fuzz/finding/finding.h"
#include "fuzz/ops/scope.h"
#include "fuzz/oracle/memory.h"

namespace strain::fuzz {

/// Makes a finding of a kind, from what is wrong.
using Wording = std::function<Finding(Kind kind, std::string_view what)>;

/// The model's tensor for the line's result `index`, with the layout that the engine chose. Where
/// the plan leaves the choice between a view and a copy, it is whichever the engine made. A
/// copy is yet to be attached to the engine's memory.
Tensor adopt_result(const Scope& scope, const StorageIndex& storages, const Line& line,
                    const Plan& plan, std::size_t index, const Description& given);

/// A contiguous copy of the engine's tensor, which may have any strides. Throws a Finding unless it
/// is of the dtype and shape that are `meant`.
Tensor copy_of(const Description& given, const Result& meant, const Wording& word);

/// The dtype and the shape alone.
void check_form(const Line& line, const Plan& plan, const Layout& given, const Result& meant);

/// The same as `adopt_result`, on an engine without views. The elements of what the plan calls a
/// view are checked here.
Tensor adopt_value(const StorageIndex& storages, const Line& line, const Plan& plan,
                   std::size_t index, const Description& given);

/// A copy of a result that the model has no plan for, with the engine's strides. Empty if it is
/// past the limits or makes no sense.
std::optional<Tensor> copy_unjudged(const Description& given);

/// Whether the engine's tensor still shows the same elements as the model's.
bool is_unmoved(const Tensor& tensor, const Description& given);

/// "f32 [2,3], strides (1,2), offset 4"
std::string describe(const Layout& layout);

/// The part of a result that follows its Plan::lead. One that is too short is left as it is.
Description last_rows(Description given, const Plan& plan);

}  // namespace strain::fuzz
