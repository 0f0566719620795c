// Programs judge the ops on the CPU. Here the simulated device must give the same bits, in results
// and in gradients, on any number of threads.

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {
namespace {

using Results = std::vector<Tensor>;
/// All three are square, and `index` holds positions along either dim.
using Family = Results (*)(const Tensor& a, const Tensor& b, const Tensor& index);

Results views(const Tensor& a, const Tensor& b, const Tensor& /*index*/) {
  const Tensor written = clone(a);
  mul_(diagonal(written), select(b, 0, 0));
  return {reshape(transpose(a, 0, 1), {-1}), unfold(a, 1, 2, 1), slice(b, 0, 1, std::nullopt, 2),
          expand(select(a, 1, 0), b.shape()), written};
}

Results copies(const Tensor& a, const Tensor& b, const Tensor& /*index*/) {
  return {cat({a, b}, 1),
          stack({a, b}, 1),
          flip(a, {0, 1}),
          roll(a, 1, 1),
          tril(a, -1),
          triu(b),
          to(a, engine::DType::kF16),
          copy_(clone(a), select(b, 0, 0))};
}

Results elementwise(const Tensor& a, const Tensor& b, const Tensor& index) {
  return {exp(a),
          gelu(b),
          sigmoid(a) * tanh(b),
          add(a, select(b, 0, 0), 2),
          maximum(a, b),
          remainder(index, 2),
          where(gt(a, 0), a, b),
          clamp(a, -1, 1)};
}

Results reductions(const Tensor& a, const Tensor& b, const Tensor& index) {
  return {sum(a),     sum(index, 0), mean(a, 0),      prod(b, 1),  var(a, 1),
          amax(b, 0), argmin(a, 1),  logsumexp(a, 0), cumsum(b, 0)};
}

Results rows(const Tensor& a, const Tensor& b, const Tensor& index) {
  const Sorted sorted = sort(a, 0);
  return {softmax(a, 0),
          log_softmax(b, 1),
          sorted.values,
          sorted.indices,
          topk(b, 2).values,
          layer_norm(a, a.size(1), select(b, 0, 0), select(b, 0, 1)),
          cross_entropy(a, select(index, 0, 0))};
}

Results products(const Tensor& a, const Tensor& b, const Tensor& index) {
  return {mm(a, b), mm(index, index), addmm(b, a, transpose(b, 0, 1), 2, 3),
          addmv(select(a, 0, 0), a, select(b, 1, 0)), matmul(stack({a, b}), stack({b, a}))};
}

Results indexing(const Tensor& a, const Tensor& b, const Tensor& index) {
  return {gather(a, 1, index),
          index_select(a, 0, select(index, 0, 0)),
          index_add(a, 1, select(index, 1, 0), b),
          scatter(a, 0, index, b),
          scatter_add(a, 1, index, b),
          scatter_reduce(a, 0, index, b, ScatterReduce::kAmax)};
}

Results images(const Tensor& a, const Tensor& b, const Tensor& /*index*/) {
  const Tensor image = stack({a, b});
  const Tensor weight = expand(narrow(narrow(b, 0, 0, 2), 1, 0, 2), {2, 2, 2, 2});
  return {conv2d(image, weight, narrow(select(a, 0, 0), 0, 0, 2), 1, 1), max_pool2d(image, 2, 1),
          avg_pool2d(image, 2, 1, 1)};
}

constexpr std::array<std::pair<std::string_view, Family>, 8> kFamilies = {
    {{"elementwise", elementwise},
     {"views", views},
     {"copies", copies},
     {"reductions", reductions},
     {"rows", rows},
     {"products", products},
     {"indexing", indexing},
     {"images", images}}};

/// The family's results, and then the gradients of `a` and `b`.
Results run_family(Stage& stage, Family family) {
  const std::int64_t side = stage.integer("side");
  const Tensor a = set_requires_grad(stage.place(stage.draw(stage.dtype(), {side, side})));
  const Tensor b = set_requires_grad(stage.place(stage.draw(stage.dtype(), {side, side})));
  Array index{DType::i64, {side, side}};
  for (Number& number : index.values) number.value = static_cast<Real>(stage.random.below(side));
  Results results = family(a, b, stage.place(index));
  for (const Tensor& result : results) {
    if (!requires_grad(result)) continue;
    const Shape shape(result.shape().begin(), result.shape().end());
    backward(result, stage.place(stage.draw(from_engine(result.dtype()), shape)));
  }
  results.insert(results.end(), {grad(a).value_or(a), grad(b).value_or(b)});
  return results;
}

void compare_devices(Stage& stage) {
  const auto& [name, family] = stage.choice("ops", kFamilies);
  const Random start = stage.random;
  const Device device = std::exchange(stage.device, Device::simulated());
  const Results got = run_family(stage, family);

  const int threads = num_threads();
  set_num_threads(1);
  stage.random = start;
  stage.device = Device::cpu();
  const Results expected = run_family(stage, family);
  set_num_threads(threads);
  stage.device = device;

  const std::string what = "a result of " + std::string(name) + " on the simulated device";
  for (std::size_t i = 0; i < got.size(); ++i) {
    stage.require(got[i].device() == Device::simulated(), what + " is on another");
    stage.expect(what, got[i], read(expected[i]), "result " + std::to_string(i));
  }
}

}  // namespace

Uses device_uses() {
  return {{{.name = "same_bits",
            .fields = {choice_field("ops", kFamilies), integer_field("side", 2, 2, 19, {2, 3, 5}),
                       float_dtype_field()},
            .most = 2},
           compare_devices}};
}

}  // namespace strain::fuzz::layers
