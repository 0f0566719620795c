#pragma once

// The pieces of legality that many ops share: dims, broadcasting and the mixing of dtypes.

#include <span>

#include "fuzz/ops/op.h"

namespace strain::fuzz {

using Type = Parameter::Type;

/// `dim` counted from the front. Rank 0 counts as rank 1.
std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank);
/// The attribute `dim`, as a dim of the first operand.
inline std::int64_t dim_of(const Line& line) {
  return wrap_dim(line.args.integer("dim"), line[0].rank());
}
/// A flag for each of `rank` dims: whether `dims` names it. None may be named twice.
std::vector<bool> dim_set(const Ints& dims, std::int64_t rank);

Shape broadcast(const Shape& a, const Shape& b);
/// For each element of `to`, the row-major number of the element of `from` that broadcasts to it.
Positions broadcast_sources(const Shape& from, const Shape& to);

/// PyTorch's rule: a 0-dim tensor counts only if it is of a higher category than those with dims,
/// and a scalar only if it is of a higher category than both.
DType common_dtype(std::span<const Tensor* const> tensors, std::span<const Scalar> scalars = {});
/// What a function such as exp gives for `dtype`.
inline DType floating_dtype(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }

/// Engines differ on a scalar that `dtype` cannot hold.
void leave_open_unless_fits(const Scalar& scalar, DType dtype, Plan& plan);
/// And on a factor such as `alpha` that is not of the dtype's own kind.
void leave_open_unless_factor_fits(const Scalar& scalar, DType dtype, Plan& plan);
void leave_open_unless_one_dtype(const Line& line, Plan& plan);
/// Operand `k` is an index or a mask, and should be of the dtype `usual`. An engine that takes an
/// i32 index or a u8 mask must give what it means.
void take_unconverted(const Line& line, std::size_t k, DType usual, Plan& plan);
/// For one value of an index tensor. Engines differ on one that no element of the result uses.
inline void refuse_unless_index_in_range(bool in_range, bool is_used) {
  undecided_unless(in_range || is_used, "an index that is never used is out of range");
  always_refuse_unless(in_range, "an index is out of range");
}
/// For a step, a count or a shift, which an engine multiplies or negates. PyTorch's symbolic
/// integers end at 2^62 (c10/core/SymInt.h), so it may refuse one of that size. It may not get it
/// wrong.
void allow_refusal_if_huge(std::int64_t attribute, Plan& plan);

/// The attribute `key` as an operand of the formula.
inline Number constant(const Evaluation& e, std::string_view key) {
  return e.math.constant(real_of(e.line.args.scalar(key)));
}

/// Whether `x` is not zero, as a bool.
inline Number truth_of(const Math& m, const Number& x) {
  return m.in(DType::boolean).convert(x.untracked(), m.dtype());
}

/// What an element holds after all of `sent`, which is at least one, were written to it.
Number overwrite(const Math& m, const Numbers& sent);

/// The rule of an op whose result is like its first operand.
inline void like_input(const Line& line, Plan& plan) { plan.add(line[0].dtype, line[0].shape); }

/// The elements of a shape, grouped into lanes that run along some of its dims.
class Lanes {
 public:
  Lanes(const Shape& shape, const std::vector<bool>& along);
  Lanes(const Shape& shape, std::int64_t dim) : Lanes(shape, dim_set({dim}, std::ssize(shape))) {}

  std::int64_t count() const { return std::ssize(starts_); }
  std::int64_t length() const { return std::ssize(steps_); }
  /// The row-major number of a lane's element.
  std::int64_t at(std::int64_t lane, std::int64_t step) const {
    return starts_[lane] + steps_[step];
  }

  void read(std::int64_t lane, const Numbers& from, Numbers& items) const;
  void write(std::int64_t lane, const Numbers& items, Numbers& to) const;

 private:
  Positions starts_;
  Positions steps_;
};

/// The dims that `dim=` names, or all of them if it names none.
std::vector<bool> reduced_dims(const Line& line);
/// The first operand's shape without those dims, or with size 1 there under `keepdim`.
Shape reduced_shape(const Line& line);
/// For a reduction that has no value for an empty lane.
void refuse_empty_lanes(const Line& line);

}  // namespace strain::fuzz
