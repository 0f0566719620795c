#include "fuzz/ops/huge.h"

#include <algorithm>

#include "fuzz/ops/op.h"

namespace strain::fuzz {
namespace {

/// Whether each row of the result comes from the same row of the first operand, and from no other.
bool keeps_rows_apart(const Line& line, const Plan& plan) {
  const Tensor& x = line[0];
  const Shape& shape = plan.results[0].shape;
  if (shape.empty() || shape[0] != x.shape[0]) return false;
  const auto others = std::span(line.operands).subspan(1);
  if (line.op.elementwise) {
    return std::ssize(shape) == x.rank() && std::ranges::all_of(others, [&](const Tensor* other) {
             return other->rank() < x.rank() || other->shape[0] == 1;
           });
  }
  if (line.op.family == Family::linear)
    return others.size() == 1 && x.rank() == 2 && others[0]->rank() == 2;
  const Ints dims = line.op.family == Family::reductions ? line.args.ints("dim") : Ints();
  return !dims.empty() && std::ranges::count(dims, 0) + std::ranges::count(dims, -x.rank()) == 0;
}

}  // namespace

std::optional<std::size_t> outermost_dim(const Layout& layout) {
  std::optional<std::size_t> found;
  for (std::size_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim] > 1 && (!found || layout.strides[dim] > layout.strides[*found]))
      found = dim;
  }
  return found;
}

Layout huge_layout(const Layout& declared, std::int64_t gap, std::int64_t lead) {
  Layout layout = declared;
  if (const auto dim = outermost_dim(declared)) layout.strides[*dim] += gap;
  if (lead > 0) layout.shape[0] += lead;
  return layout;
}

Layout without_lead(Layout layout, std::int64_t lead) {
  if (lead == 0) return layout;
  layout.shape[0] -= lead;
  layout.offset += lead * layout.strides[0];
  return layout;
}

void judge_huge_declaration(const Arguments& args, const Layout& declared) {
  const std::int64_t gap = args.integer("gap");
  const std::int64_t lead = args.integer("lead");
  if (gap == 0 && lead == 0) return;
  always_refuse_unless(gap >= 0 && lead >= 0, "gap= and lead= must not be negative");
  always_refuse_unless(gap == 0 || lead == 0, "a tensor takes gap= or lead=, and not both");
  always_refuse_unless(!args.flag("requires_grad"), "a huge tensor cannot require grad");
  always_refuse_unless(count(declared.shape) > 0 && !declared.shape.empty(),
                       "gap= and lead= need a tensor with a dim and an element");
  always_refuse_unless(gap == 0 || outermost_dim(declared), "gap= needs two elements");
  always_refuse_unless(lead == 0 || declared.strides == contiguous_strides(declared.shape),
                       "lead= needs a contiguous tensor");
  const auto reach = [&] {
    const Layout layout = huge_layout(declared, gap, lead);
    return extent(layout.shape, layout.strides, layout.offset);
  };
  if (std::max(gap, lead) > kMaxHugeElements || reach() > kMaxHugeElements)
    throw OverLimit{"a tensor with gap= or lead= may reach over at most 2^33 elements"};
}

std::int64_t unseen_elements(const Line& line) {
  if (line.op.role != Role::compute || line.operands.empty() || line[0].storage->lead == 0)
    return 0;
  return line[0].storage->lead * (line[0].count() / line[0].shape[0]);
}

void judge_huge_operands(const Line& line, Plan& plan) {
  const auto is_huge = [](const Tensor* tensor) {
    return tensor != nullptr && tensor->storage->is_huge();
  };
  if (!is_huge(line.destination) && std::ranges::none_of(line.operands, is_huge)) return;
  if (line.op.role == Role::drop) return;
  try_only_if(line.contract.takes_huge_tensors, "the engine takes no huge tensors");
  try_only_if(line.op.role == Role::compute && plan.legality == Legality::valid &&
                  line.form == Form::plain && plan.aliasing == Aliasing::fresh &&
                  line.op.family != Family::views && line.op.family != Family::derivatives &&
                  !plan.needs_strides && !plan.result_is_contiguous && !line.any_requires_grad(),
              "a huge tensor is only read, by a valid line that makes a new tensor");
  for (const Tensor* other : std::span(line.operands).subspan(1))
    try_only_if(other->storage->lead == 0, "only the first operand may have lead=");
  if (line[0].storage->lead == 0) return;
  // An engine that converts its operand first would need up to eight times the memory.
  try_only_if(plan.results.size() == 1 && !line.op.picks && plan.compute == line[0].dtype,
              "an operand with lead= takes an op with one result, in its own dtype");
  if (keeps_rows_apart(line, plan)) plan.lead = line[0].storage->lead;
  try_only_if(plan.lead > 0 || line.op.ignores_zeros, "the rows of zeros would change the result");
}

}  // namespace strain::fuzz
