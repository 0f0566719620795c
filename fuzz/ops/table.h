#pragma once

#include <string_view>
#include <vector>

#include "fuzz/ops/op.h"

namespace strain::fuzz {

/// See Op::is_linear.
inline Op linear(Op op) {
  op.is_linear = true;
  return op;
}

inline Op with(Arithmetic arithmetic, Op op) {
  op.arithmetic = arithmetic;
  return op;
}

const std::vector<Op>& op_table();

/// The row for `name`, which may end in the underscore of an in-place form; or null.
const Op* find_op(std::string_view name);
/// The statement that has `role`, which is not `compute`.
const Op& statement_for(Role role);
/// "unknown op 'x'", with the nearest name that is known.
std::string unknown_op(std::string_view name);

// For an instruction whose op is known.
inline Role role_of(const Instruction& instruction) { return find_op(instruction.op)->role; }
inline Arguments arguments_of(const Instruction& instruction) {
  return {instruction.attributes, find_op(instruction.op)->defaults};
}
Form form_of(const Instruction& instruction);
std::string_view name_of(Family family);
std::vector<std::string_view> names_of(Set<DType> dtypes);

/// Whether the engine has `dtype`, and the op for it.
bool computes_in(const Adapter& adapter, const Op& op, DType dtype);

// The rows of each family.
std::vector<Op> statement_ops();
std::vector<Op> view_ops();
std::vector<Op> copy_ops();
std::vector<Op> padding_ops();
std::vector<Op> unary_ops();
std::vector<Op> activation_ops();
std::vector<Op> unary_logic_ops();
std::vector<Op> binary_ops();
std::vector<Op> blend_ops();
std::vector<Op> binary_logic_ops();
std::vector<Op> reduction_ops();
std::vector<Op> ordering_ops();
std::vector<Op> linear_ops();
std::vector<Op> indexing_ops();
std::vector<Op> lookup_ops();
std::vector<Op> norm_ops();
std::vector<Op> loss_ops();
std::vector<Op> window_ops();
std::vector<Op> resampling_ops();
std::vector<Op> transformer_ops();
std::vector<Op> factory_ops();
std::vector<Op> solver_ops();
std::vector<Op> decomposition_ops();
std::vector<Op> quantized_ops();
/// Two for each row of `table` that has slopes.
std::vector<Op> derivative_ops(const std::vector<Op>& table);

}  // namespace strain::fuzz
