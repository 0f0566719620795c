// The engine's use of memory in a program with no sanitizer. Each check runs in a child process.

#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <fstream>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * getpagesize();
}

/// glibc maps a large block by itself, and so can give it back, until its threshold has been
/// raised.
bool malloc_maps(std::size_t size) {
  const std::size_t before = mallinfo2().hblks;
  const std::vector<char> block(size);
  return mallinfo2().hblks > before;
}

TEST(HostMemory, NoTensorMovesTheThresholdsOfMalloc) {
  for (const std::int64_t size : {kMiB / 16, kMiB, 20 * kMiB}) {
    EXPECT_TRUE(passes_in_child([&] {
      zeros(size, kU8);
      {
        const DriverScope device(Device::simulated(), make_simulated_driver());
        zeros(size, kU8, Device::simulated());
      }
      EXPECT_TRUE(malloc_maps(kMiB - 8192)) << size;
    }));
  }
}

TEST(HostMemory, NorDoesTheWorkspaceOfAProduct) {
  EXPECT_TRUE(passes_in_child([] {
    matmul(ones({256, 256}), ones({256, 256}));
    EXPECT_TRUE(malloc_maps(240 << 10));
  }));
}

TEST(HostMemory, WhatTheHostFreesLeavesTheProcess) {
  EXPECT_TRUE(passes_in_child([] {
    zeros(1 << 14);
    const std::int64_t before = resident_bytes();
    std::vector<std::vector<char>> blocks(10);
    for (std::vector<char>& block : blocks) block.assign(10 * kMiB, 1);
    blocks.erase(blocks.begin(), blocks.end() - 1);
    EXPECT_LT(resident_bytes() - before, 15 * kMiB);
  }));
}

TEST(HostMemory, TheCacheIsBoundedAndCanBeEmptied) {
  EXPECT_TRUE(passes_in_child([] {
    set_num_threads(1);
    const std::int64_t before = resident_bytes();
    std::vector<Tensor> tensors;
    tensors.reserve(400);
    for (int i = 0; i < 400; ++i) tensors.push_back(ones(i % 10 == 0 ? 4 * kMiB : 70'000, kU8));
    EXPECT_GT(resident_bytes() - before, 180 * kMiB);
    tensors.clear();
    EXPECT_LT(resident_bytes() - before, 70 * kMiB);
    empty_cache(Device::cpu());
    EXPECT_LT(resident_bytes() - before, 6 * kMiB);
  }));
}

TEST(HostMemory, ARepeatedStepTakesNoNewPages) {
  EXPECT_TRUE(passes_in_child([] {
    set_num_threads(1);
    const Tensor w = set_requires_grad(ones({256, 256}));
    const auto faults_after_steps = [&] {
      for (int step = 0; step < 10; ++step) backward(sum(tanh(w * 2) * w));
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_minflt;
    };
    const std::int64_t warm = faults_after_steps();
    // The tensors of one step have over 400 pages.
    EXPECT_LT(faults_after_steps() - warm, 400);
  }));
}

TEST(HostMemory, AChildUsesTheCacheThatOtherThreadsWereUsing) {
  std::atomic<bool> done = false;
  const Thread other([&] {
    while (!done) Buffer::allocate(Device(), kMiB);
  });
  for (int child = 0; child < 100 && !HasFailure(); ++child) {
    EXPECT_TRUE(passes_in_child([] { EXPECT_EQ(item<int>(sum(ones(10'000))), 10'000); }));
  }
  done = true;
}

}  // namespace
}  // namespace strain
