// The lines that make an optimizer and step it. Each step is judged on the parameters, gradients
// and state that the engine held before it.

#include "fuzz/selftest/layers/formulas.h"
#include "fuzz/selftest/layers/layer.h"

namespace strain::fuzz::layers {

struct Trainer {
  std::string name;
  std::shared_ptr<Layer> layer;
  std::unique_ptr<nn::Optimizer> optimizer;
  double lr;
  /// One element's next value. It replaces the elements of `moments` too.
  std::function<Number(const Math& m, const Number& lr, Number value, Number gradient,
                       Numbers& moments, Real steps)>
      update;
  std::vector<std::string> moments = {};
  bool counts_steps = false;
  /// What the optimizer's state must hold.
  Arrays state = {};
};

namespace {

double thousandths(const Stage& stage, std::string_view key) {
  return static_cast<double>(stage.integer(key)) / 1000;
}

DType state_dtype(const Layer& layer) { return is_half(layer.dtype) ? DType::f32 : layer.dtype; }

/// With `tied`, the first tensor is there under a second name, and must still get one update.
nn::Parameters parameters_for(Stage& stage) {
  nn::Parameters parameters = stage.layers.at(stage.operand())->parameters;
  if (stage.flag("tied")) parameters.add("tied", Tensor(parameters.begin()->tensor));
  return parameters;
}

void check_state(Stage& stage, Trainer& trainer) {
  const nn::Parameters& state = trainer.optimizer->state();
  stage.require(state.size() == trainer.state.size(), trainer.name + " keeps the wrong tensors",
                to_string(state));
  for (const auto& [name, expected] : trainer.state) {
    stage.expect("the state of " + trainer.name, state.at(name), expected, name);
  }
  trainer.state = read(state);
}

void adopt(Stage& stage, Trainer made) {
  Trainer& trainer = *(stage.trainers[stage.result()] = std::make_shared<Trainer>(std::move(made)));
  for (const auto& [name, array] : trainer.layer->held) {
    for (const std::string& moment : trainer.moments) {
      trainer.state[name + moment] = {state_dtype(*trainer.layer), array.shape};
    }
    if (trainer.counts_steps) trainer.state[name + ".step"] = {DType::i64};
  }
  check_state(stage, trainer);
}

void make_sgd(Stage& stage) {
  const nn::SGDOptions options = {thousandths(stage, "lr"), thousandths(stage, "momentum"),
                                  thousandths(stage, "decay"),
                                  stage.flag("nesterov") && stage.integer("momentum") > 0};
  const auto update = [options](const Math& m, const Number& lr, Number value, Number gradient,
                                Numbers& moments, Real /*steps*/) {
    gradient = m.add(gradient, m.mul(m.constant(options.weight_decay), value));
    if (!moments.empty()) {
      const Number momentum = m.constant(options.momentum);
      moments[0] = m.add(m.mul(momentum, moments[0]), gradient);
      gradient = options.nesterov ? m.add(gradient, m.mul(momentum, moments[0])) : moments[0];
    }
    return m.sub(value, m.mul(lr, gradient));
  };
  Trainer trainer{"SGD", stage.layers.at(stage.operand()),
                  std::make_unique<nn::SGD>(parameters_for(stage), options), options.lr, update};
  if (options.momentum > 0) trainer.moments = {".momentum_buffer"};
  adopt(stage, std::move(trainer));
}

void make_adam(Stage& stage) {
  const nn::AdamOptions options = {thousandths(stage, "lr"),    thousandths(stage, "beta1"),
                                   thousandths(stage, "beta2"), thousandths(stage, "eps") + 1e-8,
                                   thousandths(stage, "decay"), stage.flag("decoupled")};
  const auto update = [options](const Math& m, const Number& lr, Number value, Number gradient,
                                Numbers& moments, Real steps) {
    const Number decay = m.constant(options.weight_decay);
    if (options.decoupled_weight_decay) {
      value = blend(m, value, {0}, m.mul(lr, decay));
    } else {
      gradient = m.add(gradient, m.mul(decay, value));
    }
    const auto unbiased_average = [&](Number& moment, double beta, const Number& sample) {
      moment = blend(m, moment, sample, m.round(m.sub({1}, m.constant(beta))));
      return m.scale_down(moment, m.sub({1}, m.pow(m.constant(beta), {steps})));
    };
    const Number mean = unbiased_average(moments[0], options.beta1, gradient);
    const Number square = unbiased_average(moments[1], options.beta2, m.mul(gradient, gradient));
    const Number scale = m.add(m.apply(kSqrt, square), m.constant(options.eps));
    return m.sub(value, m.mul(lr, m.scale_down(mean, scale)));
  };
  adopt(stage, {"Adam",
                stage.layers.at(stage.operand()),
                std::make_unique<nn::Adam>(parameters_for(stage), options),
                options.lr,
                update,
                {".exp_avg", ".exp_avg_sq"},
                true});
}

Number finite_or_unknown(const Number& x) { return x.is_finite() ? x : Number::unknown(); }

/// Moves the model of one parameter, and of its state, on by a step.
void step_model(Trainer& trainer, const std::string& name, const Array& gradient) {
  const Math m(state_dtype(*trainer.layer), kContract, nullptr);
  Real steps = 0;
  if (trainer.counts_steps) {
    Number& kept_steps = trainer.state.at(name + ".step").values[0];
    kept_steps.value = steps = kept_steps.value + 1;
  }
  Array& parameter = trainer.layer->held.at(name);
  Array next{m.dtype(), parameter.shape};
  std::vector<Numbers*> kept;
  kept.reserve(trainer.moments.size());
  for (const std::string& moment : trainer.moments) {
    kept.push_back(&trainer.state.at(name + moment).values);
  }
  Numbers moments(kept.size());
  for (std::size_t at = 0; at < next.values.size(); ++at) {
    for (std::size_t i = 0; i < kept.size(); ++i) moments[i] = finite_or_unknown((*kept[i])[at]);
    next.values[at] =
        trainer.update(m, m.constant(trainer.lr), finite_or_unknown(parameter.values[at]),
                       finite_or_unknown(gradient.values[at]), moments, steps);
    for (std::size_t i = 0; i < kept.size(); ++i) (*kept[i])[at] = moments[i];
  }
  parameter = converted(next, parameter.dtype);
}

void step(Stage& stage) {
  Trainer& trainer = *stage.trainers.at(stage.operand());
  Layer& layer = *trainer.layer;
  for (std::int64_t left = stage.integer("times"); left > 0; --left) {
    Arrays gradients;
    for (const auto& [name, tensor] : layer.parameters) {
      if (requires_grad(tensor) && stage.random.percent(70)) {
        backward(tensor, stage.place(stage.draw(layer.dtype, layer.held.at(name).shape)));
      }
      const std::optional<Tensor> gradient = grad(tensor);
      if (gradient) step_model(trainer, name, gradients[name] = read(*gradient));
    }
    trainer.optimizer->step();
    check_state(stage, trainer);
    for (const auto& [name, tensor] : layer.parameters) {
      stage.expect("a parameter after a step of " + trainer.name, tensor, layer.held.at(name),
                   name);
      const std::optional<Tensor> gradient = grad(tensor);
      stage.require(gradient.has_value() == gradients.contains(name), "a step drops a gradient");
      if (gradient) stage.expect("a gradient after a step", *gradient, gradients.at(name), name);
    }
    layer.held = read(layer.parameters);
  }
}

void clear_gradients(Stage& stage) {
  const Trainer& trainer = *stage.trainers.at(stage.operand());
  trainer.optimizer->zero_grad();
  for (const auto& [name, tensor] : trainer.layer->parameters) {
    stage.require(!grad(tensor), "a gradient is left after zero_grad", name);
  }
}

void set_lr(Stage& stage) {
  Trainer& trainer = *stage.trainers.at(stage.operand());
  trainer.lr = thousandths(stage, "lr");
  trainer.optimizer->set_lr(trainer.lr);
  stage.expect_refusal<ValueError>("a learning rate that is negative or not finite", [&] {
    trainer.optimizer->set_lr(stage.random.pick({-0.5, HUGE_VAL, std::nan("")}));
  });
  stage.require(trainer.optimizer->lr() == trainer.lr, "the learning rate is not the one set");
}

}  // namespace

Uses optimizer_uses() {
  const auto rate = [](std::string_view key, std::int64_t usual) {
    return integer_field(key, usual, 0, 999, {0, 100, 500, 900, 999});
  };
  return {
      {{.name = "sgd",
        .makes = "optimizer",
        .takes = {"layer"},
        .fields = {rate("lr", 100), rate("momentum", 0), rate("decay", 0), flag_field("nesterov"),
                   flag_field("tied")},
        .most = 1},
       make_sgd},
      {{.name = "adam",
        .makes = "optimizer",
        .takes = {"layer"},
        .fields = {rate("lr", 100), rate("beta1", 900), rate("beta2", 999), rate("eps", 0),
                   rate("decay", 0), flag_field("decoupled"), flag_field("tied")},
        .most = 1},
       make_adam},
      {{.name = "step",
        .takes = {"optimizer"},
        .fields = {integer_field("times", 1, 1, 12, {1, 2, 2})},
        .most = 3,
        .is_staple = true},
       step},
      {{.name = "zero_grad", .takes = {"optimizer"}, .most = 2}, clear_gradients},
      {{.name = "set_lr", .takes = {"optimizer"}, .fields = {rate("lr", 100)}, .most = 2}, set_lr},
  };
}

}  // namespace strain::fuzz::layers
