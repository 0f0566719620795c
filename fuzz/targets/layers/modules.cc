// The lines that make a layer, run it, and misuse it.

#include "fuzz/targets/layers/formulas.h"
#include "fuzz/targets/layers/layer.h"
#include "fuzz/targets/layers/trace.h"

namespace strain::fuzz::layers {
namespace {

/// A parameter that a new layer must have, uniform within ±`bound`.
struct Promised {
  std::string name;
  Shape shape;
  Real bound;
};

Real inverse_root(std::int64_t size) {
  return size == 0 ? 0 : 1 / std::sqrt(static_cast<Real>(size));
}

Shape sequence_shape(bool batch_first, std::int64_t length, std::int64_t batch, std::int64_t size) {
  return batch_first ? Shape{batch, length, size} : Shape{length, batch, size};
}

std::optional<Tensor> maybe(const Tensors& operands, const std::string& name) {
  return operands.contains(name) ? std::optional(operands.at(name)) : std::nullopt;
}

struct LinearLayer final : Layer {
  explicit LinearLayer(nn::Linear made) : linear(std::move(made)) {}

  Arrays draw_operands(Stage& stage) const override {
    Shape shape = {stage.integer("keys"), stage.integer("length"), stage.integer("batch")};
    shape.erase(shape.begin(), shape.begin() + stage.random.pick({0, 1, 1, 2, 2, 3}));
    shape.push_back(linear.weight().size(1));
    return {{"input", stage.draw(dtype, shape)}};
  }
  std::vector<Tensor> call(const Tensors& operands, bool /*is_causal*/) const override {
    return {linear(operands.at("input"))};
  }
  std::vector<Array> formula(const Math& m, const Arrays& given, bool /*is_causal*/) const override {
    return {linear_formula(m, given)};
  }

  nn::Linear linear;
};

struct GruLayer final : Layer {
  GruLayer(nn::GRU made, const nn::GRUOptions& with) : gru(std::move(made)), options(with) {}

  Arrays draw_operands(Stage& stage) const override {
    const std::int64_t batch = stage.integer("batch");
    Arrays operands;
    operands["input"] = stage.draw(dtype, sequence_shape(options.batch_first, stage.integer("length"),
                                                         batch, held.at("weight_ih_l0").shape[1]));
    if (stage.flag("state")) {
      operands["hidden"] = stage.draw(dtype, {options.num_layers * (options.bidirectional ? 2 : 1),
                                              batch, held.at("weight_hh_l0").shape[1]});
    }
    return operands;
  }
  std::vector<Tensor> call(const Tensors& operands, bool /*is_causal*/) const override {
    const nn::GRUResult result = gru(operands.at("input"), maybe(operands, "hidden"));
    return {result.output, result.hidden};
  }
  std::vector<Array> formula(const Math& m, const Arrays& given, bool /*is_causal*/) const override {
    return gru_formula(m, given, options);
  }

  nn::GRU gru;
  nn::GRUOptions options;
};

struct AttentionLayer final : Layer {
  AttentionLayer(nn::MultiheadAttention made, std::int64_t count, const nn::AttentionOptions& with)
      : attention(std::move(made)), heads(count), options(with) {}

  Arrays draw_operands(Stage& stage) const override {
    const std::int64_t size = held.at("out_proj.weight").shape[0];
    const std::int64_t batch = stage.integer("batch");
    const std::int64_t queries = stage.integer("length");
    const std::int64_t keys = stage.integer("keys");
    const auto sequence = [&](std::int64_t length, std::int64_t features) {
      return stage.draw(dtype, sequence_shape(options.batch_first, length, batch, features));
    };
    Arrays operands = {{"query", sequence(queries, size)},
                       {"key", sequence(keys, options.kdim.value_or(size))},
                       {"value", sequence(keys, options.vdim.value_or(size))}};
    const auto add_mask = [&](const char* operand, const std::string& kind, const Shape& shape) {
      if (kind != "none") operands[operand] = stage.draw(kind == "bool" ? DType::boolean : dtype, shape);
    };
    add_mask("key_padding_mask", stage.word("padding"), {batch, keys});
    add_mask("attn_mask", stage.word("mask"),
             stage.random.percent(50) ? Shape{queries, keys} : Shape{batch * heads, queries, keys});
    return operands;
  }
  std::vector<Tensor> call(const Tensors& operands, bool is_causal) const override {
    const nn::AttentionResult result =
        attention(operands.at("query"), operands.at("key"), operands.at("value"),
                  {maybe(operands, "key_padding_mask"), maybe(operands, "attn_mask"), is_causal});
    return {result.output, result.weights};
  }
  std::vector<Array> formula(const Math& m, const Arrays& given, bool is_causal) const override {
    return attention_formula(m, given, heads, options.batch_first, is_causal);
  }

  nn::MultiheadAttention attention;
  std::int64_t heads;
  nn::AttentionOptions options;
};

/// Checks a new layer's parameters against the draws of the line's seed. Then it gives them other
/// values, since a bias of zero would hide whatever is done with it.
void adopt(Stage& stage, const char* name, const std::shared_ptr<Layer>& layer,
           const nn::Parameters& parameters, const std::vector<Promised>& promised) {
  layer->name = name;
  layer->dtype = stage.dtype();
  layer->parameters = parameters;
  std::vector<std::string> names;
  names.reserve(promised.size());
  for (const Promised& one : promised) names.push_back(one.name);
  stage.require(parameters.names() == names, layer->name + " has the wrong parameters",
                to_string(parameters));
  const Math m(DType::f64, kContract, nullptr);
  Random draws(stage.integer("seed"));
  const NoGrad no_grad;
  for (const Promised& one : promised) {
    Array first{DType::f64, one.shape};
    for (Number& value : first.values) {
      if (one.bound == 0) continue;
      const Real uniform = static_cast<Real>(draws.bits() >> 11U) * 0x1p-53L;
      value = m.mul({2 * uniform - 1}, m.round(m.constant(one.bound)));
    }
    const Tensor tensor = parameters.at(one.name);
    stage.expect("a new parameter of " + layer->name, tensor, converted(first, layer->dtype),
                 one.name);
    stage.require(requires_grad(tensor) && is_leaf(tensor) && tensor.device() == stage.device,
                  "a new parameter is not a leaf on the layer's device", one.name);
    Array& values = layer->held[one.name] = stage.draw(layer->dtype, one.shape);
    for (Number& value : values.values) value.value = rounded(value.value / 2, layer->dtype);
    copy_(tensor, stage.place(values));
  }
  stage.layers[stage.result()] = layer;
}

void make_linear(Stage& stage) {
  const std::int64_t in = stage.integer("inputs");
  const std::int64_t out = stage.integer("outputs");
  const bool bias = !stage.flag("no_bias");
  engine::Random random(stage.integer("seed"));
  const nn::Linear linear(in, out, random, {bias, to_engine(stage.dtype()), stage.device});
  std::vector<Promised> promised = {{"weight", {out, in}, inverse_root(in)}};
  if (bias) promised.push_back({"bias", {out}, inverse_root(in)});
  adopt(stage, "Linear", std::make_shared<LinearLayer>(linear), linear.parameters(), promised);
}

void make_gru(Stage& stage) {
  const std::int64_t size = stage.integer("hidden");
  const nn::GRUOptions options = {stage.integer("layers"),   !stage.flag("no_bias"),
                                  stage.flag("batch_first"), stage.flag("bidirectional"),
                                  to_engine(stage.dtype()),  stage.device};
  engine::Random random(stage.integer("seed"));
  const nn::GRU gru(stage.integer("inputs"), size, random, options);
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  const Real bound = inverse_root(size);
  std::vector<Promised> promised;
  for_each_index({options.num_layers, directions}, [&](std::int64_t /*at*/, const Ints& index) {
    const std::string suffix = cell_suffix(index[0], index[1]);
    const std::int64_t inputs = index[0] == 0 ? stage.integer("inputs") : directions * size;
    promised.push_back({"weight_ih" + suffix, {3 * size, inputs}, bound});
    promised.push_back({"weight_hh" + suffix, {3 * size, size}, bound});
    if (!options.bias) return;
    promised.push_back({"bias_ih" + suffix, {3 * size}, bound});
    promised.push_back({"bias_hh" + suffix, {3 * size}, bound});
  });
  adopt(stage, "GRU", std::make_shared<GruLayer>(gru, options), gru.parameters(), promised);
}

void make_attention(Stage& stage) {
  const std::int64_t heads = stage.integer("heads");
  const std::int64_t size = heads * stage.integer("head_dim");
  const auto features = [&](std::string_view key) {
    return stage.integer(key) == 0 ? std::nullopt : std::optional(stage.integer(key));
  };
  const nn::AttentionOptions options = {!stage.flag("no_bias"),   features("kdim"),
                                        features("vdim"),         stage.flag("batch_first"),
                                        to_engine(stage.dtype()), stage.device};
  engine::Random random(stage.integer("seed"));
  const nn::MultiheadAttention attention(size, heads, random, options);
  const auto xavier = [](const char* name, std::int64_t rows, std::int64_t columns) {
    return Promised{name, {rows, columns}, std::sqrt(6 / static_cast<Real>(rows + columns))};
  };
  std::vector<Promised> promised = {xavier("in_proj_weight", 3 * size, size)};
  if (options.kdim.value_or(size) != size || options.vdim.value_or(size) != size) {
    promised = {xavier("q_proj_weight", size, size),
                xavier("k_proj_weight", size, options.kdim.value_or(size)),
                xavier("v_proj_weight", size, options.vdim.value_or(size))};
  }
  if (options.bias) promised.push_back({"in_proj_bias", {3 * size}, 0});
  promised.push_back({"out_proj.weight", {size, size}, inverse_root(size)});
  if (options.bias) promised.push_back({"out_proj.bias", {size}, 0});
  adopt(stage, "MultiheadAttention", std::make_shared<AttentionLayer>(attention, heads, options),
        attention.parameters(), promised);
}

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
    stage.expect("an operand after " + layer.name, tensor, given.at(name), name, "stray-write");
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

Uses module_uses() {
  const Field dtype = float_dtype_field();
  const Field no_bias = flag_field("no_bias");
  const Field batch_first = flag_field("batch_first");
  // Mostly tiny. The largest sizes pass one vector of 16 floats.
  const auto size = [](std::string_view key, std::int64_t low) {
    return integer_field(key, 2, low, 19, {1, 2, 2, 3, 3, 4});
  };
  const auto call_with = [](std::vector<Field> fields) {
    fields.insert(fields.end(), {integer_field("batch", 2, 0, 3, {1, 2, 2}),
                                 integer_field("length", 2, 0, 7, {1, 2, 3, 3}),
                                 integer_field("keys", 2, 0, 5, {1, 2, 3}), flag_field("state"),
                                 word_field("mask", {"none", "bool", "float"}),
                                 word_field("padding", {"none", "bool", "float"})});
    return fields;
  };
  return {
      {{.name = "linear",
        .makes = "layer",
        .fields = {size("inputs", 0), size("outputs", 0), no_bias, dtype},
        .most = 1},
       make_linear},
      {{.name = "gru",
        .makes = "layer",
        .fields = {size("inputs", 1), size("hidden", 1), integer_field("layers", 1, 1, 3, {1, 1, 2}),
                   flag_field("bidirectional"), no_bias, batch_first, dtype},
        .most = 1},
       make_gru},
      {{.name = "attention",
        .makes = "layer",
        .fields = {integer_field("heads", 2, 1, 3), integer_field("head_dim", 2, 1, 6, {1, 2, 2}),
                   integer_field("kdim", 0, 0, 6, {0, 0, 3}), integer_field("vdim", 0, 0, 6, {0, 0, 3}),
                   no_bias, batch_first, dtype},
        .most = 1},
       make_attention},
      {{.name = "run",
        .takes = {"layer"},
        .fields = call_with(
            {word_field("from", {"both", "output", "second", "no_grad"}), flag_field("causal")}),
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
        .fields = {word_field("reduction", {"mean", "sum", "none"}), rank_field(), dtype},
        .most = 2},
       run_mse},
  };
}

}  // namespace strain::fuzz::layers
