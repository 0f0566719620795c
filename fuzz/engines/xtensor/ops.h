#pragma once

// The adapter's table of ops. Each family is a file, so that an edit recompiles little.

#include <string_view>
#include <vector>

#include "fuzz/engines/xtensor/tensor.h"

namespace strain::fuzz::xtensor {

struct LineWriter;

/// Writes what an op's `run` does, with the same C++ types, since those pick xtensor's code.
struct Printer {
  void (*write)(const LineWriter&);
  /// What it needs beyond arrays, adaptors and their arithmetic.
  std::string_view header = {};
  /// For `write` to use as it likes.
  std::string_view text = {};
};

inline constexpr std::string_view kManipulation = "misc/xmanipulation.hpp";

struct Op {
  std::string_view name;
  bool (*computes_in)(DType);
  /// In a form with a destination, it gives nothing if it has written there, or else a result that
  /// is still to be assigned.
  Tensors (*run)(const Call&);
  Printer printer;
};
using Ops = std::vector<Op>;

Ops view_ops();
Ops copy_ops();
Ops assignment_ops();
Ops unary_ops();
Ops binary_ops();
Ops reduction_ops();
Ops ordering_ops();
/// Null if xtensor has no such op.
const Op* op_named(std::string_view name);

/// `destination = source`, which converts and broadcasts.
void assign(const Tensor& destination, const Tensor& source);
/// `tensor` itself if it has that dtype.
Tensor converted(const Tensor& tensor, DType dtype);

/// An operand in the dtype in which the call computes.
inline Tensor input(const Call& call, std::size_t index = 0) {
  return converted(call.operand<Tensor>(index), call.compute);
}

/// Null in the plain form.
inline const Tensor* destination_of(const Call& call) {
  if (call.form == Form::plain) return nullptr;
  return std::any_cast<Tensor>(call.form == Form::out ? call.out : call.operands[0]);
}

}  // namespace strain::fuzz::xtensor
