#pragma once

// The single lines that motifs are made of. Each function that gives a name gives an empty one if
// it has added no line.

#include "fuzz/generator/proposal.h"

namespace strain::fuzz {

/// Null if the engine has none. An op that sums or picks is the likelier, as most fusions have one.
const Op* draw_of(Builder& builder, Family family, Form form);
/// Gives the name of what the new line makes or writes, or nothing if none was added.
std::string add_line(Builder& builder, Family family, const Wish& wish);
std::string add_reader(Builder& builder, Family family, const std::string& source);
/// Gives the name of a new tensor, or nothing. One element is often a number that folds.
std::string add_tensor(Builder& builder, DType dtype, const Shape& shape);
/// Gives the name of the line's first result, or nothing unless every engine must run it.
std::string add_if_valid(Builder& builder, Instruction line);
/// A line that a simplifier may replace by its operand, and so make two tensors one.
std::string add_no_op(Builder& builder, Family family, const std::string& source);
std::string add_themed_tensor(Builder& builder, int min_rank);
/// Elementwise arithmetic of the two. It mostly adds or scales, as that is what merges with others.
std::string add_joint(Builder& builder, const std::string& first, const std::string& second);
/// A scale, a bias or a residual: `source` meets one number, one for each index of a dim, or a
/// tensor like itself. Any of those may broadcast `source`, which a fuser may overlook.
std::string add_affine(Builder& builder, const std::string& source);
/// A line whose result can stand for the tensor `name`. It may do nothing, permute, scale, convert
/// or compare. Gives `name` itself if no such line was found.
std::string add_stand_in(Builder& builder, const std::string& name);

}  // namespace strain::fuzz
