// The lines that run a layer or a loss, forward and backward.

#include "fuzz/selftest/layers/formulas.h"
#include "fuzz/selftest/layers/layer.h"
#include "fuzz/selftest/layers/trace.h"

namespace strain::fuzz::layers {
namespace {

Tensors placed(Stage& stage, const Arrays& operands) {
  Tensors tensors;
  for (const auto& [name, array] : operands) {
    const bool learns = is_floating(array.dtype) && stage.random.percent(70);
    tensors.emplace(name, set_requires_grad(stage.place(array), learns));
  }
  return tensors;
}

void run_layer(Stage& stage) {
  const Layer& layer = *stage.layers.at(stage.operand());
  const Arrays drawn = layer.draw_operands(stage);
  Tensors operands = placed(stage, drawn);
  // Self-attention passes one tensor several times, and its gradient is the sum.
  std::map<std::string, std::string> same_as;
  for (const auto& [later, earlier] : {std::pair("key", "query"), std::pair("value", "key")}) {
    if (!drawn.contains(later) || drawn.at(later).shape != drawn.at(earlier).shape) continue;
    if (stage.random.percent(50)) continue;
    operands.at(later) = operands.at(earlier);
    same_as[later] = earlier;
  }
  std::optional<NoGrad> no_grad;
  if (stage.word("from") == "no_grad") no_grad.emplace();

  Trace trace(stage, layer.dtype);
  Arrays given;
  for (const auto& [name, tensor] : layer.parameters) given[name] = trace.watch(name, tensor);
  for (const auto& [name, tensor] : operands) {
    if (!same_as.contains(name)) given[name] = trace.watch(name, tensor);
  }
  for (const auto& [later, earlier] : same_as) given[later] = given.at(earlier);
  const std::vector<Array> expected = layer.formula(trace.start(), given, stage.flag("causal"));
  const std::vector<Tensor> got = layer.call(operands, stage.flag("causal"));

  std::vector<Tensor> roots;
  Array formula{layer.dtype, {0}};
  for (std::size_t i = 0; i < got.size(); ++i) {
    stage.expect((i == 0 ? "the output of " : "the second result of ") + layer.name, got[i],
                 expected[i]);
    if (got.size() > 1 && stage.word("from") == (i == 0 ? "second" : "output")) continue;
    roots.push_back(flatten(got[i]));
    formula.values.insert(formula.values.end(), expected[i].values.begin(),
                          expected[i].values.end());
  }
  formula.shape = {std::ssize(formula.values)};
  trace.backward(layer.name, cat(roots), formula);
  for (const auto& [name, tensor] : operands) {
    stage.expect("an operand after " + layer.name, tensor, given.at(name), name, Kind::stray_write);
  }
}

/// Spoils one operand of a call that is otherwise right.
void misuse_layer(Stage& stage) {
  const Layer& layer = *stage.layers.at(stage.operand());
  const Arrays drawn = layer.draw_operands(stage);
  Tensors operands = placed(stage, drawn);
  const auto& [name, array] = *std::next(drawn.begin(), stage.random.below(std::ssize(drawn)));
  Tensor& victim = operands.at(name);
  const std::string& wrong = stage.word("wrong");
  const std::string what = layer.name + " with an operand of the wrong " + wrong;
  const auto call = [&] { layer.call(operands, false); };
  if (wrong == "device") {
    victim = to(victim, stage.other_device());
    stage.expect_refusal<DeviceError>(what, call);
    return;
  }
  if (wrong == "dtype") {
    victim = to(victim, to_engine(layer.dtype == DType::f32 ? DType::f64 : DType::f32));
    stage.expect_refusal<DTypeError>(what, call);
    return;
  }
  Shape shape = array.shape;
  const std::int64_t dim = stage.random.below(std::ssize(shape));
  if (wrong == "size") {
    // The first operand sets the sizes that the others must have, but for its features.
    ++(name == "input" || name == "query" ? shape.back() : shape[dim]);
  } else if (layer.name == "Linear" || name.ends_with("mask")) {
    shape.clear();
  } else {
    shape.erase(shape.begin() + dim);
  }
  victim = stage.place(stage.draw(array.dtype, shape));
  stage.expect_refusal<ShapeError>(what, call);
}

void freeze(Stage& stage) {
  const nn::Parameters& parameters = stage.layers.at(stage.operand())->parameters;
  // The first stays, since an optimizer needs something to learn.
  for (auto next = std::next(parameters.begin()); next != parameters.end(); ++next) {
    const bool learns = stage.random.percent(50);
    set_requires_grad(next->tensor, learns);
    stage.require(requires_grad(next->tensor) == learns, "set_requires_grad has no effect");
  }
}

void run_mse(Stage& stage) {
  const Shape shape = stage.draw_shape(stage.integer("rank"));
  const Tensors operands = placed(stage, {{"input", stage.draw(stage.dtype(), shape)},
                                          {"target", stage.draw(stage.dtype(), shape)}});
  Trace trace(stage, stage.dtype());
  const Array input = trace.watch("input", operands.at("input"));
  const Array target = trace.watch("target", operands.at("target"));
  const std::string& how = stage.word("reduction");
  const Array expected = mse_formula(trace.start(), input, target, how);
  const Tensor got = mse_loss(operands.at("input"), operands.at("target"),
                              how == "none"  ? Reduction::kNone
                              : how == "sum" ? Reduction::kSum
                                             : Reduction::kMean);
  stage.expect("the result of mse_loss", got, expected);
  trace.backward("mse_loss", got, expected);
}

}  // namespace

Uses pass_uses() {
  const auto call_with = [](std::vector<Field> fields) {
    fields.insert(fields.end(), {integer_field("batch", 2, 0, 40, {1, 1, 1, 2, 2, 2, 2, 2, 2, 19}),
                                 integer_field("length", 2, 0, 7, {1, 2, 3, 3}),
                                 integer_field("keys", 2, 0, 5, {1, 2, 3}), flag_field("state"),
                                 word_field("mask", {"none", "bool", "float"}),
                                 word_field("padding", {"none", "bool", "float"})});
    return fields;
  };
  return {
      {{.name = "run",
        .takes = {"layer"},
        .fields =
            call_with({word_field("from", {"both", "output", "second", "no_grad"}),
                       flag_field("causal"), integer_field("starve", 0, 0, 8, {0, 0, 0, 0, 0, 1})}),
        .most = 3,
        .is_staple = true},
       run_layer},
      {{.name = "spoil",
        .takes = {"layer"},
        .fields = call_with({word_field("wrong", {"size", "rank", "dtype", "device"})}),
        .most = 2},
       misuse_layer},
      {{.name = "freeze", .takes = {"layer"}, .most = 2}, freeze},
      {{.name = "mse_loss",
        .fields = {word_field("reduction", {"mean", "sum", "none"}), rank_field(),
                   float_dtype_field()},
        .most = 2},
       run_mse},
  };
}

}  // namespace strain::fuzz::layers
