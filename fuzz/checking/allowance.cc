#include "fuzz/checking/allowance.h"

#include "fuzz/ops/promises.h"

namespace strain::fuzz::checking {
namespace {

/// The roundings in f32 or f64 that other algebra may spend on each operand of each line.
constexpr double kOtherRoundings = 16;
/// The largest that CUDA documents for a function of floats that the op table has.
constexpr double kUsualUlps = 4;

void widen(Number& x, double error) {
  if (x.is_finite() && error > 0) x = {x.value, Number::around(0, x.radius + error).radius, x.node};
}

double size_of(const Number& x) { return std::fabs(x.value.head()) + x.radius; }

bool has(const std::vector<Numbers>& operands, const auto& is_such) {
  return std::ranges::any_of(
      operands, [&](const Numbers& operand) { return std::ranges::any_of(operand, is_such); });
}

bool is_nan(const Number& x) { return std::isnan(x.value.head()); }

bool multiplies_matrices(const Op& op) {
  return op.family == Family::linear || op.name.starts_with("conv");
}

}  // namespace

EngineInfo promised_by(const check::Spec& spec) {
  EngineInfo info{
      .name = {},
      .version = {},
      .contract = {.function_ulps = kUsualUlps,
                   .flushes_subnormals = true,
                   .keeps_sign_of_zero = false,
                   .keeps_gradients_in_f32 = true,
                   .picks_first_of_ties = true,
                   .divides_by_reciprocal = true},
      .promises = {{"takes_numbers_in_f32", 1, "mul"}, {"takes_numbers_in_f32", 1, "div"}}};
  for (const auto& [name, value] : spec.promises) {
    if (name == "function_relative_error") {
      if (!(value >= 0 && value < 1))
        throw check::SpecError("function_relative_error must be from 0 up to 1");
      for (const DType dtype : kDTypes) {
        if (!is_floating(dtype)) continue;
        const double ulp = 2 * format_of<double>(is_half(dtype) ? DType::f32 : dtype).roundoff;
        info.promises.push_back(
            {"function_ulps", kUsualUlps + 2 * value / ulp, {}, std::string(name_of(dtype))});
      }
    } else if (name != "tf32") {
      info.promises.push_back({name, value});
    }
  }
  try {
    apply_promises(info);
  } catch (const std::runtime_error& error) {
    throw check::SpecError(std::string(error.what()) +
                           " (a check also knows tf32 and function_relative_error)");
  }
  if (!info.contract.accumulates_in_f32) info.contract.keeps_gradients_in_f32 = false;
  return info;
}

Allowance::Allowance(const check::Spec& spec, const Signature& signature, Algebra algebra)
    : has_tf32_(spec.promises.contains("tf32") && spec.promises.at("tf32") != 0) {
  if (algebra == Algebra::same) return;
  double narrowest = 0;
  for (const DType dtype : signature.dtypes)
    narrowest = std::max(narrowest, format_of<double>(dtype).roundoff);
  const double in_f32 = format_of<double>(DType::f32).roundoff;
  wide_error_ = kOtherRoundings * (narrowest == 0 ? in_f32 : std::min(narrowest, in_f32));
  error_ =
      wide_error_ + (algebra == Algebra::other_in_halves && narrowest > in_f32 ? narrowest : 0);
}

void Allowance::widen_operands(const Line& line, const Plan& plan,
                               std::vector<Numbers>& operands) const {
  if (line.op.arithmetic == Arithmetic::none || !is_floating(plan.compute)) return;
  const bool is_tf32 = has_tf32_ && plan.compute == DType::f32 && multiplies_matrices(line.op);
  const double error = error_ + (is_tf32 ? kTf32Roundoff : 0);
  for (std::size_t k = 0; k < operands.size() && error > 0; ++k) {
    if (!is_floating(line[k].dtype)) continue;
    for (Number& x : operands[k]) widen(x, error * size_of(x));
  }
}

void Allowance::widen_results(const Line& line, const Plan& plan,
                              const std::vector<Numbers>& operands, Numbers& results) const {
  const Op& op = line.op;
  if (error_ == 0 || op.arithmetic == Arithmetic::none || !is_floating(plan.compute)) return;
  // A kernel may skip what a mask hides, whether that multiplies by zero or adds an infinity.
  const bool multiplies = multiplies_matrices(op) || op.name == "mul";
  const auto may_be_mask = [&](const Number& x) {
    return multiplies ? x.low() <= 0 && x.high() >= 0
                      : op.elementwise && std::isinf(x.value.head());
  };
  const bool keeps_nan = has(operands, is_nan) && !has(operands, may_be_mask);
  // As 2 * sigmoid(2 * x) - 1 for tanh, or log(1 + exp(x)), errs beside 1 and not beside its
  // result.
  const double absolute = op.arithmetic == Arithmetic::transcendental ? wide_error_ : 0;
  for (Number& y : results) {
    const double value = y.value.head();
    const bool is_open = std::isnan(value) ? !keeps_nan
                                           : std::isinf(value) && !op.elementwise &&
                                                 op.arithmetic != Arithmetic::transcendental;
    if (is_open) y = {0, HUGE_VAL, y.node};
    widen(y, absolute + wide_error_ * size_of(y));
  }
}

void Allowance::widen_tensor(Numbers& elements) const {
  double largest = 0;
  for (const Number& x : elements) {
    if (x.is_finite() && !x.is_exact()) largest = std::max(largest, std::fabs(x.value.head()));
  }
  for (Number& x : elements) widen(x, wide_error_ * largest);
}

}  // namespace strain::fuzz::checking
