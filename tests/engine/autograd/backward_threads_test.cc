#include <atomic>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

using Tensors = std::vector<Tensor>;

/// The identity, whose backward half first calls `hook`.
Tensor hooked(const Tensor& input, const std::function<void()>& hook) {
  const Function identity = {"hooked", [](const Tensors& x) { return x[0]; },
                             [=](const Tensor& g, const Tensors&, const Tensor&) {
                               hook();
                               return std::vector<std::optional<Tensor>>{g};
                             }};
  return apply_function(identity, {input});
}

/// A hook that returns only once two threads are inside it.
std::function<void()> meeting(std::atomic<int>& arrived) {
  return [&arrived] {
    for (++arrived; arrived < 2;) yield();
  };
}

TEST(ParallelBackward, RunsBranchesAtOnceAndBothContributionsArrive) {
  const Parallelism parallelism(2, 1);
  std::atomic<int> arrived = 0;
  const Tensor x = set_requires_grad(ones(4));
  const Tensor inner = x * 2;
  backward(sum(hooked(inner, meeting(arrived)) * 3 + hooked(inner, meeting(arrived)) * 5));
  EXPECT_EQ(show(grad(x).value()), "f32 [4] 16 16 16 16");
}

TEST(ParallelBackward, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto on = [](int threads) {
    const Parallelism parallelism(threads, 1);
    Random random(1);
    const Tensor w = set_requires_grad(randn({8, 8}, random));
    const Tensor shared = tanh(w);
    Tensors branches;
    for (int i = 0; i < 24; ++i) {
      // Terms of very different sizes, whose sum changes with their order.
      Tensor y = randn({3, 8}, random) * std::pow(3.0, i % 9);
      for (int depth = 0; depth <= i % 3; ++depth) y = mm(y, shared);
      branches.push_back(y);
    }
    backward(sum(stack(branches)));
    return bits(grad(w).value());
  };
  const std::string alone = on(1);
  for (const int threads : {2, 3, 4, 8}) EXPECT_EQ(on(threads), alone) << threads;
}

TEST(ParallelBackward, GivesTheSameBitsWhenTheBranchesDoNotFitInOneWave) {
  const auto on = [](int threads, std::int64_t grain) {
    const Parallelism parallelism(threads, grain);
    Random random(1);
    const Tensor w = set_requires_grad(randn({160, 160}, random));
    const Tensor rows = randn({24, 160}, random);
    // The order in which the branches are made differs too.
    Tensors branches(24, w);
    parallel_for(0, 24, 1, [&](std::int64_t i, std::int64_t /*end*/) {
      const Tensor row = select(rows, 0, i) * std::pow(3.0, i % 9);
      branches[i] = i % 3 == 0 ? select(w, 0, i % 2) * row : matmul(row, i % 3 == 1 ? w : -w);
    });
    backward(sum(stack(branches)));
    return bits(grad(w).value());
  };
  const std::string alone = on(1, 32768);
  for (const int threads : {2, 3, 8}) EXPECT_TRUE(on(threads, 512 << threads) == alone) << threads;
}

TEST(ParallelBackward, RunsEveryBranchInTheModesOfItsCaller) {
  const Parallelism parallelism(2, 1);
  const Stream stream(Device::simulated());
  std::atomic<int> arrived = 0;
  const auto look = [&] {
    meeting(arrived)();
    EXPECT_EQ(current_stream(stream.device()), stream);
    EXPECT_THROW(sqrt(full(1, -1)), AutogradError);
    EXPECT_FALSE(is_grad_enabled());
  };
  const Tensor x = set_requires_grad(ones(1));
  const Tensor y = hooked(x, look) + hooked(x, look);
  const StreamScope scope(stream);
  const DetectAnomaly detect;
  backward(y);
  EXPECT_EQ(arrived, 2);
}

TEST(ParallelBackward, AnExceptionReachesTheCallerAndThePassCanBeRunAgain) {
  const Parallelism parallelism(3, 1);
  std::atomic<bool> fails = true;
  const Tensor x = set_requires_grad(ones(2));
  const Tensor y = sum(x * x + hooked(x, [&] {
                         if (fails) throw std::domain_error("planted");
                       }));
  EXPECT_THROW(backward(y), std::domain_error);
  EXPECT_FALSE(grad(x));
  fails = false;
  backward(y);
  EXPECT_EQ(show(grad(x).value()), "f32 [2] 3 3");
}

TEST(ParallelBackward, MayStartAnotherPassFromInsideOne) {
  const Parallelism parallelism(2, 1);
  const Tensor x = set_requires_grad(ones(1));
  const Tensor inner = x * 10;
  backward(hooked(x, [&] { backward(inner); }));
  EXPECT_EQ(show(grad(x).value()), "f32 [1] 11");
}

TEST(RacingPasses, LoseNoUpdateToASharedLeaf) {
  const Tensor x = set_requires_grad(ones(3));
  const Tensor retained = sum(x * x);
  const auto train = [&] {
    for (int i = 0; i < 200; ++i) {
      backward(sum(x));
      backward(retained, std::nullopt, true);
    }
  };
  {
    const Thread others[] = {Thread(train), Thread(train)};
    train();
  }
  EXPECT_EQ(show(grad(x).value()), "f32 [3] 1800 1800 1800");
}

TEST(RacingPasses, OnOneGraphLetExactlyOneThrough) {
  for (int trial = 0; trial < 50; ++trial) {
    const Tensor x = set_requires_grad(full(1, 3));
    const Tensor y = x * x * x;
    std::atomic<int> refused = 0;
    const auto attempt = [&] {
      if (thrown<AutogradError>([&] { backward(y); }).starts_with("backward")) ++refused;
    };
    Thread other(attempt);
    attempt();
    other.join();
    ASSERT_EQ(refused, 1);
    ASSERT_EQ(show(grad(x).value()), "f32 [1] 27");
  }
}

TEST(ZeroGrad, DuringAPassDropsOnlyWhatWasThereBefore) {
  const Tensor x = set_requires_grad(ones(1));
  backward(x * 100);
  backward(x * 2 + hooked(x * 3, [&] { Thread([&] { zero_grad(x); }).join(); }));
  EXPECT_EQ(show(grad(x).value()), "f32 [1] 5");
}

TEST(ZeroGrad, RacingWithPassesNeverShowsAPartOfOne) {
  const Tensor x = set_requires_grad(ones(1));
  std::atomic<bool> done = false;
  const Thread trainer([&] {
    for (int i = 0; i < 300; ++i) backward(x * 3 + x * 4);
    done = true;
  });
  do {
    EXPECT_EQ(item<std::int64_t>(grad(x).value_or(zeros(1))) % 7, 0);
    zero_grad(x);
    yield();
  } while (!done);
}

TEST(Modes, BelongToTheThreadThatSetThem) {
  const Tensor x = set_requires_grad(full(1, -1));
  const NoGrad no_grad;
  const DetectAnomaly detect;
  Thread([&] { EXPECT_TRUE(requires_grad(log(x))); }).join();
}

}  // namespace
}  // namespace strain
