// What holds for every op, in its result and in its gradients.

#include <atomic>

#include "tests/engine/ops/samples.h"

namespace {

/// How many more calls of `operator new` succeed before one fails. Below zero, all do.
std::atomic<std::int64_t> news_before_failure = -1;

}  // namespace

// The linker sends `operator new` here. Replacing it would lose the sanitizers' own checks.
extern "C" void* __real__Znwm(std::size_t size);
extern "C" void* __wrap__Znwm(std::size_t size) {
  constexpr auto kUnordered = std::memory_order_relaxed;
  if (news_before_failure.load(kUnordered) >= 0 &&
      news_before_failure.fetch_sub(1, kUnordered) == 0) {
    throw std::bad_alloc();
  }
  return __real__Znwm(size);
}

namespace strain {
namespace {

Tensors inputs_of(const Sample& sample, DType dtype, std::int64_t any = 3) {
  Random random(1);
  Tensors inputs;
  for (Dims shape : sample.shapes) {
    std::replace(shape.begin(), shape.end(), kAny, any);
    inputs.push_back(set_requires_grad(to(rand(shape, random, kF64) * 1.5 + 0.3, dtype)));
  }
  return inputs;
}

/// New leaves that hold the same values.
Tensors remade(const Tensors& inputs, const std::function<Tensor(const Tensor&)>& remake) {
  Tensors leaves;
  for (const Tensor& input : inputs) leaves.push_back(set_requires_grad(remake(detach(input))));
  return leaves;
}

/// The result, and then the gradient of each input.
Tensors outcome(const Sample& sample, const Tensors& inputs) {
  Tensors all = {sample.run(inputs)};
  Random random(2);
  backward(all[0], randn(all[0].shape(), random, all[0].dtype(), all[0].device()));
  for (const Tensor& input : inputs) all.push_back(grad(input).value());
  return all;
}

std::string all_bits(const Tensors& tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) text += bits(tensor);
  return text;
}

void expect_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    const Tensor limit = (abs(expected[i]) + 1) * tolerance;
    const Tensor is_close = le(abs(to(actual[i], kF64) - expected[i]), limit);
    EXPECT_EQ(item<std::int64_t>(prod(is_close)), 1) << actual[i] << "\n" << expected[i];
  }
}

/// The same values with the dims in reverse order, an offset, and NaN in the gaps between them.
Tensor scrambled(const Tensor& values) {
  Dims strides;
  std::int64_t span = 2;
  for (const std::int64_t size : values.shape())
    strides.push_back(std::exchange(span, span * size + 1));
  return copy_(as_strided(full(span + 1, kNan, values.dtype()), values.shape(), strides, 1),
               values);
}

void for_every_op(const std::function<void(const Sample&)>& check) {
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(sample.call);
    EXPECT_EQ(thrown<Error>([&] { check(sample); }), "(nothing was thrown)");
  }
}

TEST(EveryOp, PassesGradcheck) {
  for_every_op([](const Sample& sample) {
    gradcheck(sample.run, inputs_of(sample, kF64), 1e-6, 1e-7, 1e-6);
  });
}

TEST(EveryOp, GivesTheSameForAnyStrides) {
  for_every_op([](const Sample& sample) {
    const Tensors inputs = inputs_of(sample, kF64);
    expect_close(outcome(sample, remade(inputs, scrambled)), outcome(sample, inputs), 1e-13);
  });
}

TEST(EveryOp, ButAViewGivesANewRowMajorTensor) {
  for_every_op([](const Sample& sample) {
    if (sample.is_view) return;
    const Tensors inputs = remade(inputs_of(sample, kF32, 1), scrambled);
    const Tensor result = sample.run(inputs);
    EXPECT_EQ(result.strides(), zeros(result.shape()).strides());
    EXPECT_EQ(result.storage_offset(), 0);
    for (const Tensor& input : inputs) EXPECT_FALSE(result.shares_storage(input));
  });
}

TEST(EveryOp, TakesSizesZeroAndOne) {
  for_every_op([](const Sample& sample) {
    for (const std::int64_t size : {0, 1}) {
      const Tensors inputs = inputs_of(sample, kF32, size);
      const Tensors all = outcome(sample, inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        EXPECT_EQ(describe(all[i + 1]), describe(inputs[i]));
        EXPECT_EQ(item<std::int64_t>(sum(ne(all[i + 1], all[i + 1]))), 0);
      }
    }
  });
}

TEST(EveryOp, KeepsANarrowFloatDTypeAndStaysCloseToF64) {
  for_every_op([](const Sample& sample) {
    for (const auto& [dtype, tolerance] : {std::pair(kF32, 1e-5), {kF16, 0.01}, {kBF16, 0.1}}) {
      const Tensors inputs = inputs_of(sample, dtype);
      const Tensors narrow = outcome(sample, inputs);
      for (const Tensor& tensor : narrow) EXPECT_EQ(tensor.dtype(), dtype);
      const Tensors wide = remade(inputs, [](const Tensor& t) { return to(t, kF64); });
      expect_close(narrow, outcome(sample, wide), tolerance);
    }
  });
}

TEST(EveryOp, GivesTheSameBitsOnAnyNumberOfThreads) {
  for_every_op([](const Sample& sample) {
    const auto on = [&](int threads, std::int64_t grain) {
      const Parallelism parallelism(threads, grain);
      return all_bits(outcome(sample, inputs_of(sample, kF32, 7)));
    };
    EXPECT_EQ(on(3, 1), on(1, 1 << 20));
  });
}

TEST(EveryOp, GivesTheSameBitsOnTheSimulatedDevice) {
  const Device device = Device::simulated();
  const auto live_buffers = [&] {
    empty_cache(device);
    return memory_stats(device).buffers;
  };
  const std::size_t before = live_buffers();
  for_every_op([&](const Sample& sample) {
    for (const DType dtype : {kF32, kF16}) {
      const Tensors inputs = inputs_of(sample, dtype);
      const Tensors remote =
          outcome(sample, remade(inputs, [&](const Tensor& t) { return to(t, device); }));
      for (const Tensor& tensor : remote) EXPECT_EQ(tensor.device(), device);
      EXPECT_EQ(all_bits(remote), all_bits(outcome(sample, inputs)));
    }
  });
  EXPECT_EQ(live_buffers(), before);
}

TEST(EveryOp, TakesOrRefusesIntegerExtremesAlikeOnBothDevices) {
  int taken = 0;
  for_every_op([&](const Sample& sample) {
    for (const DType dtype : {kBool, kU8, kI8, kI32, kI64}) {
      const std::int64_t lowest = dtype == kI8    ? -128
                                  : dtype == kI32 ? std::numeric_limits<int>::min()
                                                  : kMin64;
      const Tensor extremes = to(i64({lowest + (dtype <= kU8), -1, ~lowest, 1, -2}), dtype);
      const auto on = [&](Device device) -> std::string {
        Tensors inputs;
        for (const Tensor& like : inputs_of(sample, kF32)) {
          const Tensor picks = remainder(arange(like.numel()) + inputs.size(), extremes.numel());
          inputs.push_back(to(view(index_select(extremes, 0, picks), like.shape()), device));
        }
        try {
          return bits(sample.run(inputs));
        } catch (const DTypeError&) {
          return "refused";
        }
      };
      const std::string result = on(Device::cpu());
      EXPECT_EQ(on(Device::simulated()), result);
      taken += result != "refused";
    }
  });
  EXPECT_GT(taken, 300);
}

/// Fails the first allocation of `action`, then the second, and so on until it gets through. After
/// each failure `state` must be what it was. Gives the number of failures.
int fail_each_allocation(const std::function<void()>& action,
                         const std::function<std::string()>& state) {
  const std::string before = state();
  for (int failures = 0;; ++failures) {
    try {
      int count = 0;
      const AllocationGate gate([&](Device, std::size_t) { return count++ != failures; });
      action();
      return failures;
    } catch (const OutOfMemory&) {
      EXPECT_EQ(state(), before) << "after allocation " << failures;
    }
  }
}

TEST(EveryOp, RunsOutOfMemoryWithoutHarmToItsInputsOrTheirGradients) {
  int failures = 0;
  for_every_op([&](const Sample& sample) {
    const Tensors inputs = inputs_of(sample, kF16);
    const auto state = [&] {
      Tensors all = inputs;
      for (const Tensor& input : inputs) all.push_back(grad(input).value_or(zeros(0)));
      return all_bits(all);
    };
    Tensors all;
    failures += fail_each_allocation([&] { all = {sample.run(inputs)}; }, state);
    Random random(2);
    const Tensor cotangent = randn(all[0].shape(), random, kF16);
    failures += fail_each_allocation([&] { backward(all[0], cotangent); }, state);
    for (const Tensor& input : inputs) all.push_back(grad(input).value());
    EXPECT_EQ(all_bits(all), all_bits(outcome(sample, inputs_of(sample, kF16))));
  });
  EXPECT_GT(failures, 500);
}

using Write = void (*)(const Tensor& x);

/// Each takes a [3,3] tensor, and allocates a tensor of its own on the way.
constexpr Write kWrites[] = {
    [](const Tensor& x) { mul_(x, transpose(x, 0, 1)); },
    [](const Tensor& x) { copy_(x, transpose(x, 0, 1)); },
    [](const Tensor& x) { copy_(x, counting(3, kI32)); },
    [](const Tensor& x) { copy_(x, ones({3, 3}, kF16, Device::simulated(1))); },
    [](const Tensor& x) { add_(detach(x), ones(3, kF16, x.device())); },
    [](const Tensor& x) { addmm_(x, x, x); },
    [](const Tensor& x) { cumsum_(x, 0); },
    [](const Tensor& x) { tril_(x); },
    [](const Tensor& x) { scatter_add_(x, 0, index_for(x, {3, 3}, 3), x); },
    [](const Tensor& x) { index_add_(x, 1, index_for(x, 3, 3), x); },
    [](const Tensor& x) { softmax(detach(x), 0, out(detach(x))); },
    [](const Tensor& x) { cat(chunk(flip(detach(x), 0), 3), 0, out(detach(x))); },
    [](const Tensor& x) { backward(sum(x * x), std::nullopt, true); },
};

/// A view with history, and all that a write to it or a pass through it can change.
struct Target {
  explicit Target(Device device) : leaf(set_requires_grad(to(counting({3, 3}, kF16), device))) {}

  std::string state() const {
    backward(sum(x), std::nullopt, true);
    const Tensor collected = grad(leaf).value();
    zero_grad(leaf);
    return bits(x) + std::to_string(x.version()) + bits(collected);
  }

  Tensor leaf;
  Tensor x = transpose(clone(leaf), 0, 1);
};

TEST(EveryWrite, RunsOutOfMemoryWithoutHarmToItsDestination) {
  for (const Device device : {Device::cpu(), Device::simulated()}) {
    for (const Write write : kWrites) {
      const Target target(device);
      const std::string before = target.state();
      EXPECT_GT(fail_each_allocation([&] { write(target.x); }, [&] { return target.state(); }), 0);
      EXPECT_NE(target.state(), before);
    }
  }
}

TEST(EveryWrite, HappensWholeOrNotAtAllWhereverTheHeapRunsOut) {
  const Parallelism parallelism(2, 4);
  int failures = 0;
  for (const Device device : {Device::cpu(), Device::simulated()}) {
    for (const Write& write : kWrites) {
      const Target unharmed(device);
      const std::string before = unharmed.state();
      write(unharmed.x);
      const std::string after = unharmed.state();
      for (std::int64_t allowed = 0, unused = -1; unused < 0; ++allowed) {
        const Target target(device);
        bool threw = false;
        news_before_failure = allowed;
        try {
          write(target.x);
        } catch (const std::bad_alloc&) {
          threw = true;
          ++failures;
        }
        unused = news_before_failure.exchange(-1);
        ASSERT_EQ(target.state(), threw ? before : after)
            << "write " << &write - kWrites << " on " << to_string(device) << ", at " << allowed;
      }
    }
  }
  EXPECT_GT(failures, 500);
}

TEST(LargeKernels, GiveTheSameBitsOnAnyNumberOfThreads) {
  Random random(3);
  const Tensor x = randn({520, 70}, random);
  const auto on = [&](int threads) {
    const Parallelism parallelism(threads, 1000);
    return all_bits({sum(x), sum(x, 0), mm(x, transpose(x, 0, 1)), exp(x), tanh(x), sigmoid(x)});
  };
  const std::string alone = on(1);
  for (const int threads : {2, 5}) EXPECT_TRUE(on(threads) == alone) << threads;
}

TEST(SimulatedDevice, OrdersOpsOnDifferentStreamsByTheTensorsThatTheyUse) {
  const Device device = Device::simulated();
  const Stream streams[] = {Stream(device), Stream(device)};
  Tensor total = zeros(300, kF32, device);
  for (int i = 0; i < 40; ++i) {
    const StreamScope scope(streams[i % 2]);
    total = add_(total, full(300, i, kF32, device)) + 1;
  }
  EXPECT_EQ(bits(total), bits(full(300, 820)));
}

}  // namespace
}  // namespace strain
