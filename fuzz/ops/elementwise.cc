#include "fuzz/ops/elementwise.h"

namespace strain::fuzz {
namespace {

/// The dtype in which the line takes the number that stands in for its second operand.
DType dtype_for_number(const Line& line, DType compute) {
  const bool is_wider = line.operands.size() == 1 && line.contract.takes_numbers_in_f32;
  return is_wider && is_half(compute) ? DType::f32 : compute;
}

}  // namespace

void each_pair(Evaluation& e, const BinaryStep& step) {
  if (e.in.size() == 2)
    return each_broadcast(e, [&](const auto& item) { return step(e.math, item(0), item(1)); });
  const Math m = e.math.in(dtype_for_number(e.line, e.plan.compute));
  const Number scalar = m.constant(real_of(e.line.args.scalar(e.line.op.scalar_operand)));
  each_broadcast(e, [&](const auto& item) { return step(m, item(0), scalar); });
}

Shape broadcast_all(const Line& line) {
  Shape shape;
  for (const Tensor* operand : line.operands) shape = broadcast(shape, operand->shape);
  return shape;
}

std::vector<Scalar> scalars_of(const Line& line, std::initializer_list<std::string_view> keys) {
  std::vector<Scalar> scalars;
  for (const std::string_view key : keys) {
    if (line.args.has(key)) scalars.push_back(line.args.scalar(key));
  }
  return scalars;
}

void add_promoted(const Line& line, Plan& plan, const std::vector<Scalar>& scalars, bool to_float) {
  const DType common = common_dtype(line.operands, scalars);
  plan.add(to_float ? floating_dtype(common) : common, broadcast_all(line));
  for (const Scalar& scalar : scalars)
    leave_open_unless_fits(scalar, dtype_for_number(line, plan.compute), plan);
}

void binary_rule(const Line& line, Plan& plan) {
  add_promoted(line, plan, scalars_of(line, {line.op.scalar_operand}), false);
}

DType propose_pair(Draft& d, std::string_view scalar_key, bool divides) {
  const Tensor& a = d.any();
  if (!scalar_key.empty() && d.percent(15)) {
    // A number need not be one that a half can hold.
    const Scalar scalar =
        d.scalar(is_half(a.dtype) && d.percent(30) ? DType::f32 : d.partner(a.dtype));
    const bool zero_divisor = divides && real_of(scalar) == 0 && !is_floating(a.dtype);
    d.set(scalar_key, zero_divisor ? Value(std::int64_t{3}) : value_of(scalar));
  } else if (divides) {
    d.divisor(d.compatible(a.shape), d.partner(a.dtype));
  } else {
    d.shaped(d.compatible(a.shape), d.partner(a.dtype));
  }
  return a.dtype;
}

Op binary(std::string_view name, Set<DType> dtypes, const BinaryStep& step,
          std::string_view scalar_key) {
  Op op = {.name = name,
           .min_operands = scalar_key.empty() ? 2 : 1,
           .max_operands = 2,
           .scalar_operand = scalar_key,
           .forms = kEveryForm,
           .dtypes = dtypes,
           .rule = binary_rule,
           .formula = [step](Evaluation& e) { each_pair(e, step); },
           .propose = [scalar_key](Draft& d) { propose_pair(d, scalar_key, false); },
           .elementwise = true};
  if (!scalar_key.empty()) op.parameters.push_back(optional(scalar_key, Type::number));
  return op;
}

void each(Evaluation& e, const UnaryStep& step) {
  for (std::size_t at = 0; at < e.in[0].size(); ++at) e.out[0][at] = step(e.math, e.in[0][at]);
}

Op unary(std::string_view name, Set<DType> dtypes, bool signed_zero, const UnaryStep& step) {
  return {.name = name,
          .forms = kEveryForm,
          .dtypes = dtypes,
          .rule = like_input,
          .formula = [step](Evaluation& e) { each(e, step); },
          .propose = [](Draft& d) { d.any(); },
          .signed_zero = signed_zero,
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

Op predicate(Op op) {
  op.rule = [rule = op.rule](const Line& line, Plan& plan) {
    rule(line, plan);
    plan.results[0].dtype = DType::boolean;
  };
  op.arithmetic = Arithmetic::none;
  op.is_flat = true;
  return op;
}

}  // namespace strain::fuzz
