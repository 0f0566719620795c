#include "fuzz/ops/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/limits.h"

namespace strain::fuzz {

bool Line::any_requires_grad() const {
  return (destination != nullptr && destination->requires_grad()) ||
         std::any_of(operands.begin(), operands.end(),
                     [](const Tensor* operand) { return operand->requires_grad(); });
}

void limit_elements(Wide elements) {
  if (elements > kMaxElements) {
    throw OverLimit{fmt::format("the tensor is over the limit of {} elements", kMaxElements)};
  }
}

void Plan::allow_refusal(std::string_view why) {
  if (legality != Legality::valid) return;
  legality = Legality::may_refuse;
  reason = why;
}

void Plan::leave_open_unless(bool holds, Settled still, std::string_view why) {
  if (holds) return;
  settled = settled == Settled::nothing ? still : std::min(settled, still);
  if (legality == Legality::unspecified) return;
  legality = Legality::unspecified;
  reason = why;
}

void Plan::add(DType dtype, Shape shape) {
  if (std::ssize(shape) > kMaxRank) {
    throw OverLimit{fmt::format("rank {} is over the limit of {}", shape.size(), kMaxRank)};
  }
  Wide filled = 1;
  for (const std::int64_t size : shape) {
    always_refuse_unless(size >= 0, "a size is negative");
    filled = std::min(filled * std::max<std::int64_t>(size, 1), Wide{INT64_MAX});
  }
  always_refuse_unless(wide_count(shape) <= INT64_MAX,
                       "the number of elements does not fit in 64 bits");
  limit_elements(filled);
  if (results.empty()) compute = dtype;
  results.push_back({dtype, std::move(shape)});
}

}  // namespace strain::fuzz
