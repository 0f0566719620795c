#include "strain/strain.h"
#include "tests/bench/engine/workloads.h"

namespace bench {
namespace {

struct OwnEngine {
  using Tensor = strain::Tensor;

  class Gru {
   public:
    explicit Gru(std::int64_t size) : layer_(size, size, random_) {}
    Tensor operator()(const Tensor& input) const { return layer_(input).output; }
    std::vector<Tensor> weights() const {
      std::vector<Tensor> all;
      for (const auto& [name, tensor] : layer_.parameters()) all.push_back(tensor);
      return all;
    }

   private:
    strain::Random random_{1};
    strain::nn::GRU layer_;
  };

  struct Attention {
    Attention(std::int64_t /*length*/, std::int64_t /*features*/) {}
    Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value) const {
      return scaled_dot_product_attention(rope(query), rope(key), value, std::nullopt, true,
                                          std::nullopt, true);
    }
  };

  struct Trainer {
    explicit Trainer(const std::vector<Tensor>& weights)
        : all{{"", weights}}, adam(all, {.weight_decay = 0.1, .decoupled_weight_decay = true}) {}
    void step() {
      clip_grad_norm_(all, 0.25);
      adam.step();
    }

    strain::nn::Parameters all;
    strain::nn::Adam adam;
  };

  static Tensor indices(const Tensor& x) { return to(x, strain::DType::kI64); }
  static Tensor cross_entropy(const Tensor& x, const Tensor& y) {
    return strain::cross_entropy(x, y);
  }
  static Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, bool is_causal) {
    return scaled_dot_product_attention(q, k, v, std::nullopt, is_causal);
  }
  static void set_threads(int count) { strain::set_num_threads(count); }
  static Tensor tensor(const std::vector<float>& values, const Shape& sizes) {
    return strain::from_bytes(std::as_bytes(std::span(values)), strain::DType::kF32, sizes);
  }
  static Shape shape(const Tensor& x) { return {x.shape().begin(), x.shape().end()}; }
  static Tensor packed(const Tensor& x) { return contiguous(x); }
  static double sum_of_squares(const Tensor& x) {
    const Tensor wide = to(x, strain::DType::kF64);
    return strain::item<double>(sum(wide * wide));
  }

  static void make_leaf(const Tensor& x) { set_requires_grad(x); }
  static void backward(const Tensor& y, const Tensor& cotangent) { strain::backward(y, cotangent); }
  static Tensor gradient(const Tensor& x) { return grad(x).value(); }
  static void clear_gradient(const Tensor& x) { zero_grad(x); }
  static void descend(const Tensor& x, const Tensor& slope, double rate) {
    const strain::NoGrad no_grad;
    sub_(x, slope, rate);
  }
};

}  // namespace

Contender own_engine() { return Workloads<OwnEngine>::contender("strain"); }

}  // namespace bench
