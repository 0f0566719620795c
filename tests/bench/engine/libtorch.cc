#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>

#include "tests/bench/engine/workloads.h"

namespace bench {
namespace {

struct Libtorch {
  using Tensor = at::Tensor;

  /// The call that torch::nn::GRU makes.
  class Gru {
   public:
    explicit Gru(std::int64_t size) : size_(size) {
      for (const Shape& sizes : {Shape{3 * size, size}, {3 * size, size}, {3 * size}, {3 * size}}) {
        weights_.push_back(at::zeros(sizes).requires_grad_());
      }
    }
    Tensor operator()(const Tensor& input) const {
      const Tensor state = at::zeros({1, input.size(1), size_});
      return std::get<0>(at::gru(input, state, weights_, /*has_biases=*/true, /*num_layers=*/1,
                                 /*dropout=*/0, /*train=*/true, /*bidirectional=*/false,
                                 /*batch_first=*/false));
    }
    std::vector<Tensor> weights() const { return weights_; }

   private:
    std::int64_t size_;
    std::vector<Tensor> weights_;
  };

  /// Libtorch has no rotary embedding, so this keeps its tables, as models do.
  class Attention {
   public:
    Attention(std::int64_t length, std::int64_t features) {
      const Tensor exponents = at::arange(0, features, 2, at::kFloat) / -features;
      const Tensor angles = at::outer(at::arange(length, at::kFloat), at::pow(10000, exponents));
      cos_ = angles.cos();
      sin_ = angles.sin();
    }
    Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value) const {
      return at::scaled_dot_product_attention(rope(query), rope(key), value, {}, 0, true, {}, true);
    }

   private:
    Tensor rope(const Tensor& x) const {
      const std::vector<Tensor> halves = x.chunk(2, -1);
      return at::cat({halves[0] * cos_ - halves[1] * sin_, halves[0] * sin_ + halves[1] * cos_},
                     -1);
    }

    Tensor cos_;
    Tensor sin_;
  };

  struct Trainer {
    explicit Trainer(const std::vector<Tensor>& weights)
        : all(weights), adam(all, torch::optim::AdamWOptions().weight_decay(0.1)) {}
    void step() {
      torch::nn::utils::clip_grad_norm_(all, 0.25);
      adam.step();
    }

    std::vector<Tensor> all;
    torch::optim::AdamW adam;
  };

  static Tensor indices(const Tensor& x) { return x.to(at::kLong); }
  static Tensor cross_entropy(const Tensor& x, const Tensor& y) {
    return at::cross_entropy_loss(x, y);
  }
  static Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, bool is_causal) {
    return at::scaled_dot_product_attention(q, k, v, {}, 0, is_causal);
  }
  static void set_threads(int count) { at::set_num_threads(count); }
  static Tensor tensor(const std::vector<float>& values, const Shape& sizes) {
    return at::tensor(values).view(sizes).clone();
  }
  static Shape shape(const Tensor& x) { return x.sizes().vec(); }
  static Tensor packed(const Tensor& x) { return x.contiguous(); }
  static double sum_of_squares(const Tensor& x) {
    return x.to(at::kDouble).square().sum().item<double>();
  }

  static void make_leaf(const Tensor& x) { x.requires_grad_(); }
  static void backward(const Tensor& y, const Tensor& cotangent) { y.backward(cotangent); }
  static Tensor gradient(const Tensor& x) { return x.grad(); }
  static void clear_gradient(const Tensor& x) { x.mutable_grad().reset(); }
  static void descend(const Tensor& x, const Tensor& slope, double rate) {
    const c10::AutoGradMode no_grad(false);
    x.sub_(slope, rate);
  }
};

}  // namespace

Contender libtorch() { return Workloads<Libtorch>::contender("libtorch"); }

}  // namespace bench
