#include "fuzz/selftest/layers/trace.h"

namespace strain::fuzz::layers {
namespace {

Tensor gradient_or_zeros(const Tensor& leaf) {
  const std::optional<Tensor> gradient = grad(leaf);
  return gradient ? *gradient : zeros_like(leaf);
}

/// Denies the `nth` allocation of the pass, and then later and later ones until the pass gets
/// through.
void run_starved(const Tensor& root, const Tensor& cotangent, std::int64_t nth) {
  for (;; nth += 1 + nth / 8) {
    std::int64_t count = 0;
    const AllocationGate gate(
        [&](Device /*device*/, std::size_t /*size*/) { return ++count != nth; });
    try {
      return engine::backward(root, cotangent);
    } catch (const OutOfMemory&) {
      if (count < nth) throw;
    }
  }
}

}  // namespace

Trace::Trace(Stage& stage, DType dtype) : stage_(stage), dtype_(dtype) {
  tape_.begin_line(std::array{dtype_}, {});
}

Array Trace::watch(const std::string& name, const Tensor& leaf) {
  Array array = read(leaf);
  if (!is_floating(array.dtype)) return array;
  const bool is_tracked = requires_grad(leaf) && is_grad_enabled();
  for (Number& value : array.values) {
    // Formulas that are equal on numbers differ on what a diverged optimizer leaves.
    if (!value.is_finite()) value = Number::unknown();
    if (is_tracked) value.node = tape_.new_node();
  }
  leaves_.push_back({name, leaf, array, read(gradient_or_zeros(leaf))});
  return array;
}

Math Trace::start() {
  tape_.begin_line(std::array{dtype_}, {tape_.last_line()});
  for (const Leaf& leaf : leaves_) {
    for (const Number& value : leaf.value.values) {
      if (value.is_tracked()) tape_.read(value.node);
      if (!value.is_known()) tape_.mark_singular();
    }
  }
  return {dtype_, kContract, &tape_};
}

void Trace::backward(const std::string& what, const Tensor& root, const Array& formula) {
  stage_.require(is_grad_enabled() || !requires_grad(root), what + " is recorded inside NoGrad");
  Array cotangent = stage_.draw(formula.dtype, formula.shape);
  if (requires_grad(root)) {
    const Tensor placed = stage_.place(cotangent);
    const std::int64_t nth = stage_.fields().maybe_integer("starve").value_or(0);
    nth > 0 ? run_starved(root, placed, nth) : engine::backward(root, placed);
  }
  for (std::size_t at = 0; at < formula.values.size(); ++at) {
    cotangent.values[at].node = formula.values[at].node;
  }
  // The first line has every leaf's nodes.
  Numbers gradients;
  tape_.sweep(cotangent.values, tape_.last_line(),
              [&](std::int32_t /*line*/, const Numbers& of_leaves) { gradients = of_leaves; });
  for (const Leaf& leaf : leaves_) {
    const Math math(leaf.value.dtype, kContract, nullptr);
    Array expected = leaf.earlier_gradient;
    for (std::size_t at = 0; at < expected.values.size(); ++at) {
      const Number& value = leaf.value.values[at];
      if (!value.is_tracked()) continue;
      expected.values[at] = math.add(expected.values[at], math.round(gradients[value.node]));
    }
    stage_.expect("a gradient of " + what, gradient_or_zeros(leaf.tensor), expected, leaf.name,
                  Kind::wrong_gradient);
  }
}

}  // namespace strain::fuzz::layers
