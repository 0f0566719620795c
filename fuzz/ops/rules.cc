#include "fuzz/ops/rules.h"

#include <algorithm>

namespace strain::fuzz {
namespace {

std::optional<DType> by_category(std::optional<DType> strong, std::optional<DType> weak) {
  if (!strong || !weak) return strong ? strong : weak;
  return category_of(*weak) > category_of(*strong) ? weak : strong;
}

}  // namespace

std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank) {
  rank = std::max<std::int64_t>(rank, 1);
  refuse_unless(dim >= -rank && dim < rank, "a dim is out of range");
  return dim < 0 ? dim + rank : dim;
}

std::vector<bool> dim_set(const Ints& dims, std::int64_t rank) {
  std::vector<bool> named(std::max<std::int64_t>(rank, 1));
  for (const std::int64_t dim : dims) {
    refuse_unless(!named[wrap_dim(dim, rank)], "a dim is named twice");
    named[wrap_dim(dim, rank)] = true;
  }
  return named;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  auto size = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++size) {
    refuse_unless(*size == *other || *size == 1 || *other == 1, "the shapes do not broadcast");
    if (*size == 1) *size = *other;
  }
  return result;
}

Positions broadcast_sources(const Shape& from, const Shape& to) {
  Ints steps = contiguous_strides(from);
  for (std::size_t dim = 0; dim < from.size(); ++dim) steps[dim] *= from[dim] == 1 ? 0 : 1;
  steps.insert(steps.begin(), to.size() - from.size(), 0);
  return strided_positions(to, steps, 0);
}

DType common_dtype(std::span<const Tensor* const> tensors, std::span<const Scalar> scalars) {
  std::optional<DType> with_dims;
  std::optional<DType> without_dims;
  std::optional<DType> of_scalars;
  const auto include = [](std::optional<DType>& so_far, DType dtype) {
    so_far = promoted(so_far.value_or(dtype), dtype);
  };
  for (const Tensor* tensor : tensors) {
    include(tensor->rank() > 0 ? with_dims : without_dims, tensor->dtype);
  }
  for (const Scalar& scalar : scalars) {
    constexpr std::array kDefaults = {DType::boolean, DType::i64, DType::f32};
    include(of_scalars, kDefaults[static_cast<std::size_t>(category_of(scalar))]);
  }
  return by_category(with_dims, by_category(without_dims, of_scalars)).value();
}

void leave_open_unless_fits(const Scalar& scalar, DType dtype, Plan& plan) {
  // An engine may promote an integer tensor for the sake of a fraction.
  const Settled still = category_of(scalar) > category_of(dtype) ? Settled::shape : Settled::dtype;
  plan.leave_open_unless(fits(real_of(scalar), dtype), still, "a scalar does not fit the dtype");
}

void leave_open_unless_factor_fits(const Scalar& scalar, DType dtype, Plan& plan) {
  leave_open_unless_fits(scalar, dtype, plan);
  plan.leave_open_unless(
      category_of(scalar) == Category::integer || category_of(scalar) == category_of(dtype),
      Settled::shape, "a factor is not of the dtype's kind");
}

void leave_open_unless_one_dtype(const Line& line, Plan& plan) {
  for (const Tensor* operand : line.operands)
    plan.leave_open_unless(operand->dtype == line[0].dtype, Settled::shape, "the dtypes differ");
}

void take_unconverted(const Line& line, std::size_t k, DType usual, Plan& plan) {
  const bool is_mask = usual == DType::boolean;
  const bool is_plain = line[k].dtype == (is_mask ? DType::u8 : DType::i32);
  plan.leave_open_unless(line[k].dtype == usual, is_plain ? Settled::elements : Settled::shape,
                         is_mask ? "the mask is not bool" : "the index is not i64");
  plan.unconverted |= std::uint64_t{1} << k;
}

void allow_refusal_if_huge(std::int64_t attribute, Plan& plan) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  if (attribute > -kHuge && attribute < kHuge) return;
  plan.allow_refusal("an attribute is of size 2^62 or more");
  plan.backward_is_partial = true;
}

// PyTorch documents that any one of several values sent to an element may win.
Number overwrite(const Math& m, const Numbers& sent) {
  if (sent.size() == 1) return sent[0];
  m.mark_singular();
  const auto agrees = [&](const Number& x) {
    return is_same(x.value, sent[0].value) && x.radius == sent[0].radius;
  };
  if (std::ranges::all_of(sent, agrees)) return sent[0];
  if (!std::ranges::all_of(sent, &Number::is_finite)) return Number::unknown();
  const Real low = std::ranges::min(sent, {}, &Number::low).low();
  const Real high = std::ranges::max(sent, {}, &Number::high).high();
  // The least radius lets either zero pass.
  return low == high ? Number::around(low, 0x1p-1074) : Number::between(low, high);
}

Lanes::Lanes(const Shape& shape, const std::vector<bool>& along) {
  Shape across = shape;
  Shape within = shape;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) (along[dim] ? across : within)[dim] = 1;
  const Ints strides = contiguous_strides(shape);
  starts_ = strided_positions(across, strides, 0);
  steps_ = strided_positions(within, strides, 0);
}

void Lanes::read(std::int64_t lane, const Numbers& from, Numbers& items) const {
  items.resize(steps_.size());
  for (std::int64_t step = 0; step < length(); ++step) items[step] = from[at(lane, step)];
}

void Lanes::write(std::int64_t lane, const Numbers& items, Numbers& to) const {
  for (std::int64_t step = 0; step < length(); ++step) to[at(lane, step)] = items[step];
}

std::vector<bool> reduced_dims(const Line& line) {
  const Ints dims = line.args.ints("dim");
  std::vector<bool> reduced = dim_set(dims, line[0].rank());
  if (dims.empty()) reduced.flip();
  return reduced;
}

Shape reduced_shape(const Line& line) {
  const std::vector<bool> reduced = reduced_dims(line);
  const bool keep = line.args.has("keepdim") && line.args.flag("keepdim");
  Shape shape;
  for (std::int64_t dim = 0; dim < line[0].rank(); ++dim) {
    if (keep || !reduced[dim]) shape.push_back(reduced[dim] ? 1 : line[0].shape[dim]);
  }
  return shape;
}

void refuse_empty_lanes(const Line& line) {
  const std::vector<bool> reduced = reduced_dims(line);
  for (std::int64_t dim = 0; dim < line[0].rank(); ++dim) {
    always_refuse_unless(!reduced[dim] || line[0].shape[dim] > 0, "a reduced dim is empty");
  }
}

}  // namespace strain::fuzz
