#include "fuzz/checking/outcome.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace strain::fuzz::checking {
namespace {

Failure form_failure(Fault fault, const std::string& name, std::string_view what,
                     std::string expected, std::string got) {
  return {.fault = fault,
          .title = fmt::format("wrong {}", what),
          .details = {{"tensor", name}, {"expected", std::move(expected)}, {"got", std::move(got)}},
          .tensor = name};
}

void check_shape(const std::string& name, const Shape& given, const Shape& right) {
  if (given == right) return;
  Failure failure = form_failure(Fault::shape, name, "shape", print_ints(right), print_ints(given));
  failure.index = right;
  throw std::move(failure);
}

Outcome held_against(const Reference& reference, const Returned& returned,
                     std::vector<Numbers> Expectation::* list, std::size_t index,
                     const Result& right) {
  static constexpr std::array<std::byte, sizeof(double)> kZero = {};
  Outcome outcome{
      returned.name, {}, list, index, right.dtype, right.shape, Positions(count(right.shape)),
      kZero.data()};
  // A missing gradient stands for zeros.
  if (returned.dtype.empty()) return outcome;
  const std::optional<DType> given = dtype_named(returned.dtype);
  if (!given || (given != right.dtype && given != reference.narrowed(right.dtype))) {
    Failure failure = form_failure(Fault::dtype, returned.name, "dtype",
                                   std::string(name_of(right.dtype)), returned.dtype);
    failure.dtype = right.dtype;
    throw std::move(failure);
  }
  check_shape(returned.name, returned.shape, right.shape);
  outcome.dtype = *given;
  std::iota(outcome.positions.begin(), outcome.positions.end(), 0);
  outcome.storage = returned.elements.data();
  return outcome;
}

}  // namespace

bool Outcome::is_full_of(std::byte filler, std::int64_t element) const {
  const std::size_t size = format_of(dtype).bytes;
  const std::span bytes(storage + positions[element] * size, size);
  return std::ranges::count(bytes, filler) == std::ssize(bytes);
}

Outcome outcome_of(const Reference& reference, const Returned& returned, std::size_t result) {
  return held_against(reference, returned, &Expectation::results, result,
                      reference.results().at(result));
}

std::vector<Outcome> outcomes_of(const Reference& reference, const Reply& reply,
                                 const Filled& filled) {
  const std::vector<Slot>& slots = reference.slots();
  const std::vector<Result>& results = reference.results();
  const std::size_t returned_results =
      std::ranges::count(reply.returned, false, &Returned::is_gradient);
  std::vector<Outcome> outcomes;
  std::size_t next = std::ranges::count(slots, Use::output, &Slot::use);
  for (std::size_t k = 0; k < slots.size(); ++k) {
    const Slot& slot = slots[k];
    const auto add = [&](std::vector<Numbers> Expectation::* list, std::size_t index) {
      const Bytes& storage =
          reply.storages[k].empty() ? filled.tensors[k].storage : reply.storages[k];
      outcomes.push_back(
          {slot.name, k, list, index, slot.dtype, slot.shape, filled.positions[k], storage.data()});
    };
    if (slot.use == Use::output) add(&Expectation::results, slot.index);
    if (slot.use == Use::gradient) add(&Expectation::gradients, slot.index);
    if (slot.use != Use::written) continue;
    if (reference.writes(k)) {
      add(&Expectation::written, k);
    } else if (next + returned_results < results.size()) {
      check_shape(slot.name, slot.shape, results[next].shape);
      add(&Expectation::results, next++);
    }
  }
  if (next + returned_results != results.size()) {
    throw form_failure(Fault::result_count, "result", "number of results",
                       std::to_string(results.size()), std::to_string(next + returned_results));
  }
  auto leaf = slots.begin();
  for (const Returned& returned : reply.returned) {
    if (!returned.is_gradient) {
      outcomes.push_back(outcome_of(reference, returned, next++));
      continue;
    }
    leaf = std::ranges::find(leaf, slots.end(), Use::leaf, &Slot::use);
    outcomes.push_back(held_against(reference, returned, &Expectation::gradients, leaf->index,
                                    {leaf->dtype, leaf->shape}));
    ++leaf;
  }
  return outcomes;
}

}  // namespace strain::fuzz::checking
