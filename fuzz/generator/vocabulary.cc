#include "fuzz/generator/vocabulary.h"

#include <algorithm>

#include "fuzz/ops/table.h"

namespace strain::fuzz {

Vocabulary::Vocabulary(const Adapter& adapter, const std::vector<std::string>& only)
    : engine_(adapter.info()), offers_(op_table().size()) {
  for (const DType dtype : kDTypes) {
    if (std::ranges::count(engine_.dtypes, name_of(dtype)) > 0 &&
        adapter.computes_in("tensor", dtype))
      dtypes_.push_back(dtype);
  }
  for (const Op& op : op_table()) {
    Offer& offer = offers_[op.index];
    for (const DType dtype : dtypes_) {
      if (computes_in(adapter, op, dtype)) offer.dtypes.add(dtype);
    }
    if (op.role != Role::compute) {
      if (engine_.gradients || !is_of_gradients(op.role)) offer.forms = kPlain;
      continue;
    }
    const auto names_op = [&](const std::string& name) { return find_op(name) == &op; };
    if (!only.empty() && std::none_of(only.begin(), only.end(), names_op)) continue;
    const auto fits = [&](DType dtype) { return op.dtypes.has(dtype) && has(op, dtype); };
    if (std::ranges::none_of(kDTypes, fits)) continue;
    for (const Form form : {Form::plain, Form::in_place, Form::out}) {
      if (op.forms.has(form) && adapter.supports(op.name, form)) offer.forms.add(form);
    }
    if (offer.forms.empty()) continue;
    (op.family == Family::derivatives && only.empty() ? derivatives_ : ops_).push_back(&op);
  }
}

const Op* Vocabulary::draw(Random& random, bool (*fits)(const Op&)) const {
  const Op* drawn = nullptr;
  std::int64_t seen = 0;
  for (const Op* op : ops_) {
    if (fits(*op) && random.below(++seen) == 0) drawn = op;
  }
  return drawn;
}

bool Vocabulary::has(DType dtype) const {
  return std::ranges::any_of(
      ops_, [&](const Op* op) { return op->dtypes.has(dtype) && has(*op, dtype); });
}

}  // namespace strain::fuzz
