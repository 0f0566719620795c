// The lines that make a layer.

#include "fuzz/selftest/layers/formulas.h"
#include "fuzz/selftest/layers/layer.h"

namespace strain::fuzz::layers {
namespace {

/// A parameter that a new layer must have, uniform within ±`bound`.
struct Promised {
  std::string name;
  Shape shape;
  Real bound;
};

constexpr std::int64_t kMostProducts = 100'000;

std::int64_t count_of(const Arrays& arrays) {
  std::int64_t total = 0;
  for (const auto& [name, array] : arrays) total += std::ssize(array.values);
  return total;
}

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
  std::vector<Array> formula(const Math& m, const Arrays& given,
                             bool /*is_causal*/) const override {
    return {linear_formula(m, given)};
  }

  nn::Linear linear;
};

struct GruLayer final : Layer {
  GruLayer(nn::GRU made, const nn::GRUOptions& with) : gru(std::move(made)), options(with) {}

  Arrays draw_operands(Stage& stage) const override {
    // The model takes one product for each parameter, sequence and step.
    std::int64_t room = kMostProducts / count_of(held);
    const std::int64_t batch = std::min(stage.integer("batch"), room);
    room /= std::max<std::int64_t>(batch, 1);
    Arrays operands;
    operands["input"] = stage.draw(
        dtype, sequence_shape(options.batch_first, std::min(stage.integer("length"), room), batch,
                              held.at("weight_ih_l0").shape[1]));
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
  std::vector<Array> formula(const Math& m, const Arrays& given,
                             bool /*is_causal*/) const override {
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
      if (kind != "none")
        operands[operand] = stage.draw(kind == "bool" ? DType::boolean : dtype, shape);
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

}  // namespace

Uses module_uses() {
  const Field dtype = float_dtype_field();
  const Field no_bias = flag_field("no_bias");
  const Field batch_first = flag_field("batch_first");
  // Mostly tiny. The largest sizes pass one vector of 16 floats.
  const auto size = [](std::string_view key, std::int64_t low) {
    return integer_field(key, 2, low, 19, {1, 2, 2, 3, 3, 4});
  };
  return {
      {{.name = "linear",
        .makes = "layer",
        .fields = {size("inputs", 0), size("outputs", 0), no_bias, dtype},
        .most = 1},
       make_linear},
      {{.name = "gru",
        .makes = "layer",
        .fields = {size("inputs", 1), size("hidden", 1),
                   integer_field("layers", 1, 1, 3, {1, 1, 2}), flag_field("bidirectional"),
                   no_bias, batch_first, dtype},
        .most = 1},
       make_gru},
      {{.name = "attention",
        .makes = "layer",
        .fields = {integer_field("heads", 2, 1, 3), integer_field("head_dim", 2, 1, 6, {1, 2, 2}),
                   integer_field("kdim", 0, 0, 6, {0, 0, 3}),
                   integer_field("vdim", 0, 0, 6, {0, 0, 3}), no_bias, batch_first, dtype},
        .most = 1},
       make_attention},
  };
}

}  // namespace strain::fuzz::layers
