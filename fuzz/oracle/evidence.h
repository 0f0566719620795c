#pragma once

// How a finding about one line is worded.

#include "fuzz/finding/finding.h"
#include "fuzz/ops/op.h"
#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/stray_writes.h"

namespace strain::fuzz {

/// The dtype under which a line is filed: the one that it computes in, or else its first operand's.
DType filed_dtype(const Line& line, const Plan& plan);

/// How a title names a whole family: "reductions", "linear ops".
std::string subject_of(Family family);

/// "f32 [2,3], strides (1,2), offset 4"
std::string describe(const Tensor& tensor);

/// "[1,2], the first of 3 wrong in 6"
std::string place_of(const Mismatch& mismatch, const Tensor& tensor);

Witness witness_of(std::string_view name, const Tensor& tensor, std::int64_t wrong,
                   std::vector<Witness::Element> elements);

/// Adds the place of a stray write to `finding`, and what it changed.
void add_evidence(Finding& finding, const StrayWrite& stray);

/// Gives `finding` the kind and the message of a call that failed where it must not.
void add_evidence(Finding& finding, const Failure& failure);

/// Adds what a correct engine does with the line: "a result", "a clean refusal, as ..." and so on.
void add_expectation(Finding& finding, const Plan& plan);

/// A finding that names the line and its operands.
Finding finding_at(const Line& line, const Plan& plan, Kind kind = Kind::none,
                   std::string_view what = {});

/// The same for wrong elements in `tensor`, which is the line's result number `result`. `values`
/// are the operands' own, for a unary or binary op.
Finding wrong_elements(const Line& line, const Plan& plan, std::size_t result, const Tensor& tensor,
                       const Mismatch& mismatch, const std::vector<Numbers>& values);

}  // namespace strain::fuzz
