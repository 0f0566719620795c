// A child that is forked while other threads use the engine.

#include <atomic>

#include "tests/engine/sync/latch.h"
#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

void train(Device device = Device()) {
  const Tensor w = set_requires_grad(full(2, 3, kF32, device));
  backward(sum(w * w));
  EXPECT_EQ(show(grad(w).value()), "f32 [2] 6 6");
}

TEST(Fork, AChildTrainsAndSeesWholePassesWhileOtherThreadsTrain) {
  const Parallelism parallelism(2, 1 << 20);
  // A pass over this many leaves spends most of its time under the graph's lock.
  std::vector<Tensor> leaves(200, ones(1));
  for (Tensor& leaf : leaves) leaf = set_requires_grad(ones(1));
  const Tensor shared = sum(cat(leaves));
  const Tensor untouched = set_requires_grad(full(1, 2));
  backward(shared, std::nullopt, true);
  std::atomic<bool> done = false;
  const Thread trainer([&] {
    while (!done) backward(shared, std::nullopt, true);
  });
  const Thread reader([&] {
    while (!done) grad(leaves[0]);
  });
  for (int child = 0; child < 40 && !HasFailure(); ++child) {
    EXPECT_TRUE(passes_in_child([&] {
      train();
      backward(untouched * untouched);
      EXPECT_EQ(show(grad(untouched).value()), "f32 [1] 4");
      EXPECT_EQ(show(grad(leaves.front()).value()), show(grad(leaves.back()).value()));
    }));
  }
  done = true;
}

TEST(Fork, AChildAllocatesThoughAnotherThreadWasInsideAGate) {
  Latch inside;
  Latch forked;
  int asked = 0;
  const AllocationGate gate([&](Device /*device*/, std::size_t size) {
    ++asked;
    if (size == 12345) {
      inside.count_down();
      forked.wait();
    }
    return true;
  });
  const Thread other([] { Buffer::allocate(Device(), 12345); });
  inside.wait();
  EXPECT_TRUE(passes_in_child([&] {
    train();
    train(Device::simulated());
    EXPECT_GT(asked, 1);
  }));
  forked.count_down();
}

TEST(Fork, AChildDropsTheGatesOfTheThreadsThatItLacks) {
  Latch opened;
  Latch forked;
  const Thread other([&] {
    const AllocationGate gate([](Device /*device*/, std::size_t /*size*/) { return false; });
    opened.count_down();
    forked.wait();
  });
  opened.wait();
  EXPECT_THROW(ones(1), OutOfMemory);
  EXPECT_TRUE(passes_in_child([] {
    train();
    EXPECT_TRUE(passes_in_child([] { train(); }));
  }));
  forked.count_down();
}

TEST(Fork, MayComeFromInsideAGate) {
  bool has_forked = false;
  const AllocationGate gate([&](Device /*device*/, std::size_t /*size*/) {
    return std::exchange(has_forked, true) || passes_in_child([] { train(); });
  });
  EXPECT_NO_THROW(Buffer::allocate(Device(), 1));
}

}  // namespace
}  // namespace strain
