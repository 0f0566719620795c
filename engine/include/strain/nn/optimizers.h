#pragma once

#include <vector>

#include "strain/nn/parameters.h"

namespace strain::nn {

/// What SGD and Adam share. A tensor listed under two names is updated once. The arithmetic and the
/// state of an f16 or bf16 parameter are f32.
class Optimizer {
 public:
  virtual ~Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Updates, in place, each parameter that has a gradient. Every new value is computed before any
  /// is written.
  void step(Site site = Site::current());

  /// Makes every parameter's gradient absent.
  void zero_grad(Site site = Site::current());

  double lr() const { return lr_; }
  /// Throws ValueError unless `lr` is finite and not negative.
  void set_lr(double lr, Site site = Site::current());

  /// The tensors that carry over between steps, such as "head.weight.exp_avg". To resume training,
  /// save and load them like a model's.
  const Parameters& state() const { return state_; }

 protected:
  /// Throws ParameterError if nothing requires grad, or if a tensor is not a leaf.
  Optimizer(const char* name, const Parameters& parameters, double lr, Site site);
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// Gives every parameter one more tensor of state: zeros of its shape, or an i64 count.
  void add_moment(const char* name);
  void add_count(const char* name);

  /// Gives the parameter's next value, and replaces the handles in `state` with their next values.
  virtual Tensor update(const Tensor& value, const Tensor& gradient,
                        std::vector<Tensor>& state) const = 0;

 private:
  /// One parameter, and the state that belongs to it.
  struct Slot {
    Parameter parameter;
    std::vector<Tensor> state;
  };

  const char* name_;
  double lr_ = 0;
  std::vector<Slot> slots_;
  Parameters state_;
};

/// Scales all the gradients by one factor, so that their joint Euclidean norm is at most
/// `max_norm`, and gives that norm as it was. Throws ValueError, and changes nothing, if it is not
/// finite.
double clip_grad_norm_(const Parameters& parameters, double max_norm, Site site = Site::current());

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent, as torch.optim.SGD.
class SGD final : public Optimizer {
 public:
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {},
               Site site = Site::current());

 private:
  Tensor update(const Tensor& value, const Tensor& gradient,
                std::vector<Tensor>& state) const override;

  SGDOptions options_;
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  /// Shrinks the weights and leaves the gradient alone, as torch.optim.AdamW does.
  bool decoupled_weight_decay = false;
};

/// As torch.optim.Adam.
class Adam final : public Optimizer {
 public:
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {},
                Site site = Site::current());

 private:
  Tensor update(const Tensor& value, const Tensor& gradient,
                std::vector<Tensor>& state) const override;

  AdamOptions options_;
};

}  // namespace strain::nn
