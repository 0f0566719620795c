#pragma once

// The workloads, written once. The two engines name their ops alike, so a call finds the op by its
// operand's type. The class E covers the few places where they differ.

#include <array>
#include <memory>
#include <utility>

#include "tests/bench/engine/workload.h"

namespace bench {

template <class E>
class Workloads {
 public:
  static Contender contender(std::string name) {
    Workloads all;
    all.small_ops("small", false);
    all.small_ops("small recorded", true);
    all.add_workload("small/mul and backward", [] { return chain(1, 64); });
    for (const auto& [batch, hidden] : {std::pair{1, 7}, {32, 7}, {8, 32}, {1, 128}, {32, 128}}) {
      all.add_workload("gru/batch " + std::to_string(batch) + ", hidden " + std::to_string(hidden),
                       [batch, hidden] { return gru_step(20, batch, hidden); });
    }
    all.add_workload("attention/forward and backward", [] { return attention_step(1024); });
    all.add_workload("transformer/training step", [] { return transformer_step(8); });
    all.network_ops("", false);
    all.network_ops(", and backward", true);
    all.large_ops("1M", 1024);
    all.large_ops("16M", 4096);
    for (const std::int64_t n : {256, 512, 1000, 2048}) {
      all.op("matmul/" + std::to_string(n), {n, n}, [](auto& a, auto& b) { return matmul(a, b); });
    }
    all.op("matmul/512, right transposed", {512, 512},
           [](auto& a, auto& b) { return matmul(a, transpose(b, 0, 1)); });
    all.op("matmul/512, left transposed", {512, 512},
           [](auto& a, auto& b) { return matmul(transpose(a, 0, 1), b); });
    return {std::move(name), E::set_threads, std::move(all.list_), scaled()};
  }

 private:
  using Tensor = typename E::Tensor;

  static std::vector<Workload> scaled() {
    return {{"chain of 20,000 ops", [] { return chain(20'000, 64); }},
            {"chain of 200,000 ops", [] { return chain(200'000, 64); }},
            {"chain on 4M elements", [] { return chain(4, 4'000'000); }},
            {"chain on 40M elements", [] { return chain(4, 40'000'000); }},
            {"GRU, 50 steps", [] { return gru_step(50, 32, 128); }},
            {"GRU, 500 steps", [] { return gru_step(500, 32, 128); }},
            {"attention, 1,024 graphs", [] { return attention_step(1024); }},
            {"attention, 10,240 graphs", [] { return attention_step(10'240); }},
            {"transformer, batch 8", [] { return transformer_step(8); }},
            {"transformer, batch 80", [] { return transformer_step(80); }},
            {"50 products with one weight", [] { return shared_weight(50); }},
            {"500 products with one weight", [] { return shared_weight(500); }},
            {"50 rows of one tensor", [] { return rows(50); }},
            {"500 rows of one tensor", [] { return rows(500); }}};
  }

  static Tensor drawn(const Shape& shape, float low = -1, float high = 1) {
    return E::tensor(sample(shape, low, high), shape);
  }

  template <class Step>
  static Prepared prepared(const Step& step) {
    return {[step] { step(); }, [step] { return E::sum_of_squares(step()); }};
  }

  void add_workload(std::string name, std::function<Prepared()> prepare) {
    list_.push_back({std::move(name), std::move(prepare)});
  }

  /// The first operand has either sign, and the second is positive.
  template <class Op>
  void op(std::string name, const Shape& shape, Op apply, bool recorded = false) {
    add_workload(std::move(name), [=] {
      const Tensor a = drawn(shape, -3, 3);
      const Tensor b = drawn(shape, 0.5F, 4);
      if (recorded) E::make_leaf(a);
      return prepared([=] { return Tensor(apply(a, b)); });
    });
  }

  void small_ops(const std::string& group, bool recorded) {
    const auto row = [&](const char* name, auto apply) {
      op(group + "/" + name, {8, 8}, apply, recorded);
    };
    row("add", [](auto& a, auto& b) { return add(a, b); });
    row("mul", [](auto& a, auto& b) { return mul(a, b); });
    row("mul by a number", [](auto& a, auto&) { return mul(a, 1.5); });
    row("relu", [](auto& a, auto&) { return relu(a); });
    row("tanh", [](auto& a, auto&) { return tanh(a); });
    row("sum", [](auto& a, auto&) { return sum(a); });
    row("softmax", [](auto& a, auto&) { return softmax(a, 1); });
    row("matmul", [](auto& a, auto& b) { return matmul(a, b); });
    row("transpose", [](auto& a, auto&) { return transpose(a, 0, 1); });
  }

  /// `apply` takes three operands. With `differentiates`, each of them also gets its gradient.
  template <class Op>
  void layer(std::string name, const std::array<Shape, 3>& shapes, bool differentiates, Op apply) {
    add_workload(std::move(name), [=] {
      const std::array in = {drawn(shapes[0]), drawn(shapes[1], -0.9F), drawn(shapes[2], -0.8F)};
      const auto forward = [=] { return Tensor(apply(in[0], in[1], in[2])); };
      if (!differentiates) return prepared(forward);
      const Tensor cotangent = drawn(E::shape(forward()), -0.7F);
      for (const Tensor& leaf : in) E::make_leaf(leaf);
      return prepared([=] {
        for (const Tensor& leaf : in) E::clear_gradient(leaf);
        E::backward(forward(), cotangent);
        return E::gradient(in[1]);
      });
    });
  }

  /// The convolutions are three of ResNet's, on a batch of 8.
  void network_ops(const std::string& suffix, bool differentiates) {
    const auto conv = [&](const char* name, const Shape& images, const Shape& weight, int stride) {
      layer(std::string("conv2d/") + name + suffix, {images, weight, {weight[0]}}, differentiates,
            [stride, padding = weight[2] / 2](auto& x, auto& w, auto& bias) {
              return conv2d(x, w, bias, Shape{stride, stride}, Shape{padding, padding});
            });
    };
    conv("3 by 3", {8, 64, 56, 56}, {64, 64, 3, 3}, 1);
    conv("1 by 1", {8, 256, 28, 28}, {128, 256, 1, 1}, 1);
    conv("7 by 7", {8, 3, 224, 224}, {64, 3, 7, 7}, 2);
    const Shape heads = {2, 8, 512, 64};
    for (const bool is_causal : {false, true}) {
      layer((is_causal ? "attention/causal" : "attention/full") + suffix, {heads, heads, heads},
            differentiates, [is_causal](auto& query, auto& key, auto& value) {
              return E::attention(query, key, value, is_causal);
            });
    }
  }

  void large_ops(const std::string& size, std::int64_t n) {
    const auto row = [&](const char* group, const char* name, auto apply) {
      op(group + (" " + size) + "/" + name, {n, n}, apply);
    };
    const char* group = "elementwise";
    row(group, "add", [](auto& a, auto& b) { return add(a, b); });
    row(group, "add a row", [](auto& a, auto& b) { return add(a, select(b, 0, 0)); });
    row(group, "div", [](auto& a, auto& b) { return div(a, b); });
    row(group, "lt", [](auto& a, auto& b) { return lt(a, b); });
    row(group, "relu", [](auto& a, auto&) { return relu(a); });
    row(group, "exp", [](auto& a, auto&) { return exp(a); });
    row(group, "log", [](auto&, auto& b) { return log(b); });
    row(group, "sin", [](auto& a, auto&) { return sin(a); });
    row(group, "tanh", [](auto& a, auto&) { return tanh(a); });
    row(group, "sigmoid", [](auto& a, auto&) { return sigmoid(a); });
    row(group, "gelu", [](auto& a, auto&) { return gelu(a); });
    row(group, "pow", [](auto& a, auto& b) { return pow(b, a); });
    group = "reduction";
    row(group, "sum", [](auto&, auto& b) { return sum(b); });
    row(group, "sum of rows", [](auto& a, auto&) { return sum(a, 1); });
    row(group, "sum of columns", [](auto& a, auto&) { return sum(a, 0); });
    row(group, "amax of rows", [](auto& a, auto&) { return amax(a, 1); });
    row(group, "argmax of rows", [](auto& a, auto&) { return argmax(a, 1); });
    row(group, "var", [](auto& a, auto&) { return var(a); });
    row("softmax", "of rows", [](auto& a, auto&) { return softmax(a, 1); });
    row("softmax", "of columns", [](auto& a, auto&) { return softmax(a, 0); });
    group = "transposed";
    row(group, "copy", [](auto& a, auto&) { return E::packed(transpose(a, 0, 1)); });
    row(group, "add", [](auto& a, auto& b) { return add(a, transpose(b, 0, 1)); });
  }

  static Prepared chain(std::int64_t ops, std::int64_t elements) {
    const Tensor x = drawn({elements});
    const Tensor ones = drawn({elements}, 1, 1);
    E::make_leaf(x);
    return prepared([=] {
      Tensor y = x;
      for (std::int64_t i = 0; i < ops; ++i) y = i % 2 == 0 ? mul(y, ones) : tanh(y);
      E::clear_gradient(x);
      E::backward(y, ones);
      return E::gradient(x);
    });
  }

  /// `branch(x, i)` for each i below `width`, stacked.
  template <class Branch>
  static Prepared wide(const Tensor& x, std::int64_t width, const Branch& branch) {
    const Tensor one = drawn({}, 1, 1);
    E::make_leaf(x);
    return prepared([=] {
      std::vector<Tensor> branches;
      branches.reserve(width);
      for (std::int64_t i = 0; i < width; ++i) branches.push_back(branch(x, i));
      E::clear_gradient(x);
      E::backward(sum(stack(branches)), one);
      return E::gradient(x);
    });
  }

  static Prepared shared_weight(std::int64_t width) {
    return wide(drawn({1024, 1024}), width,
                [row = drawn({1, 1024})](auto& weight, auto) { return matmul(row, weight); });
  }

  static Prepared rows(std::int64_t width) {
    return wide(drawn({width, 32, 128}), width,
                [](auto& x, std::int64_t i) { return tanh(select(x, 0, i)); });
  }

  /// Forward over the sequence, a squared error, backward, and a step of gradient descent.
  static Prepared gru_step(std::int64_t steps, std::int64_t batch, std::int64_t hidden) {
    const typename E::Gru gru(hidden);
    const std::vector<Tensor> weights = gru.weights();
    for (const Tensor& weight : weights) {
      E::descend(weight, sub(weight, drawn(E::shape(weight), -0.1F, 0.1F)), 1);
    }
    const Tensor input = drawn({steps, batch, hidden});
    const Tensor target = drawn({steps, batch, hidden}, 0, 0.5F);
    const Tensor one = drawn({}, 1, 1);
    return prepared([=] {
      for (const Tensor& weight : weights) E::clear_gradient(weight);
      E::backward(mse_loss(gru(input), target), one);
      for (const Tensor& weight : weights) E::descend(weight, E::gradient(weight), 1e-3);
      return E::gradient(weights[1]);
    });
  }

  /// As in engine/examples/attention_step.cc.
  static Prepared attention_step(std::int64_t graphs) {
    const Tensor queries = drawn({graphs, 1, 128});
    const Tensor keys = drawn({graphs, 1, 20, 128});
    const Tensor values = drawn({graphs, 1, 20, 128}, -2, 1);
    const Tensor cotangent = drawn({graphs, 128}, -1, 2);
    for (const Tensor& leaf : {queries, keys, values}) E::make_leaf(leaf);
    return prepared([=] {
      for (const Tensor& leaf : {queries, keys, values}) E::clear_gradient(leaf);
      const auto by_head = [&](const Tensor& nodes) {
        return permute(reshape(nodes, {graphs, 1, 20, 8, 16}), {3, 0, 1, 2, 4});
      };
      const Tensor q = permute(reshape(queries, {graphs, 1, 8, 1, 16}), {2, 0, 1, 3, 4});
      const Tensor scores = div(matmul(q, transpose(by_head(keys), -2, -1)), 4.0);
      const Tensor heads = matmul(softmax(scores, -1), by_head(values));
      E::backward(reshape(permute(heads, {1, 2, 3, 0, 4}), {graphs, 128}), cotangent);
      return E::gradient(keys);
    });
  }

  /// The model and the step of engine/examples/transformer.cc, in f32.
  static Prepared transformer_step(std::int64_t batch) {
    std::vector<Tensor> weights;
    const auto leaf = [&](const Shape& shape, float middle) {
      const float reach = 0.09F + 1e-4F * static_cast<float>(weights.size());
      weights.push_back(drawn(shape, middle - reach, middle + reach));
      E::make_leaf(weights.back());
    };
    leaf({256, 128}, 0);
    for (int block = 0; block < 2; ++block) {
      leaf({128}, 1);
      for (const std::int64_t rows : {128, 64, 64, 128}) leaf({rows, 128}, 0);
      leaf({128}, 1);
      for (const Shape& shape : {Shape{384, 128}, {384, 128}, {128, 384}}) leaf(shape, 0);
    }
    for (const Shape& shape : {Shape{128}, {128}, {256, 128}, {256}}) leaf(shape, 0);
    const Tensor tokens = E::indices(drawn({batch, 64}, 0, 255));
    const Tensor targets = E::indices(drawn({batch * 64}, 1, 255));
    const Tensor one = drawn({}, 1, 1);
    const auto trainer = std::make_shared<typename E::Trainer>(weights);
    const typename E::Attention attend(64, 32);
    return prepared([=] {
      auto next = weights.begin();
      const auto project = [&](const Tensor& x) { return matmul(x, transpose(*next++, 0, 1)); };
      const auto heads = [&](const Tensor& x) {
        return transpose(reshape(project(x), {batch, 64, -1, 32}), 1, 2);
      };
      const auto attended = [&](const Tensor& x) {
        const Tensor query = heads(x);
        const Tensor key = heads(x);
        const Tensor value = heads(x);
        return project(flatten(transpose(attend(query, key, value), 1, 2), 2));
      };
      const auto fed = [&](const Tensor& x) {
        const Tensor gate = silu(project(x));
        return project(mul(gate, project(x)));
      };
      for (const Tensor& weight : weights) E::clear_gradient(weight);
      Tensor x = embedding(*next++, tokens);
      for (int block = 0; block < 2; ++block) {
        x = add(x, attended(rms_norm(x, {128}, *next++, 1e-6)));
        x = add(x, fed(rms_norm(x, {128}, *next++, 1e-6)));
      }
      x = flatten(layer_norm(x, {128}, next[0], next[1]), 0, 1);
      E::backward(E::cross_entropy(addmm(next[3], x, transpose(next[2], 0, 1)), targets), one);
      trainer->step();
      return E::gradient(weights[2]);
    });
  }

  std::vector<Workload> list_;
};

}  // namespace bench
