// The ways in which a proposal breaks one precondition. They know nothing of any one op: the model
// says afterwards whether the line has become illegal.

#include <algorithm>
#include <numeric>
#include <utility>

#include "fuzz/generator/proposal.h"

namespace strain::fuzz {

void Proposal::spoil() {
  const Plan& plan = plan_.value();
  if ((plan.index_bound || plan.needs_divisor) && percent(40)) return spoil_data(plan);
  if (line_.operands.empty()) return;
  if (!plan.results.empty() && percent(20)) return spoil_destination(plan);
  if (!op_.parameters.empty() && percent(55)) return spoil_attribute();
  spoil_operand();
}

void Proposal::spoil_attribute() {
  const Tensor& first = operand(0);
  const auto nearby = [&](std::int64_t old) {
    const std::int64_t size = first.size(random().below(std::max<std::int64_t>(first.rank(), 1)));
    const std::int64_t step = percent(50) ? 1 : -1;
    // A check that keeps 32 bits takes this for the old value.
    const std::int64_t wrapping = (old & UINT32_MAX) + (std::int64_t{1} << 32);
    if (percent(35))
      return random().pick<std::int64_t>(
          {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, wrapping, wrapping});
    return random().pick<std::int64_t>({0, -1, -2, old / 2 + step, old % 1000 + step, first.rank(),
                                        -first.rank() - 1, size, size + 1, -size - 1});
  };
  // One that was left at its default has a check too.
  for (const Attribute& fallback : op_.defaults) {
    if (!Arguments(line_.attributes, {}).has(fallback.key) && percent(50))
      line_.attributes.push_back(fallback);
  }
  if (line_.attributes.empty()) return;
  const auto spoil_integer = [&](std::int64_t& integer) {
    const std::int64_t legal = std::exchange(integer, nearby(integer));
    if (percent(50)) approach_legal(integer, legal);
  };
  Value& value = random().among(line_.attributes).value;
  if (auto* integer = std::get_if<std::int64_t>(&value)) spoil_integer(*integer);
  auto* list = std::get_if<List>(&value);
  if (list == nullptr) return;
  if (list->empty() || percent(20)) {
    // The same dim again, which may be counted from the other end.
    const std::int64_t again = list->empty() ? nearby(0) : std::get<std::int64_t>(list->front());
    const std::int64_t turn = percent(50) ? 0 : again < 0 ? first.rank() : -first.rank();
    list->emplace_back(again + turn);
  } else if (percent(15)) {
    list->pop_back();
  } else {
    spoil_integer(std::get<std::int64_t>(random().among(*list)));
  }
}

/// A check that is off by one shows only at the first value that is illegal.
void Proposal::approach_legal(std::int64_t& spoiled, std::int64_t legal) {
  constexpr std::int64_t kReach = 1 << 10;
  if (legal < -kReach || legal > kReach) return;
  std::int64_t illegal = std::clamp(spoiled, legal - kReach, legal + kReach);
  while (std::abs(illegal - legal) > 1) {
    spoiled = std::midpoint(legal, illegal);
    const std::optional<Plan> plan = builder_.judge(line_);
    (plan && plan->has_result() ? legal : illegal) = spoiled;
  }
  spoiled = illegal;
}

void Proposal::spoil_operand() {
  const std::size_t which = random().below(std::ssize(line_.operands));
  Shape shape = operand(which).shape;
  DType dtype = operand(which).dtype;
  const std::int64_t how = between(0, 9);
  if (how < 2) {
    dtype = any_dtype();
  } else if (how < 4 || shape.empty()) {
    shape.insert(shape.begin() + between(0, std::ssize(shape)), between(1, 2));
  } else if (how < 6) {
    shape.erase(shape.begin() + random().below(std::ssize(shape)));
  } else {
    std::int64_t& size = random().among(shape);
    // A size of 1 passes a check that allows broadcasting by mistake.
    size = how == 6 ? 0 : how == 7 ? 1 : size + (size > 1 && percent(40) ? -1 : 1);
  }
  // Zeros are legal as indices, so that the shape is all that is wrong with an index.
  Instruction tensor = declaration(shape, dtype, false);
  tensor.set("value", std::int64_t{which == 1 && builder_.judge(line_)->index_bound ? 0 : 1});
  line_.operands[which] = declare(std::move(tensor));
}

void Proposal::spoil_data(const Plan& plan) {
  const Tensor& old = operand(1);
  if (old.count() == 0) return;
  const std::int64_t bad =
      !plan.index_bound
          ? 0
          : random().pick<std::int64_t>({*plan.index_bound, *plan.index_bound, -1,
                                         -*plan.index_bound - 1, INT64_MAX, INT64_MIN});
  Instruction tensor = declaration(old.shape, old.dtype, false);
  if (old.count() > 32) {
    tensor.set("value", bad);
  } else {
    // One bad element among good ones, so that the engine may be half done when it meets it.
    Ints values(old.count(), plan.index_bound ? 0 : 1);
    random().among(values) = bad;
    tensor.set("values", list_of(values));
  }
  line_.operands[1] = declare(std::move(tensor));
}

void Proposal::spoil_destination(const Plan& plan) {
  const Vocabulary& vocabulary = builder_.vocabulary();
  if (line_.op.ends_with('_')) return spoil_operand();
  line_.out.clear();
  if (vocabulary.has(op_, Form::in_place) && percent(40)) {
    line_.op += '_';
    return;
  }
  Shape shape = plan.results[0].shape;
  const std::int64_t how = between(0, 5);
  if (how == 0) shape.empty() ? shape.push_back(2) : void(++random().among(shape));
  Instruction tensor = declaration(shape, how == 1 ? any_dtype() : plan.results[0].dtype, false);
  if (how > 1) {
    Ints strides = how > 3 ? contiguous_strides(shape) : Ints(shape.size(), how - 2);
    // The least overlap that there can be is of one element, between two steps of a dim.
    if (how > 3 && !strides.empty()) --*std::ranges::max_element(strides);
    set_placement({strides}, shape, tensor);
  }
  tensor.set("value", std::int64_t{1});
  line_.out = declare(std::move(tensor));
}

}  // namespace strain::fuzz
