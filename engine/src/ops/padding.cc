#include <algorithm>
#include <vector>

#include "autograd/call.h"
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/indexing.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

/// What is added to one dim of the input.
struct Margin {
  std::size_t dim;
  std::int64_t size;
  std::int64_t before;
  std::int64_t after;

  std::int64_t kept() const {
    return size + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
  }
  std::int64_t padded() const {
    return saturating_add(kept(), saturating_add(std::max<std::int64_t>(before, 0),
                                                 std::max<std::int64_t>(after, 0)));
  }
};
using Margins = std::vector<Margin>;

bool fits(const Margin& m, PadMode mode) {
  const auto [least, most] = std::minmax(m.before, m.after);
  if (mode == PadMode::kConstant)
    return least >= -m.size && m.size + std::min<std::int64_t>(least, 0) >= -most;
  if (least < 0 || (m.size == 0 && most > 0)) return false;
  return mode == PadMode::kReplicate || most < m.size ||
         (mode == PadMode::kCircular && most == m.size);
}

Margins margins_of(const Tensor& input, const Dims& widths, PadMode mode) {
  const auto refuse_widths = [&](std::string_view reason) {
    refuse<ShapeError>(reason, {about("input", input), {"widths", to_string(widths)}});
  };
  if (widths.size() % 2 != 0 || widths.size() / 2 > input.shape().size())
    refuse_widths("there must be two widths for each of the last dims");
  Margins margins;
  for (std::size_t i = 0; i < widths.size(); i += 2) {
    const std::size_t dim = input.shape().size() - 1 - i / 2;
    margins.push_back({dim, input.shape()[dim], widths[i], widths[i + 1]});
    if (!fits(margins.back(), mode)) refuse_widths("a width does not fit its dim in this mode");
    if (margins.back().padded() == kSaturated) refuse_widths("the padded size overflows");
  }
  return margins;
}

Tensor framed(const Tensor& input, const Margins& margins, Scalar value) {
  Dims shape = input.shape();
  for (const Margin& m : margins) shape[m.dim] = m.padded();
  Tensor result = filled(shape, value, input.dtype(), input.device());
  Layout from = input.impl().layout;
  Layout to = result.impl().layout;
  for (const Margin& m : margins) {
    from = narrowed(from, m.dim, std::max<std::int64_t>(-m.before, 0), m.kept());
    to = narrowed(to, m.dim, std::max<std::int64_t>(m.before, 0), m.kept());
  }
  copy_into(alias(result, to), alias(input, from));
  return result;
}

/// Where in the input each position of the padded dim comes from.
Tensor sources_of(const Margin& m, PadMode mode, Device device) {
  const Tensor sources = allocate(m.padded(), DType::kI64, Device());
  const std::int64_t last = m.size - 1;
  std::generate_n(elements<std::int64_t>(sources), m.padded(), [&, next = -m.before]() mutable {
    const std::int64_t at = next++;
    if (mode == PadMode::kReplicate) return std::clamp<std::int64_t>(at, 0, last);
    return mode == PadMode::kCircular ? (at + m.size) % m.size
                                      : last - std::abs(last - std::abs(at));
  });
  return moved(sources, device);
}

Tensor padded_gradient(Tensor grad, Margins margins, PadMode mode) {
  if (mode == PadMode::kConstant) {
    for (Margin& m : margins) m = {m.dim, m.padded(), -m.before, -m.after};
    return framed(grad, margins, 0);
  }
  for (const Margin& m : margins) {
    grad = index_add(zeros(grad.shape().replaced(m.dim, m.size), grad.dtype(), grad.device()),
                     static_cast<std::int64_t>(m.dim), sources_of(m, mode, grad.device()), grad);
  }
  return grad;
}

}  // namespace

Tensor pad(const Tensor& input, const Dims& widths, PadMode mode, std::optional<Scalar> value,
           Site site) {
  Call call("pad", site, {&input});
  if (value && mode != PadMode::kConstant) refuse<ValueError>("only constant mode takes a value");
  const Margins margins = margins_of(input, widths, mode);
  if (call.records())
    call.record([=](const Tensor& g, std::size_t) { return padded_gradient(g, margins, mode); });
  if (mode == PadMode::kConstant) return call.finish(framed(input, margins, value.value_or(0)));
  Tensor result = input;
  for (const Margin& m : margins)
    result =
        index_select(result, static_cast<std::int64_t>(m.dim), sources_of(m, mode, input.device()));
  return call.finish(result);
}

}  // namespace strain
