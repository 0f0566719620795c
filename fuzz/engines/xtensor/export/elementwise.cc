// The elementwise ops, the conversions, and the ops that only write.

#include "fuzz/engines/xtensor/export/calls.h"

namespace strain::fuzz::xtensor {
namespace {

void unary(const Writer& w) { w.deliver(fmt::format("xt::{}({})", w.step.op->name, w.view())); }
void negate(const Writer& w) { w.deliver('-' + w.view()); }

/// The second operand. A number becomes a 0-dim array.
Variable other(const Writer& w) {
  if (w.step.operands.size() == 2) return w.input(1);
  const char* const key = w.args().has("exponent") ? "exponent" : "other";
  Variable number = w.operands.temporary("right_side", w.step.compute, {});
  w.operands.evaluate(number, w.number(key));
  return number;
}

void combine(const Writer& w, const std::string& text, bool may_alias = false) {
  const std::string left = w.view();
  w.deliver(fmt::format(fmt::runtime(text), left, w.operands.view(other(w))), may_alias);
}

void binary(const Writer& w) { combine(w, std::string(w.text)); }

void fmod(const Writer& w) {
  combine(w, is_floating(w.step.compute) ? "xt::fmod({}, {})" : "{} % {}");
}

/// The row's text is the operator.
void arithmetic(const Writer& w) {
  const Step& step = w.step;
  if (w.text == "*" && step.compute == DType::f64 && step.form == Form::plain) {
    const std::string left = w.expression();
    return w.evaluate(left + " * " + w.operands.expression(other(w)));
  }
  const bool may_alias = w.text == "+";
  if (step.form != Form::in_place || step[0].dtype != step.compute)
    return combine(w, fmt::format("{{}} {} {{}}", w.text), may_alias);

  std::string target = w.view();
  const bool is_number = step.operands.size() == 1;
  if (!is_number && !may_alias) {
    w.operands.include("core/xnoalias.hpp");
    target = "xt::noalias(" + target + ')';
  }
  w.statement(fmt::format("{} {}= {}", target, w.text, is_number ? w.number("other") : w.view(1)));
}

void where(const Writer& w) {
  const std::string condition = w.operands.view(w.step[0]);
  const std::string left = w.view(1);
  w.deliver(fmt::format("xt::where({}, {}, {})", condition, left, w.view(2)));
}

void clamp(const Writer& w) {
  const std::string x = w.view();
  if (!w.args().has("max"))
    return w.deliver(fmt::format("xt::maximum({}, {})", x, w.number("min")));
  if (!w.args().has("min"))
    return w.deliver(fmt::format("xt::minimum({}, {})", x, w.number("max")));
  w.deliver(fmt::format("xt::clip({}, {}, {})", x, w.number("min"), w.number("max")));
}

void to(const Writer& w) {
  const Variable& x = w.step[0];
  if (x.dtype == w.step.compute) return w.operands.alias(w.result(), x, w.operands.view(x));
  w.evaluate(fmt::format("xt::cast<{}>({})", type_of(w.step.compute), w.operands.view(x)));
}

bool is_held_by_container(const Writer& w) {
  return w.step[0].dtype == DType::i32 && w.operands.is_adaptable(w.step[0]);
}

void copy(const Writer& w) {
  const Variable source = w.input(1);
  if (!is_held_by_container(w) || source.shape != w.step[0].shape)
    return w.assign(w.step[0], source);
  const std::string target = w.operands.adaptor(w.step[0]);
  w.statement(target + " = " + w.operands.view(source));
}

void fill(const Writer& w) {
  const std::string target = is_held_by_container(w) ? w.operands.adaptor(w.step[0]) : w.view();
  w.statement(fmt::format("{}.fill({})", target, w.number("value")));
}

void masked_fill(const Writer& w) {
  const std::string x = w.view();
  w.statement(fmt::format("xt::filter({0}, xt::broadcast({1}, {0}.shape())) = {2}", x,
                          w.operands.view(w.step[1]), w.number("value")));
}

}  // namespace

Rows elementwise_rows() {
  Rows rows = {
      {"neg", {negate}},
      {"add", {arithmetic, "+"}},
      {"sub", {arithmetic, "-"}},
      {"mul", {arithmetic, "*"}},
      {"div", {arithmetic, "/"}},
      {"fmod", {fmod}},
      {"pow", {binary, "xt::pow({}, {})"}},
      {"minimum", {binary, "xt::minimum({}, {})"}},
      {"maximum", {binary, "xt::maximum({}, {})"}},
      {"eq", {binary, "xt::equal({}, {})"}},
      {"ne", {binary, "xt::not_equal({}, {})"}},
      {"lt", {binary, "{} < {}"}},
      {"le", {binary, "{} <= {}"}},
      {"gt", {binary, "{} > {}"}},
      {"ge", {binary, "{} >= {}"}},
      {"where", {where}},
      {"clamp", {clamp}},
      {"to", {to}},
      {"copy", {copy}},
      {"fill", {fill}},
      {"masked_fill", {masked_fill, "", "views/xindex_view.hpp"}},
  };
  for (const char* name : {"abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos",
                           "tanh", "erf", "floor", "ceil", "round"}) {
    rows[name] = {unary};
  }
  return rows;
}

}  // namespace strain::fuzz::xtensor
