#include "fuzz/ops/table.h"

#include <algorithm>
#include <array>

#include "fuzz/program/name.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

std::vector<Op> make_table() {
  const std::initializer_list<std::pair<Family, std::vector<Op> (*)()>> families = {
      {Family::statements, statement_ops},
      {Family::views, view_ops},
      {Family::copies, copy_ops},
      {Family::copies, padding_ops},
      {Family::unary, unary_ops},
      {Family::unary, activation_ops},
      {Family::unary, unary_logic_ops},
      {Family::binary, binary_ops},
      {Family::binary, blend_ops},
      {Family::binary, binary_logic_ops},
      {Family::reductions, reduction_ops},
      {Family::reductions, ordering_ops},
      {Family::linear, linear_ops},
      {Family::indexing, indexing_ops},
      {Family::indexing, lookup_ops},
      {Family::nn, norm_ops},
      {Family::nn, loss_ops},
      {Family::nn, window_ops},
      {Family::nn, resampling_ops},
      {Family::nn, transformer_ops},
      {Family::factories, factory_ops},
      {Family::linalg, solver_ops},
      {Family::linalg, decomposition_ops},
      {Family::quantized, quantized_ops}};
  std::vector<Op> table;
  for (const auto& [family, rows] : families) {
    for (Op& op : rows()) {
      op.family = family;
      op.indexes = op.indexes || rows == indexing_ops;
      op.is_linear = op.is_linear || op.sums || family == Family::views ||
                     family == Family::copies || family == Family::linear;
      op.multiplies = op.multiplies || family == Family::linear;
      if (family == Family::views || family == Family::copies || op.picks || op.rounds)
        op.arithmetic = Arithmetic::none;
      table.push_back(std::move(op));
    }
  }
  std::ranges::move(derivative_ops(table), std::back_inserter(table));
  for (Op& op : table) {
    op.index = static_cast<int>(&op - table.data());
    for (const Parameter& parameter : op.parameters) {
      if (parameter.fallback)
        op.defaults.push_back({std::string(parameter.key), *parameter.fallback});
    }
  }
  return table;
}

}  // namespace

const std::vector<Op>& op_table() {
  static const std::vector<Op> table = make_table();
  return table;
}

const Op* find_op(std::string_view name) {
  // Few names agree in all of these, and reading them takes no loop.
  static constexpr auto kSlotOf = [](std::string_view text) {
    return static_cast<std::uint8_t>(text.front() * 101 + text[text.size() / 2] * 31 +
                                     text.back() * 7 + text.size());
  };
  static const auto slots = [] {
    std::array<std::vector<const Op*>, 256> all;
    for (const Op& op : op_table()) all[kSlotOf(op.name)].push_back(&op);
    return all;
  }();
  if (name.ends_with('_')) name.remove_suffix(1);
  if (name.empty()) return nullptr;
  for (const Op* op : slots[kSlotOf(name)]) {
    if (is_same_name(op->name, name)) return op;
  }
  return nullptr;
}

const Op& statement_for(Role role) { return *std::ranges::find(op_table(), role, &Op::role); }

std::string unknown_op(std::string_view name) {
  std::vector<std::string> spellings;
  for (const Op& op : op_table()) spellings.push_back(op.spelling());
  return "unknown op '" + std::string(name.substr(0, 40)) + "'" +
         suggestion(name, {spellings.begin(), spellings.end()});
}

Form form_of(const Instruction& instruction) {
  if (instruction.op.ends_with('_')) return Form::in_place;
  return instruction.out.empty() ? Form::plain : Form::out;
}

bool computes_in(const Adapter& adapter, const Op& op, DType dtype) {
  return adapter.computes_in("tensor", dtype) &&
         (op.role != Role::compute || adapter.computes_in(op.name, dtype));
}

std::vector<std::string_view> names_of(Set<DType> dtypes) {
  std::vector<std::string_view> names;
  for (const DType dtype : kDTypes) {
    if (dtypes.has(dtype)) names.push_back(name_of(dtype));
  }
  return names;
}

std::string_view name_of(Family family) {
  constexpr std::array<std::string_view, 13> kNames = {
      "statements", "views", "copies",    "unary",  "binary",    "reductions", "linear",
      "indexing",   "nn",    "factories", "linalg", "quantized", "derivatives"};
  return kNames[static_cast<std::size_t>(family)];
}

}  // namespace strain::fuzz
