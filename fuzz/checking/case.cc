#include "fuzz/checking/case.h"

#include <cstring>

namespace strain::fuzz::checking {
namespace {

Placement placement_of(const Operand& operand, const check::Argument& argument, const Slot& slot) {
  if (operand.placement) return *operand.placement;
  Random random(operand.layout);
  const bool is_plain = operand.layout == 0 || argument.layouts == check::Layouts::contiguous;
  for (int attempt = 0; attempt < 16 && !is_plain; ++attempt) {
    Placement drawn = draw_placement(random, slot.shape, true);
    if (argument.alignment > format_of(slot.dtype).bytes) drawn.offset = 0;
    // What `sum().backward()` sends.
    if (slot.use == Use::cotangent && random.percent(15))
      drawn.strides.assign(slot.shape.size(), 0);
    const bool is_odd = drawn.offset != 0 || drawn.strides != contiguous_strides(slot.shape);
    if (is_odd && allows(argument, slot, drawn)) return drawn;
  }
  return {contiguous_strides(slot.shape)};
}

/// NaN, or a number that is a poor index, so that a stray read shows in the result.
Bytes sentinel_of(DType dtype) {
  Bytes bytes(format_of(dtype).bytes);
  store(is_floating(dtype) ? std::nan("") : std::min(123.0, format_of<double>(dtype).max),
        bytes.data(), 0, dtype);
  return bytes;
}

}  // namespace

Case Case::with(Signature other) const {
  Case changed{std::move(other), {}, guards_start};
  for (const Operand& operand : operands)
    changed.operands.push_back({operand.layout, operand.recipe});
  return changed;
}

check::Argument argument_of(const Problem& problem, const Slot& slot) {
  check::Argument argument = problem.argument(slot.name);
  if (slot.use != Use::cotangent) return argument;
  argument.finite = true;
  // The kernel's own callers choose its inputs' layouts, but autograd chooses this one.
  if (problem.language != Language::cpp) argument.layouts = check::Layouts::any;
  return argument;
}

bool allows(const check::Argument& argument, const Slot& slot, const Placement& placement) {
  const Ints plain = contiguous_strides(slot.shape);
  const Ints& strides = placement.strides;
  if (strides.size() != plain.size()) return false;
  if (argument.layouts == check::Layouts::contiguous)
    return strides == plain && placement.offset == 0;
  if (argument.layouts == check::Layouts::rows && !strides.empty() && strides.back() != 1)
    return false;
  const auto is_aligned = [&](std::int64_t elements) {
    return elements * format_of(slot.dtype).bytes % argument.alignment.value_or(1) == 0;
  };
  for (std::size_t dim = 0; dim < strides.size(); ++dim) {
    if (strides[dim] != plain[dim] && strides[dim] != 1 && !is_aligned(strides[dim])) return false;
  }
  const bool may_overlap =
      (slot.use == Use::input || slot.use == Use::leaf || slot.use == Use::cotangent) &&
      argument.order == check::Order::any;
  return is_aligned(placement.offset) &&
         (may_overlap || !repeats(strided_positions(slot.shape, strides, 0)));
}

Filled fill(const Problem& problem, const std::vector<Slot>& slots, const Case& call,
            std::byte filler) {
  Filled filled;
  for (std::size_t k = 0; k < slots.size(); ++k) {
    const Slot& slot = slots[k];
    const Operand plain = {.recipe = {.seed = k}};
    const Operand& operand = k < call.operands.size() ? call.operands[k] : plain;
    const check::Argument argument = argument_of(problem, slot);
    const Placement placement = placement_of(operand, argument, slot);
    const std::size_t size = format_of(slot.dtype).bytes;
    const bool is_written = !slot.has_data() || slot.use == Use::written;
    Passed& tensor = filled.tensors.emplace_back(
        Passed{slot.name,
               slot.use,
               static_cast<std::int64_t>(slot.index),
               {slot.dtype, slot.shape, placement.strides, placement.offset},
               std::max<std::int64_t>(argument.alignment.value_or(1), format_of(slot.dtype).bytes),
               is_written ? Bytes(size, filler) : sentinel_of(slot.dtype)});
    const auto length =
        static_cast<std::size_t>(extent(slot.shape, placement.strides, placement.offset));
    tensor.storage.resize(length * size);
    const Positions& positions = filled.positions.emplace_back(
        strided_positions(slot.shape, placement.strides, placement.offset));
    const bool is_dense = slot.has_data() && is_plain(tensor.layout);
    for (std::size_t at = 0; at < length && !is_dense; ++at)
      std::memcpy(&tensor.storage[at * size], tensor.sentinel.data(), size);

    Bytes& elements = filled.elements.emplace_back();
    if (!slot.has_data()) continue;
    const std::vector<double> values =
        operand.values ? *operand.values
                       : values_of(operand.recipe, slot.shape, slot.dtype, argument,
                                   problem.range_of(argument, slot.dtype, call.signature));
    for (std::size_t at = 0; at < positions.size(); ++at) {
      // The kernel's result may be narrower than the reference's, and its cotangent with it.
      const bool is_narrowed = slot.use == Use::cotangent && is_floating(call.signature.dtype);
      store(is_narrowed ? rounded(values[at], call.signature.dtype) : values[at],
            tensor.storage.data(), positions[at], slot.dtype);
    }
    // Where elements overlap, the last one stands for all.
    elements.resize(positions.size() * size);
    for (std::size_t at = 0; at < positions.size(); ++at)
      std::memcpy(&elements[at * size], &tensor.storage[positions[at] * size], size);
  }
  return filled;
}

std::vector<double> values_in(const Bytes& elements, DType dtype) {
  std::vector<double> values(elements.size() / format_of(dtype).bytes);
  for (std::int64_t at = 0; at < std::ssize(values); ++at)
    values[at] = load_packed(elements.data(), at, dtype).head();
  return values;
}

bool is_plain(const Layout& layout) {
  return layout.offset == 0 && layout.strides == contiguous_strides(layout.shape);
}

}  // namespace strain::fuzz::checking
