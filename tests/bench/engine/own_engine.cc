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
