#include "strain/nn/optimizers.h"

#include <cmath>
#include <unordered_set>

#include "autograd/call.h"
#include "base/printable.h"
#include "kernels/copy.h"
#include "nn/assignment.h"
#include "nn/layer.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/read.h"
#include "strain/ops/reductions.h"
#include "strain/ops/unary.h"

namespace strain::nn {

using namespace detail;

Optimizer::Optimizer(const char* name, const Parameters& parameters, double lr, Site site)
    : name_(name) {
  const Call call(name_, site, {});
  set_lr(lr, site);
  bool can_learn = false;
  std::unordered_set<const TensorImpl*> seen;
  for (const Parameter& parameter : parameters) {
    const Tensor& tensor = parameter.tensor;
    if (!is_leaf(tensor)) {
      refuse<ParameterError>("a parameter is not a leaf, so it would get no gradient",
                             {{"name", printable(parameter.name) + ", " + describe(tensor)},
                              {"fix", "call set_requires_grad last, after any op or conversion"}});
    }
    can_learn = can_learn || requires_grad(tensor);
    if (is_floating(tensor.dtype()) && seen.insert(&tensor.impl()).second) {
      slots_.push_back({parameter, {}});
    }
  }
  if (!can_learn) {
    refuse<ParameterError>("no parameter requires grad",
                           {{"parameters", std::to_string(parameters.size())}});
  }
}

void Optimizer::add_moment(const char* name) {
  for (auto& [parameter, state] : slots_) {
    const Tensor& like = parameter.tensor;
    state.push_back(zeros(like.shape(), promote_types(like.dtype(), DType::kF32), like.device()));
    state_.add(parameter.name + "." + name, state.back());
  }
}

void Optimizer::add_count(const char* name) {
  for (auto& [parameter, state] : slots_) {
    state.push_back(zeros({}, DType::kI64));
    state_.add(parameter.name + "." + name, state.back());
  }
}

void Optimizer::set_lr(double lr, Site site) {
  const Call call(name_, site, {});
  require_option("lr", lr);
  lr_ = lr;
}

void Optimizer::step(Site site) {
  const Call call("step", site, {});
  Writes writes;
  for (const auto& [parameter, state] : slots_) {
    const std::optional<Tensor> gradient = grad(parameter.tensor, site);
    if (!gradient) continue;
    std::vector<Tensor> next = state;
    writes.add(parameter.tensor, update(widened(parameter.tensor), widened(*gradient), next));
    for (std::size_t i = 0; i < state.size(); ++i) writes.add(state[i], next[i]);
  }
  writes.commit();
}

void Optimizer::zero_grad(Site site) {
  for (const Slot& slot : slots_) strain::zero_grad(slot.parameter.tensor, site);
}

double clip_grad_norm_(const Parameters& parameters, double max_norm, Site site) {
  const Call call("clip_grad_norm_", site, {});
  if (!(max_norm >= 0)) refuse<ValueError>("max_norm is negative or NaN");
  std::vector<Tensor> gradients;
  std::unordered_set<const TensorImpl*> seen;
  double squares = 0;
  for (const auto& [name, tensor] : parameters) {
    const std::optional<Tensor> gradient = grad(tensor, site);
    if (!gradient || !seen.insert(&tensor.impl()).second) continue;
    const Tensor wide = cast(*gradient, DType::kF64);
    squares += item<double>(sum(wide * wide));
    if (!std::isfinite(squares)) {
      refuse<ValueError>("the norm of the gradients is not finite",
                         {{"name", printable(name) + ", " + describe(tensor)}});
    }
    gradients.push_back(*gradient);
  }
  const double norm = std::sqrt(squares);
  // PyTorch adds the same to the norm.
  const double factor = max_norm / (norm + 1e-6);
  if (factor >= 1) return norm;
  Writes writes;
  for (const Tensor& gradient : gradients) writes.add(gradient, widened(gradient) * factor);
  writes.commit();
  return norm;
}

SGD::SGD(const Parameters& parameters, const SGDOptions& options, Site site)
    : Optimizer("SGD", parameters, options.lr, site), options_(options) {
  const Call call("SGD", site, {});
  require_option("momentum", options.momentum);
  require_option("weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) refuse<ValueError>("nesterov needs a momentum");
  if (options.momentum > 0) add_moment("momentum_buffer");
}

Tensor SGD::update(const Tensor& value, const Tensor& gradient, std::vector<Tensor>& state) const {
  Tensor direction = gradient;
  if (options_.weight_decay > 0) direction = add(direction, value, options_.weight_decay);
  if (options_.momentum > 0) {
    Tensor& velocity = state[0];
    velocity = add(direction, velocity, options_.momentum);
    direction = options_.nesterov ? add(direction, velocity, options_.momentum) : velocity;
  }
  return sub(value, direction, lr());
}

Adam::Adam(const Parameters& parameters, const AdamOptions& options, Site site)
    : Optimizer("Adam", parameters, options.lr, site), options_(options) {
  const Call call("Adam", site, {});
  require_option("beta1", options.beta1, 1);
  require_option("beta2", options.beta2, 1);
  require_option("eps", options.eps);
  require_option("weight_decay", options.weight_decay);
  add_count("step");
  add_moment("exp_avg");
  add_moment("exp_avg_sq");
}

Tensor Adam::update(const Tensor& value, const Tensor& gradient, std::vector<Tensor>& state) const {
  Tensor& count = state[0];
  Tensor& mean = state[1];
  Tensor& square = state[2];
  Tensor start = value;
  Tensor slope = gradient;
  if (options_.weight_decay > 0 && options_.decoupled_weight_decay) {
    start = value * (1 - lr() * options_.weight_decay);
  } else if (options_.weight_decay > 0) {
    slope = add(gradient, value, options_.weight_decay);
  }
  count = count + 1;
  const auto steps = item<double>(count);
  if (steps < 1) refuse<ValueError>("the step count in the optimizer's state is negative");
  mean = add_(mean * options_.beta1, slope, 1 - options_.beta1);
  square = add_(square * options_.beta2, slope * slope, 1 - options_.beta2);
  const Tensor scale = sqrt_(square / (1 - std::pow(options_.beta2, steps)));
  return sub(start, mean / add_(scale, options_.eps), lr() / (1 - std::pow(options_.beta1, steps)));
}

}  // namespace strain::nn
