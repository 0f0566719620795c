#include "fuzz/worker/programs/features.h"

#include <algorithm>
#include <array>
#include <bit>

#include "fuzz/ops/scope.h"
#include "fuzz/oracle/evidence.h"

namespace strain::fuzz {
namespace {

[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, 1 << 15> counters;

std::uint64_t hash(std::initializer_list<std::uint64_t> parts) {
  std::uint64_t state = 1;
  for (const std::uint64_t part : parts) state = Random::mix(state + part);
  return state;
}

/// In the order of kLayoutNames. Zero is for no tensor.
enum LayoutKind : std::uint8_t {
  kEmpty = 1,
  kNoDims,
  kContiguous,
  kGapped,
  kPermuted,
  kOverlapping,
  kAliased
};

LayoutKind layout_kind(const Tensor& tensor) {
  const Positions& positions = tensor.positions;
  if (positions.empty()) return kEmpty;
  if (tensor.rank() == 0) return kNoDims;
  if (is_contiguous(positions)) return kContiguous;
  if (repeats(positions)) return kOverlapping;
  return std::is_sorted(positions.begin(), positions.end()) ? kGapped : kPermuted;
}

std::uint64_t size_class(std::int64_t elements) {
  constexpr std::array<std::int64_t, 5> kLimits = {1, 15, 64, 2048, 32768};
  return std::lower_bound(kLimits.begin(), kLimits.end(), elements) - kLimits.begin();
}

std::uint64_t awkwardness(Real value) {
  if (!std::isfinite(value)) return 1;
  if (value == 0) return 2;
  return std::fabs(value) >= 0x1p31L - 1 ? 4 : 0;
}

}  // namespace

Features::Features(const Step& step)
    : op(step.line.op.index),
      form(static_cast<std::uint64_t>(step.line.form)),
      dtype(static_cast<std::uint64_t>(filed_dtype(step.line, step.plan))),
      values(step.value_classes & ~(kHasRemote | kHasNegativeZero)),
      reason(std::hash<std::string_view>()(step.plan.reason)),
      recorded(step.line.any_requires_grad() ? 1 : 0) {
  const Line& line = step.line;
  for (const Tensor* operand : line.operands) {
    layouts |= 1U << layout_kind(*operand);
    size = std::max(size, size_class(operand->count()));
  }
  if (line.destination != nullptr) {
    destination = destination_overlaps_operand(line) ? kAliased : layout_kind(*line.destination);
  }
  for (const Attribute& attribute : line.instruction.attributes) {
    if (const auto* integer = std::get_if<std::int64_t>(&attribute.value))
      attributes |= awkwardness(static_cast<Real>(*integer));
    if (const auto* real = std::get_if<double>(&attribute.value)) attributes |= awkwardness(*real);
  }
}

void Features::count() const {
  const auto set = [](std::initializer_list<std::uint64_t> parts) {
    counters[hash(parts) % counters.size()] = 1;
  };
  const auto set_each_bit = [&](std::uint64_t which, std::uint64_t with, std::uint64_t bits) {
    for (; bits != 0; bits &= bits - 1)
      set({which, op, with, static_cast<std::uint64_t>(std::countr_zero(bits))});
  };
  set_each_bit(0, dtype, layouts);
  set_each_bit(1, dtype, values);
  set_each_bit(2, form, attributes);
  set_each_bit(3, size, layouts);
  set({4, op, dtype, size});
  set({5, op, form, destination});
  set({6, op, reason});
  set({7, op, dtype, form, recorded});
}

std::uint64_t Features::finest() const {
  return hash({op, dtype, reason, attributes, values & kHasExtreme,
               layouts & (1U << kEmpty | 1U << kNoDims), destination > kContiguous ? 1U : 0U});
}

std::uint64_t Features::of_op_and_dtype() const { return hash({op, dtype}); }
std::uint64_t Features::of_op() const { return hash({op}); }

}  // namespace strain::fuzz
