// One decoding step of the attention model in the report behind repro/dead-mutex, at the
// reported shapes and strides: 8 heads, 1,024 graphs of 20 nodes, and 16 features a head.
// The scores are checked against plain loops, and the step must give the same bits on 1 to 8
// threads.

#include <strain/strain.h>

#include <cmath>
#include <iostream>

using namespace strain;

namespace {

constexpr std::int64_t kHeads = 8;
constexpr std::int64_t kGraphs = 1024;
constexpr std::int64_t kNodes = 20;
constexpr std::int64_t kHeadSize = 16;
constexpr std::int64_t kFeatures = kHeads * kHeadSize;

Tensor scores_of(const Tensor& q, const Tensor& k) {
  return matmul(q, transpose(k, -2, -1)) / std::sqrt(static_cast<double>(kHeadSize));
}

/// What each graph's query gathers from its nodes: [graphs, features].
Tensor glimpse(const Tensor& q, const Tensor& k, const Tensor& v) {
  const Tensor heads = matmul(softmax(scores_of(q, k), -1), v);
  return reshape(permute(heads, {1, 2, 3, 0, 4}), {kGraphs, kFeatures});
}

/// Counts the scores that lie further from a sum in f64 than rounding in f32 can explain.
int count_wrong(const Tensor& scores, const Tensor& queries, const Tensor& keys) {
  const std::span<const float> q = queries.data<float>();
  const std::span<const float> k = keys.data<float>();
  const float* score = scores.data<float>().data();
  int wrong = 0;
  for (std::int64_t head = 0; head < kHeads; ++head) {
    for (std::int64_t row = 0; row < kGraphs * kNodes; ++row) {
      double total = 0;
      double magnitude = 0;
      for (std::int64_t i = head * kHeadSize; i < (head + 1) * kHeadSize; ++i) {
        const double term = double{q[row / kNodes * kFeatures + i]} * k[row * kFeatures + i];
        total += term;
        magnitude += std::abs(term);
      }
      const double error = std::abs(*score++ * std::sqrt(static_cast<double>(kHeadSize)) - total);
      if (!(error <= (kHeadSize + 1) * 0x1p-24 * magnitude)) ++wrong;
    }
  }
  return wrong;
}

}  // namespace

int main() {
  Random random(1);
  const Tensor queries = randn({kGraphs, 1, kFeatures}, random);
  const Tensor keys = randn({kGraphs, 1, kNodes, kFeatures}, random);
  const Tensor values = randn({kGraphs, 1, kNodes, kFeatures}, random);

  const auto by_head = [](const Tensor& nodes) {
    return permute(view(nodes, {kGraphs, 1, kNodes, kHeads, kHeadSize}), {3, 0, 1, 2, 4});
  };
  const Tensor q = permute(view(queries, {kGraphs, 1, kHeads, 1, kHeadSize}), {2, 0, 1, 3, 4});
  const Tensor k = by_head(keys);
  const Tensor v = by_head(values);
  std::cout << "Q: " << describe(q) << "\nK: " << describe(k) << '\n';
  bool is_right =
      q.strides() == Dims{16, 128, 128, 16, 1} && k.strides() == Dims{16, 2560, 2560, 128, 1};

  set_num_threads(1);
  const Tensor scores = scores_of(q, k);
  const int wrong = count_wrong(scores, queries, keys);
  std::cout << "scores: " << describe(scores) << ", " << wrong << " wrong\n";
  is_right = is_right && wrong == 0;

  const Tensor alone = glimpse(q, k, v);
  for (const int threads : {2, 4, 8}) {
    set_num_threads(threads);
    const auto different = item<std::int64_t>(sum(ne(glimpse(q, k, v), alone)));
    std::cout << threads << " threads: " << different << " values differ from one thread's\n";
    is_right = is_right && different == 0;
  }
  return is_right ? 0 : 1;
}
