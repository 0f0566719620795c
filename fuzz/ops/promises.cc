#include "fuzz/ops/promises.h"

#include <fmt/core.h>

#include <algorithm>
#include <variant>

#include "fuzz/ops/table.h"
#include "fuzz/program/dtype.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// The finest key that a promise may have. Whether a line may run is decided before its dtype is.
enum class Keys : std::uint8_t { none, op, op_and_dtype };

struct Field {
  std::string_view name;
  std::variant<bool Contract::*, double Contract::*> member;
  Keys keys;
};

#define STRAIN_FIELD(name, keys) \
  Field { #name, &Contract::name, Keys::keys }
constexpr std::array kFields = {STRAIN_FIELD(function_ulps, op_and_dtype),
                                STRAIN_FIELD(gelu_erf_error, op_and_dtype),
                                STRAIN_FIELD(accumulates_in_f32, op_and_dtype),
                                STRAIN_FIELD(refuses_self_overlap, op),
                                STRAIN_FIELD(refuses_misshapen_out, op),
                                STRAIN_FIELD(refuses_out_with_grad, op),
                                STRAIN_FIELD(refuses_atomically, op),
                                STRAIN_FIELD(differentiates_partial_scatter, op),
                                STRAIN_FIELD(differentiates_every_call, op),
                                STRAIN_FIELD(refuses_invalid, op),
                                STRAIN_FIELD(survives_invalid, op),
                                STRAIN_FIELD(checks_indices, op),
                                STRAIN_FIELD(checks_divisors, op),
                                STRAIN_FIELD(handles_overlap, op),
                                STRAIN_FIELD(handles_sparse_overlap, op),
                                STRAIN_FIELD(has_views, op),
                                STRAIN_FIELD(flips_as_view, op),
                                STRAIN_FIELD(function_error, op_and_dtype),
                                STRAIN_FIELD(reciprocal_ulps, op_and_dtype),
                                STRAIN_FIELD(flushes_subnormals, op_and_dtype),
                                STRAIN_FIELD(keeps_sign_of_zero, op_and_dtype),
                                STRAIN_FIELD(rounds_ties_away, op_and_dtype),
                                STRAIN_FIELD(takes_nan, op_and_dtype),
                                STRAIN_FIELD(takes_infinity, op_and_dtype),
                                STRAIN_FIELD(largest_operand, op_and_dtype),
                                STRAIN_FIELD(has_usual_kinks, op_and_dtype),
                                STRAIN_FIELD(converts_to_nearest, op_and_dtype),
                                STRAIN_FIELD(keeps_gradients_in_f32, none),
                                STRAIN_FIELD(flushes_in_bf16, op),
                                STRAIN_FIELD(floors_as_python, op_and_dtype),
                                STRAIN_FIELD(floors_rounded_quotient, op_and_dtype),
                                STRAIN_FIELD(picks_first_of_ties, op_and_dtype),
                                STRAIN_FIELD(takes_numbers_in_f32, op),
                                STRAIN_FIELD(divides_by_reciprocal, op_and_dtype),
                                STRAIN_FIELD(repeats_results, op_and_dtype),
                                STRAIN_FIELD(mixes_factors, op),
                                STRAIN_FIELD(narrows_factors, op_and_dtype),
                                STRAIN_FIELD(division_ulps, op_and_dtype),
                                STRAIN_FIELD(steps_in_f16, op_and_dtype),
                                STRAIN_FIELD(takes_huge_tensors, none),
                                STRAIN_FIELD(regroups_sums, op_and_dtype),
                                STRAIN_FIELD(calls_concurrently, op),
                                STRAIN_FIELD(differentiates_concurrently, none),
                                STRAIN_FIELD(configures_concurrently, none)};
#undef STRAIN_FIELD

/// A promise whose names have been looked up.
struct Rule {
  const Field& field;
  double value;
  const Op* op;
  std::optional<DType> dtype;

  void set_in(Contract& contract) const {
    if (const auto* flag = std::get_if<bool Contract::*>(&field.member)) {
      contract.** flag = value != 0;
    } else {
      contract.*std::get<double Contract::*>(field.member) = value;
    }
  }
};

Rule look_up(const Promise& promise) {
  const auto* field = std::ranges::find(kFields, promise.name, &Field::name);
  if (field == kFields.end()) {
    std::vector<std::string_view> names(kFields.size());
    std::ranges::transform(kFields, names.begin(), &Field::name);
    throw std::runtime_error(fmt::format("the contract has the unknown promise '{}'{}",
                                         promise.name, suggestion(promise.name, names)));
  }
  const std::string context = "the contract's " + promise.name;
  const auto need = [&](bool holds, std::string_view what) {
    if (!holds) throw std::runtime_error(fmt::format("{} {}", context, what));
  };
  Rule rule{*field, promise.value, promise.op.empty() ? nullptr : find_op(promise.op), {}};
  if (!promise.op.empty() && rule.op == nullptr) need(false, "names the " + unknown_op(promise.op));
  if (!promise.dtype.empty()) rule.dtype = dtype_or_error(promise.dtype, context);
  need(rule.op == nullptr || field->keys != Keys::none, "holds for all ops or for none");
  need(!rule.dtype || field->keys == Keys::op_and_dtype, "holds for all dtypes or for none");
  if (std::holds_alternative<bool Contract::*>(field->member))
    need(promise.value == 0 || promise.value == 1, fmt::format("is {}, not 0 or 1", promise.value));
  need(promise.value >= 0, fmt::format("is {}, and must be 0 or more", promise.value));
  return rule;
}

}  // namespace

DType dtype_or_error(std::string_view name, std::string_view context) {
  if (const std::optional<DType> dtype = dtype_named(name)) return *dtype;
  throw std::runtime_error(fmt::format("{} names the unknown dtype '{}'; there are {}", context,
                                       name, joined(names_of(kStorable), ", ")));
}

void apply_promises(EngineInfo& info) {
  std::vector<Rule> rules;
  rules.reserve(info.promises.size());
  for (const Promise& promise : info.promises) rules.push_back(look_up(promise));
  const auto amended = [&](Contract contract, const Op* op, std::optional<DType> dtype) {
    // From the widest key to the narrowest, so that the narrowest wins.
    for (const Op* keyed_op : {static_cast<const Op*>(nullptr), op}) {
      for (const std::optional<DType> keyed_dtype : {std::optional<DType>(), dtype}) {
        for (const Rule& rule : rules) {
          if (rule.op == keyed_op && rule.dtype == keyed_dtype) rule.set_in(contract);
        }
      }
    }
    return contract;
  };
  const EngineInfo given = info;
  info.contract = amended(given.contract, nullptr, {});
  for (const Op& op : op_table()) {
    const Contract& base = given.contract_of(op.name);
    const std::string name(op.name);
    if (given.op_contracts.contains(name) || std::ranges::count(rules, &op, &Rule::op) > 0)
      info.op_contracts[name] = amended(base, &op, {});
    for (const Rule& rule : rules) {
      if (rule.dtype && (rule.op == nullptr || rule.op == &op))
        info.dtype_contracts[*rule.dtype][name] = amended(base, &op, rule.dtype);
    }
  }
  info.promises.clear();
  // A derivative is held to the promises for its op.
  for (const Op& op : op_table()) {
    const auto follow = [&](auto& contracts) {
      if (const auto found = contracts.find(op.derives); found != contracts.end())
        contracts.insert_or_assign(std::string(op.name), found->second);
    };
    if (op.derives.empty()) continue;
    follow(info.op_contracts);
    for (auto& [dtype, contracts] : info.dtype_contracts) follow(contracts);
  }
}

}  // namespace strain::fuzz
