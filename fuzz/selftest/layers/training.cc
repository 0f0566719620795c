// The lines for the layers that wrap one op, for dropout and for clipping. Programs judge those
// ops, so a layer only has to call its op with its own parameters and options.

#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/selftest/layers/formulas.h"

namespace strain::fuzz::layers {
namespace {

Array all_of(DType dtype, const Shape& shape, double value) {
  return {dtype, shape, Numbers(count(shape), {value})};
}

/// Checks that the parameter starts as `first`, and then gives it other values.
Tensor redrawn(Stage& stage, const nn::Parameters& parameters, const char* name,
               const Array& first) {
  const Tensor tensor = parameters.at(name);
  stage.expect("a new parameter", tensor, first, name);
  stage.require(requires_grad(tensor) && tensor.device() == stage.device,
                "a new parameter is not a leaf on the layer's device", name);
  const NoGrad no_grad;
  return copy_(tensor, stage.place(stage.draw(first.dtype, first.shape)));
}

/// The two results must be equal, and so must the gradients that they give `weight`.
void expect_same(Stage& stage, const std::string& layer, const Tensor& weight, const Tensor& got,
                 const Tensor& of_op) {
  stage.expect("the output of " + layer, got, read(of_op));
  const Tensor cotangent = stage.place(stage.draw(stage.dtype(), read(got).shape));
  const auto gradient_from = [&](const Tensor& root) {
    zero_grad(weight);
    backward(root, cotangent);
    return grad(weight).value_or(zeros({}));
  };
  const Array expected = read(gradient_from(of_op));
  stage.expect("the gradient of " + layer, gradient_from(got), expected);
}

double draw_eps(Stage& stage) { return stage.random.pick({1e-5, 0.25, 1.0}); }

void wrap_embedding(Stage& stage) {
  const Shape shape = {stage.random.between(1, 5), stage.random.between(0, 3)};
  const auto padding = stage.random.percent(50)
                           ? std::nullopt
                           : std::optional(stage.random.between(-shape[0], shape[0] - 1));
  engine::Random random(stage.integer("seed"));
  engine::Random same = random;
  const nn::Embedding layer(shape[0], shape[1], random,
                            {padding, to_engine(stage.dtype()), stage.device});
  const Tensor first = randn(shape, same, engine::DType::kF64);
  if (padding) fill_(select(first, 0, *padding), 0);
  const Tensor weight =
      redrawn(stage, layer.parameters(), "weight", converted(read(first), stage.dtype()));
  const Tensor indices =
      remainder(stage.place(stage.draw(DType::i64, stage.draw_shape(2))), shape[0]);
  expect_same(stage, "Embedding", weight, layer(indices), embedding(weight, indices, padding));
}

void wrap_norm(Stage& stage, bool centers) {
  const Shape shape = stage.draw_shape(3);
  const Shape last(shape.begin() + stage.random.below(3), shape.end());
  const Tensor input = stage.place(stage.draw(stage.dtype(), shape));
  const double eps = draw_eps(stage);
  if (!centers) {
    const nn::RMSNorm layer(last, {eps, to_engine(stage.dtype()), stage.device});
    const Tensor weight =
        redrawn(stage, layer.parameters(), "weight", all_of(stage.dtype(), last, 1));
    return expect_same(stage, "RMSNorm", weight, layer(input), rms_norm(input, last, weight, eps));
  }
  const bool has_bias = stage.random.percent(70);
  const nn::LayerNorm layer(last, {eps, has_bias, to_engine(stage.dtype()), stage.device});
  const Tensor weight =
      redrawn(stage, layer.parameters(), "weight", all_of(stage.dtype(), last, 1));
  std::optional<Tensor> bias;
  if (has_bias) bias = redrawn(stage, layer.parameters(), "bias", all_of(stage.dtype(), last, 0));
  expect_same(stage, "LayerNorm", weight, layer(input), layer_norm(input, last, weight, bias, eps));
}

void wrap_conv2d(Stage& stage) {
  const auto small = [&] { return stage.random.between(1, 2); };
  const nn::Conv2dOptions with = {
      {small(), small()},       {small() - 1, small()},   {small(), small()}, small(),
      stage.random.percent(70), to_engine(stage.dtype()), stage.device};
  const Shape shape = {with.groups * small(), small(), small(), small()};
  engine::Random random(stage.integer("seed"));
  engine::Random same = random;
  const nn::Conv2d layer(shape[1] * with.groups, shape[0], {shape[2], shape[3]}, random, with);
  const double bound = 1 / std::sqrt(static_cast<double>(shape[1] * shape[2] * shape[3]));
  const auto first = [&](const Shape& sizes) {
    return converted(read((rand(sizes, same, engine::DType::kF64) * 2 - 1) * bound), stage.dtype());
  };
  const Tensor weight = redrawn(stage, layer.parameters(), "weight", first(shape));
  std::optional<Tensor> bias;
  if (with.bias) bias = redrawn(stage, layer.parameters(), "bias", first({shape[0]}));
  const Tensor input =
      stage.place(stage.draw(stage.dtype(), {small(), shape[1] * with.groups, 4, 5}));
  expect_same(stage, "Conv2d", weight, layer(input),
              conv2d(input, weight, bias, with.stride, with.padding, with.dilation, with.groups));
}

/// Moves the model of the running statistics on by one batch.
void track(Arrays& running, const Array& batch, double momentum) {
  const Math m(batch.dtype, kContract, nullptr);
  std::vector<bool> along(batch.shape.size(), true);
  along[1] = false;
  const Lanes channels(batch.shape, along);
  Numbers items;
  for (std::int64_t channel = 0; channel < channels.count(); ++channel) {
    channels.read(channel, batch.values, items);
    const Number mean = mean_of(m, items);
    const Number variance = m.scale_down(center(m, items), {std::ssize(items) - 1});
    for (const auto& [name, of_batch] :
         {std::pair("running_mean", mean), {"running_var", variance}}) {
      Number& kept = running.at(name).values[channel];
      kept = blend(m, kept, of_batch, m.constant(momentum));
    }
  }
  Number& batches = running.at("num_batches_tracked").values[0];
  batches = {batches.value + 1};
}

void wrap_batch_norm(Stage& stage) {
  const Shape channels = {stage.random.between(1, 3)};
  const nn::BatchNormOptions with = {draw_eps(stage), stage.random.pick({0.1, 0.5, 1.0}),
                                     to_engine(stage.dtype()), stage.device};
  const nn::BatchNorm layer(channels[0], with);
  const nn::Parameters held = layer.parameters();
  const Tensor weight = redrawn(stage, held, "weight", all_of(stage.dtype(), channels, 1));
  const Tensor bias = redrawn(stage, held, "bias", all_of(stage.dtype(), channels, 0));
  Arrays running = {{"running_mean", all_of(stage.dtype(), channels, 0)},
                    {"running_var", all_of(stage.dtype(), channels, 1)},
                    {"num_batches_tracked", {DType::i64}}};
  for (int call = 0; call < 3; ++call) {
    Shape shape = {stage.random.between(2, 3), channels[0]};
    shape.resize(stage.random.between(2, 4), 2);
    const Array batch = stage.draw(stage.dtype(), shape);
    const Tensor input = stage.place(batch);
    const bool trains = stage.random.percent(60);
    const auto statistic = [&](const char* name) {
      return trains ? std::nullopt : std::optional(held.at(name));
    };
    expect_same(stage, "BatchNorm", weight,
                layer(input, trains ? nn::Phase::kTraining : nn::Phase::kEvaluation),
                batch_norm(input, weight, bias, statistic("running_mean"), statistic("running_var"),
                           with.eps));
    if (trains) track(running, batch, with.momentum);
    for (auto& [name, expected] : running) {
      stage.expect("a running statistic of BatchNorm", held.at(name), expected, name);
      expected = read(held.at(name));
    }
  }
}

constexpr std::array<std::pair<std::string_view, void (*)(Stage&)>, 5> kWrappers = {
    {{"embedding", wrap_embedding},
     {"layer_norm", [](Stage& stage) { wrap_norm(stage, true); }},
     {"rms_norm", [](Stage& stage) { wrap_norm(stage, false); }},
     {"conv2d", wrap_conv2d},
     {"batch_norm", wrap_batch_norm}}};

void run_dropout(Stage& stage) {
  const Math m(stage.dtype(), kContract, nullptr);
  const double p = static_cast<double>(stage.integer("eighths")) / 8;
  const Shape shape = stage.draw_shape(stage.integer("rank"));
  engine::Random random(stage.integer("seed"));
  engine::Random same = random;
  const Array draws = p == 0 ? all_of(DType::f32, shape, 0) : read(rand(shape, same));
  const auto thinned = [&](Array array) {
    for (std::size_t at = 0; at < array.values.size(); ++at)
      array.values[at] =
          draws.values[at].value < p ? Number() : m.scale_down(array.values[at], {1 - p});
    return array;
  };
  const Array values = stage.draw(stage.dtype(), shape);
  const Array cotangent = stage.draw(stage.dtype(), shape);
  const Tensor input = set_requires_grad(stage.place(values));
  const Tensor result = dropout(input, p, random);
  stage.expect("the result of dropout", result, thinned(values));
  stage.require(random.next() == same.next(), "dropout takes the wrong number of draws");
  backward(result, stage.place(cotangent));
  stage.expect("the gradient of dropout", grad(input).value_or(zeros({0})), thinned(cotangent));
}

void run_clip(Stage& stage) {
  const Math exact(DType::f64, kContract, nullptr);
  const Math m(stage.dtype(), kContract, nullptr);
  nn::Parameters parameters = {{"unused", set_requires_grad(ones(1))}};
  Arrays gradients;
  Numbers squares;
  for (const char* name : {"first", "second"}) {
    const Array& gradient = gradients[name] =
        stage.draw(stage.dtype(), stage.draw_shape(stage.integer("rank")));
    parameters.add(name, set_requires_grad(stage.place(gradient)));
    backward(parameters.at(name), stage.place(gradient));
    for (const Number& each : gradient.values) squares.push_back(exact.mul(each, each));
  }
  if (stage.flag("tied")) parameters.add("tied", parameters.at("first"));
  const double most = stage.random.pick({0.5, 2.0, 100.0});
  const Number norm = exact.apply(kSqrt, exact.sum(squares));
  stage.expect("the norm of the gradients", tensor({nn::clip_grad_norm_(parameters, most)}),
               {DType::f64, {1}, {norm}});
  const Number factor = exact.min(exact.div({most}, exact.add(norm, {1e-6})), {1});
  for (auto& [name, expected] : gradients) {
    for (Number& each : expected.values) each = m.mul(each, m.convert(factor, DType::f64));
    stage.expect("a clipped gradient", grad(parameters.at(name)).value_or(zeros({0})), expected,
                 name);
  }
}

}  // namespace

Uses training_uses() {
  const Field dtype = float_dtype_field();
  return {
      {{.name = "wrap", .fields = {choice_field("op", kWrappers), dtype}, .most = 2},
       [](Stage& stage) { stage.choice("op", kWrappers).second(stage); }},
      {{.name = "dropout",
        .fields = {integer_field("eighths", 4, 0, 8), rank_field(), dtype},
        .most = 1},
       run_dropout},
      {{.name = "clip", .fields = {flag_field("tied"), rank_field(), dtype}, .most = 1}, run_clip},
  };
}

}  // namespace strain::fuzz::layers
