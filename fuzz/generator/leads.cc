#include "fuzz/generator/leads.h"

#include <algorithm>

namespace strain::fuzz {
namespace {

/// Smaller sizes are common in any program, and larger ones are over its budget.
constexpr std::uint32_t kLeastConstant = 128;
constexpr std::uint32_t kGreatestConstant = 1 << 17;

/// Zero if all are empty.
std::uint32_t draw_filled(std::span<const std::atomic<std::uint32_t>> places, Random& random) {
  const auto filled = std::ranges::count_if(places, [](std::uint32_t each) { return each != 0; });
  if (filled == 0) return 0;
  std::int64_t before = random.below(filled);
  for (const std::uint32_t each : places) {
    if (each != 0 && before-- == 0) return each;
  }
  return 0;
}

}  // namespace

void Leads::add_code(int op, std::span<const std::uint32_t> constants) {
  latest_[next_latest_++ % latest_.size()] = op + 1;
  auto& places = constants_.at(op);
  for (const std::uint32_t constant : constants) {
    if (constant >= kLeastConstant && constant <= kGreatestConstant)
      places[Random::mix(constant) % places.size()] = constant;
  }
}

void Leads::add_failure(int op) { failed_.at(op) = op + 1; }

std::optional<int> Leads::draw_op(Random& random) const {
  std::uint32_t drawn = random.percent(50) ? draw_filled(failed_, random) : 0;
  if (drawn == 0) drawn = draw_filled(latest_, random);
  return drawn != 0 ? std::optional(static_cast<int>(drawn - 1)) : std::nullopt;
}

std::int64_t Leads::draw_size(int op, Random& random) const {
  const std::int64_t constant = draw_filled(constants_.at(op), random);
  if (constant == 0 || random.below(constant) >= 1024) return 0;
  return constant +
         random.pick<std::int64_t>({-1, 0, 1, 1, random.between(2, constant / 4), constant + 1});
}

}  // namespace strain::fuzz
