// What a backward pass costs on a wide graph, counted in bytes.

#include "tests/engine/tensor/show.h"

extern "C" std::size_t __sanitizer_get_current_allocated_bytes();

namespace strain {
namespace {

using Tensors = std::vector<Tensor>;
using Branch = std::function<Tensor(const Tensor& x, std::int64_t i)>;

constexpr double kMiB = 1 << 20;

struct Cost {
  double peak = 0;
  double total = 0;
};

/// The most that the pass held at once, and the sum of the tensors that it made, in MiB.
Cost cost_of_backward(const Tensor& output) {
  const auto held = [] { return static_cast<double>(__sanitizer_get_current_allocated_bytes()); };
  Cost cost;
  const double before = held();
  const AllocationGate gate([&](Device /*device*/, std::size_t size) {
    cost.peak = std::max(cost.peak, (held() - before + static_cast<double>(size)) / kMiB);
    cost.total += static_cast<double>(size) / kMiB;
    return true;
  });
  backward(output);
  return cost;
}

Tensor stacked(const Tensor& x, std::int64_t width, const Branch& branch) {
  Tensors branches;
  for (std::int64_t i = 0; i < width; ++i) branches.push_back(branch(x, i));
  return sum(stack(branches));
}

Tensor one_mib_weight(Device device = Device()) {
  return set_requires_grad(ones({512, 512}, kF32, device));
}

double mean_gradient(const Tensor& leaf) { return item<double>(mean(grad(leaf).value())); }

Tensor product(const Tensor& w, std::int64_t /*i*/ = 0) {
  return matmul(ones(512, kF32, w.device()), w);
}

TEST(WideGraph, HoldsAFewGradientsOfASharedWeightAtAnyWidth) {
  for (const auto [threads, width] : {std::pair(1, 4), {1, 40}, {4, 40}}) {
    const Parallelism parallelism(threads, 32768);
    const Tensor w = one_mib_weight();
    EXPECT_LT(cost_of_backward(stacked(w, width, product)).peak, 4) << threads << " " << width;
    EXPECT_EQ(mean_gradient(w), width);
  }
}

TEST(WideGraph, EndsEachBranchBeforeItStartsMany) {
  const Tensor w = one_mib_weight();
  const Tensor output = stacked(w, 20, [](const Tensor& x, std::int64_t /*i*/) {
    const Tensor turned = transpose(x, 0, 1) * 2;
    return product(turned - turned * 3);
  });
  EXPECT_LT(cost_of_backward(output).peak, 8);
  EXPECT_EQ(mean_gradient(w), -80);
}

TEST(WideGraph, EndsTheSideBranchesOfAChainAsItGoes) {
  for (const bool weight_comes_first : {false, true}) {
    const Tensor w = one_mib_weight();
    Tensor state = ones(512);
    for (int step = 0; step < 20; ++step) {
      const Tensor scaled = w / 1024;
      state = state / 2 + (weight_comes_first ? matmul(scaled, state) : matmul(state, scaled));
    }
    EXPECT_LT(cost_of_backward(sum(state)).peak, 8) << weight_comes_first;
  }
}

TEST(WideGraph, WalksARecurrenceBackwardsBesideItsOutputs) {
  for (const bool stacks : {false, true}) {
    const Tensor w = one_mib_weight();
    Tensor state = w;
    Tensors outputs;
    for (int step = 0; step < 20; ++step) {
      state = -(-state) + w;
      outputs.push_back(stacks || step == 0 ? product(state) : outputs.back() + product(state));
    }
    EXPECT_LT(cost_of_backward(sum(stacks ? stack(outputs) : outputs.back())).peak, 10) << stacks;
    EXPECT_EQ(mean_gradient(w), 230);
  }
}

TEST(WideGraph, DoesNotRunFarAheadOfADevice) {
  const DriverScope small(Device::simulated(), make_simulated_driver());
  const Tensor w = one_mib_weight(Device::simulated());
  const Tensor output = stacked(w, 40, product);
  synchronize(w.device());
  std::size_t most = 0;
  const AllocationGate gate([&](Device /*device*/, std::size_t /*size*/) {
    most = std::max(most, memory_stats(w.device()).buffer_bytes);
    return true;
  });
  backward(output);
  EXPECT_LT(most, 24U << 20);
  EXPECT_EQ(mean_gradient(w), 40);
}

TEST(WideGraph, PaysForEachPartOfATensorAndNotForTheWhole) {
  const auto index = [](const Dims& shape, std::int64_t i) { return full(shape, i, kI64); };
  const std::vector<std::pair<const char*, Branch>> reads = {
      {"select", [](auto& x, auto i) { return select(x, 0, i); }},
      {"slice", [](auto& x, auto i) { return slice(x, 0, i, i + 1); }},
      {"views of views",
       [](auto& x, auto i) { return narrow(transpose(unsqueeze(x, 0), 1, 2), 2, i, 1); }},
      {"as_strided", [](auto& x, auto i) { return as_strided(x, 256, 1, i * 256); }},
      {"index_select", [&](auto& x, auto i) { return index_select(x, 0, index(1, i)); }},
      {"gather", [&](auto& x, auto i) { return gather(x, 0, index({1, 256}, i)); }},
  };
  for (const auto& [name, read] : reads) {
    for (const std::int64_t width : {20, 200}) {
      const Tensor x = set_requires_grad(ones({width, 256}));
      const double size = static_cast<double>(x.numel()) * 4 / kMiB;
      EXPECT_LT(cost_of_backward(stacked(x, width, read)).total, 4 * size) << name << width;
      EXPECT_EQ(item<int>(sum(eq(grad(x).value(), 1))), x.numel()) << name;
    }
  }
}

TEST(WideGraph, PaysForEachWriteToAPartAndNotForTheWhole) {
  const Tensor x = set_requires_grad(ones({256, 256}));
  const Tensor y = clone(x);
  for (std::int64_t i = 0; i < 256; ++i) add_(select(y, 0, i), select(x, 0, i), 2);
  EXPECT_LT(cost_of_backward(sum(y)).total, 3);
  EXPECT_EQ(item<int>(sum(eq(grad(x).value(), 3))), x.numel());
}

TEST(WideGraph, NeverAddsIntoAGradientThatAnotherHolds) {
  const Tensor x = set_requires_grad(ones({2, 2}));
  const Tensor other = set_requires_grad(ones({2, 2}));
  const Tensor cotangent = counting({2, 2});
  backward(x + other + select(x, 0, 0) + index_select(x, 0, i64({1, 1})) + x, cotangent);
  EXPECT_EQ(show(cotangent), "f32 [2,2] 0 1 2 3");
  EXPECT_EQ(show(grad(other).value()), "f32 [2,2] 0 1 2 3");
  EXPECT_EQ(show(grad(x).value()), "f32 [2,2] 2 6 6 10");
}

TEST(WideGraph, PartsThatCancelToNaNAreAnAnomaly) {
  const Tensor x = set_requires_grad(ones(2));
  const Tensor y = select(x, 0, 0) * kInf - select(x, 0, 0) * kInf;
  const DetectAnomaly detect;
  EXPECT_REFUSED(AutogradError, backward(y), "opposite infinities");
}

}  // namespace
}  // namespace strain
