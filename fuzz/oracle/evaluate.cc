#include "fuzz/oracle/evaluate.h"

#include <algorithm>

#include "fuzz/ops/scope.h"

namespace strain::fuzz {
namespace {

bool is_taken(Real value, const Contract& contract) {
  if (std::isnan(value)) return contract.takes_nan;
  return std::isinf(value) ? contract.takes_infinity : std::fabs(value) <= contract.largest_operand;
}

/// Takes from the elements whatever the engine does not promise to respect.
void widen_to_contract(Numbers& elements, DType dtype, const Contract& contract) {
  const bool flushes = may_flush(dtype, contract);
  if (!flushes && contract.takes_nan && contract.takes_infinity &&
      std::isinf(contract.largest_operand))
    return;
  for (Number& x : elements) {
    if (!is_taken(x.value, contract)) {
      x = {0, HUGE_VAL, x.node};
    } else if (flushes && std::fabs(x.value) < format_of(dtype).min_normal) {
      x.radius = Number::around(0, x.size()).radius;
    }
  }
}

bool takes_attributes(const Line& line, const Contract& contract) {
  return std::ranges::all_of(line.instruction.attributes, [&](const Attribute& attribute) {
    const auto* real = std::get_if<double>(&attribute.value);
    return real == nullptr || is_taken(*real, contract);
  });
}

/// A formula carries bounds through floating arithmetic, but cannot branch on them: to use one as
/// an index, a mask or an integer. One that takes each element apart loses only that element.
bool can_follow(Evaluation& e) {
  const bool is_apart = e.line.op.elementwise || e.plan.only_converts;
  for (std::size_t k = 0; k < e.in.size(); ++k) {
    if (is_floating(e.line[k].dtype)) continue;
    for (Number& x : e.in[k]) {
      if (x.is_exact()) continue;
      if (!is_apart) return false;
      x = Number::unknown();
      e.math.mark_singular();
    }
  }
  return true;
}

std::vector<Numbers> run_formula(const Line& line, Plan& plan, const Contract& promised,
                                 Gradients* gradients, std::vector<Numbers>& inputs, Numbers picked,
                                 Precision precision, std::vector<Numbers> given = {}) {
  Contract contract = promised;
  if (plan.compute == DType::bf16 && promised.flushes_in_bf16) contract.flushes_subnormals = true;
  for (std::size_t k = 0; k < inputs.size(); ++k)
    widen_to_contract(inputs[k], line[k].dtype, contract);
  Tape* tape = gradients != nullptr ? &gradients->begin_line(line, plan, inputs) : nullptr;
  if (tape != nullptr && may_flush(plan.compute, contract)) tape->note_flushing();
  const bool is_narrowed =
      contract.steps_in_f16 && (plan.compute == DType::f32 || plan.compute == DType::f16);
  if (is_narrowed) contract.accumulates_in_f32 = false;
  Evaluation e{line,
               plan,
               Math(is_narrowed ? DType::f16 : plan.compute, contract, tape, precision),
               std::move(inputs),
               {},
               std::move(picked),
               std::move(given)};
  const bool follows = takes_attributes(line, contract) && can_follow(e);
  const bool is_nearest = plan.only_converts && contract.converts_to_nearest;
  for (std::size_t k = 0; k < e.in.size(); ++k) {
    if ((plan.unconverted >> k & 1U) != 0 || line[k].dtype == e.math.dtype()) continue;
    for (Number& x : e.in[k])
      x = is_nearest ? e.math.nearest(x, line[k].dtype) : e.math.convert(x, line[k].dtype);
  }
  for (const Result& result : plan.results) {
    Numbers& out = e.out.emplace_back(count(result.shape));
    if (!follows) std::ranges::fill(out, Number::unknown());
  }
  try {
    follows ? line.op.formula(e) : e.math.mark_singular();
  } catch (const Illegal& illegal) {
    adopt(illegal, line, plan);
  }
  for (std::size_t k = 0; is_narrowed && k < e.out.size(); ++k) {
    // Whether it overflows depends on which steps were in f16.
    for (Number& y : e.out[k])
      y.radius = y.size() <= format_of(DType::f16).max ? y.radius : HUGE_VAL;
  }
  apply_contract(contract, line, plan);
  inputs = std::move(e.in);
  return std::move(e.out);
}

}  // namespace

std::vector<Numbers> evaluate(const Line& line, Plan& plan, const Contract& promised,
                              Gradients& gradients, std::vector<Numbers>& inputs, Numbers picked) {
  return run_formula(line, plan, promised, is_differentiable(line, plan) ? &gradients : nullptr,
                     inputs, std::move(picked), Precision::enough);
}

std::vector<Numbers> evaluate_apart(const Line& line, Plan plan, const Contract& promised,
                                    std::vector<Numbers> inputs, Precision precision,
                                    std::vector<Numbers> given) {
  plan.legality = Legality::valid;
  plan.settled = Settled::nothing;
  std::vector<Numbers> results =
      run_formula(line, plan, promised, nullptr, inputs, {}, precision, std::move(given));
  return plan.has_result() ? std::move(results) : std::vector<Numbers>();
}

}  // namespace strain::fuzz
