// The lines for the user's own functions, gradcheck and anomaly detection.

#include "fuzz/selftest/layers/trace.h"

namespace strain::fuzz::layers {
namespace {

using Inputs = std::vector<Tensor>;
using Gradients = std::vector<std::optional<Tensor>>;

/// a * exp(b). Its backward half reads the inputs and the output, and writes to what it is given.
engine::Function scaled_exp(std::string_view flaw) {
  return {"scaled_exp",
          [flaw](const Inputs& in) {
            if (flaw == "writes_input") mul_(in[0], 1);
            return in[0] * exp(in[1]);
          },
          [flaw](const Tensor& gradient, const Inputs& in, const Tensor& output) {
            if (flaw == "throws") throw std::range_error("from the backward half");
            Gradients all = {gradient * exp(in[1]), std::nullopt};
            if (flaw != "no_second") all[1] = mul_(gradient, output);
            if (flaw == "count") all.pop_back();
            if (flaw == "shape") all = {unsqueeze(gradient, 0), unsqueeze(gradient, 0)};
            return all;
          }};
}

Inputs draw_leaves(Stage& stage, DType dtype, const Shape& shape) {
  return {set_requires_grad(stage.place(stage.draw(dtype, shape))),
          set_requires_grad(stage.place(stage.draw(dtype, shape)), stage.random.percent(70))};
}

void refuse_function(Stage& stage, const Inputs& leaves, const std::string& flaw) {
  const std::string what = "a function with the flaw " + flaw;
  const auto pass = [&] {
    const Tensor first = clone(leaves[0]);
    const Tensor output = apply_function(scaled_exp(flaw), {first, leaves[1]});
    if (flaw == "overwritten") add_(stage.random.percent(50) ? first : output, 1);
    backward(sum(output) + sum(leaves[0]));
  };
  if (flaw == "throws") {
    stage.expect_refusal<std::range_error>(what, pass);
  } else {
    stage.expect_refusal<AutogradError>(what, pass);
  }
  stage.require(!grad(leaves[0]) && !grad(leaves[1]), "a pass that failed leaves a gradient");
}

void run_function(Stage& stage) {
  const Inputs leaves = draw_leaves(stage, stage.dtype(), stage.draw_shape(stage.integer("rank")));
  const std::string& flaw = stage.word("flaw");
  if (flaw != "none" && flaw != "no_second") return refuse_function(stage, leaves, flaw);
  Trace trace(stage, stage.dtype());
  Array expected = trace.watch("a", leaves[0]);
  const Array b = trace.watch("b", leaves[1]);
  const Math m = trace.start();
  for (std::size_t at = 0; at < b.values.size(); ++at) {
    const Number power = m.apply(kExp, flaw == "none" ? b.values[at] : b.values[at].untracked());
    Number& value = expected.values[at];
    value = m.add(m.add(value, m.mul(value, power)), b.values[at]);
  }
  // The sums hand one gradient to several nodes, so a write to it would reach the others.
  const Tensor got = leaves[0] + apply_function(scaled_exp(flaw), leaves) + leaves[1];
  stage.expect("the result of a function", got, expected);
  trace.backward("a function", got, expected);
}

void run_gradcheck(Stage& stage) {
  const Shape shape = {stage.random.between(1, 2), stage.random.between(1, 2)};
  const Inputs leaves = draw_leaves(stage, DType::f64, shape);
  const Array before = read(leaves[0]);
  // One entry of the Jacobian is too large by 1, which is far outside gradcheck's tolerance.
  const std::int64_t side = requires_grad(leaves[1]) ? stage.random.below(2) : 0;
  Array error{DType::f64, shape};
  stage.random.among(error.values).value = stage.flag("wrong") ? 1 : 0;
  engine::Function function = scaled_exp("none");
  function.backward = [right = function.backward, side, extra = stage.place(error)](
                          const Tensor& gradient, const Inputs& in, const Tensor& output) {
    Gradients all = right(clone(gradient), in, output);
    all[side] = all[side].value_or(extra) + gradient * extra;
    return all;
  };
  const auto check = [&] {
    gradcheck([&](const Inputs& in) { return apply_function(function, in); }, leaves);
  };
  if (stage.flag("wrong")) {
    stage.expect_refusal<AutogradError>("a wrong gradient in gradcheck", check);
  } else {
    check();
  }
  stage.expect("an input after gradcheck", leaves[0], before);
  stage.require(!grad(leaves[0]) && !grad(leaves[1]), "gradcheck leaves a gradient");
}

/// Positive values but for one, which makes a NaN at the place that the line names, or nowhere.
void run_anomaly(Stage& stage) {
  const std::string& place = stage.word("in");
  Array values =
      stage.draw(stage.dtype(), {stage.random.between(1, 3), stage.random.between(1, 7)});
  for (Number& value : values.values) value.value = value.value < 0 ? 1 : 4;
  stage.random.among(values.values).value = place == "nothing" ? 1
                                            : place == "input" ? std::nan("")
                                            : place == "sum"   ? 0
                                                               : -1;
  const Tensor x = set_requires_grad(stage.place(values));
  const auto compute = [&] {
    if (place == "sum") return sum(sqrt(x) - sqrt(x));
    return sum(place == "backward" ? where(gt(x, 0), sqrt(x), 0) : sqrt(x));
  };
  const Tensor undetected = compute();
  const auto detected = [&] {
    const DetectAnomaly detect;
    if (place == "forward" || place == "input" || place == "nothing") compute();
    if (place != "forward" && place != "input") backward(undetected);
  };
  if (place == "nothing" || place == "input") return detected();
  stage.expect_refusal<AutogradError>("a new NaN in " + place + " under DetectAnomaly", detected);
  stage.require(!grad(x), "a pass that failed leaves a gradient");
  // The scope has ended, and the failed pass has given the graph back.
  backward(undetected);
  stage.require(std::isnan(item<double>(sum(grad(x).value_or(x)))), "a NaN gradient is lost");
}

}  // namespace

Uses function_uses() {
  return {
      {{.name = "function",
        .fields = {word_field("flaw", {"none", "no_second", "count", "shape", "throws",
                                       "writes_input", "overwritten"}),
                   float_dtype_field(), rank_field()},
        .most = 2},
       run_function},
      {{.name = "gradcheck", .fields = {flag_field("wrong")}, .most = 1}, run_gradcheck},
      {{.name = "anomaly",
        .fields = {word_field("in", {"nothing", "input", "forward", "backward", "sum"}),
                   float_dtype_field()},
        .most = 2},
       run_anomaly},
  };
}

}  // namespace strain::fuzz::layers
