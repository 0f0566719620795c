#include "fuzz/generator/vocabulary.h"

#include <algorithm>

#include "fuzz/ops/table.h"

namespace strain::fuzz {

Vocabulary::Vocabulary(const Adapter& adapter, const std::vector<std::string>& only)
    : engine_(adapter.info()), forms_(op_table().size()), dtypes_(op_table().size()) {
  for (const Op& op : op_table()) {
    for (const DType dtype : kDTypes) {
      if (computes_in(adapter, op, dtype)) dtypes_[op.index] |= 1U << static_cast<unsigned>(dtype);
    }
    if (op.role != Role::compute) {
      forms_[op.index] = engine_.gradients || !is_of_gradients(op.role) ? 1 : 0;
      continue;
    }
    const auto names_op = [&](const std::string& name) { return find_op(name) == &op; };
    if (!only.empty() && std::none_of(only.begin(), only.end(), names_op)) continue;
    const auto fits = [&](DType dtype) { return op.dtypes.has(dtype) && has(op, dtype); };
    if (std::ranges::none_of(kDTypes, fits)) continue;
    for (const Form form : {Form::plain, Form::in_place, Form::out}) {
      if (op.forms.has(form) && adapter.supports(op.name, form)) {
        forms_[op.index] |= 1U << static_cast<unsigned>(form);
      }
    }
    if (forms_[op.index] != 0) ops_.push_back(&op);
  }
}

bool Vocabulary::has(const Op& op, Form form) const {
  return (forms_[op.index] >> static_cast<unsigned>(form) & 1U) != 0;
}

bool Vocabulary::has(const Op& op, DType dtype) const {
  return (dtypes_[op.index] >> static_cast<unsigned>(dtype) & 1U) != 0;
}

bool Vocabulary::has(DType dtype) const {
  return std::ranges::any_of(
      ops_, [&](const Op* op) { return op->dtypes.has(dtype) && has(*op, dtype); });
}

}  // namespace strain::fuzz
