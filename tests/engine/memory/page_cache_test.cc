#include "memory/page_cache.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "strain/base/random.h"
#include "strain/pool/thread_pool.h"

namespace strain::detail {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

bool is_mapped(std::byte* page) { return msync(page, 1, MS_ASYNC) == 0; }

TEST(PageCache, JoinsFreedNeighboursAndUsesThemAgain) {
  PageCache cache(8 * kMiB);
  std::byte* const first = cache.take(kMiB / 2);
  std::byte* const second = cache.take(kMiB / 2 - 1);
  EXPECT_EQ(cache.kept_bytes(), 0U);
  cache.give(first, kMiB / 2);
  cache.give(second, kMiB / 2 - 1);
  EXPECT_EQ(cache.take(kMiB), first);
  cache.give(first, kMiB);
  EXPECT_TRUE(is_mapped(first));
  cache.empty();
  EXPECT_FALSE(is_mapped(first) || is_mapped(second));
}

TEST(PageCache, KeepsNoMoreThanItsLimitAndNoHugeBlock) {
  PageCache cache(4 * kMiB);
  std::byte* const huge = cache.take(3 * kMiB);
  cache.give(huge, 3 * kMiB);
  EXPECT_FALSE(is_mapped(huge));
  std::vector<std::byte*> blocks(10);
  for (std::byte*& block : blocks) block = cache.take(kMiB);
  for (std::byte* const block : blocks) cache.give(block, kMiB);
  EXPECT_EQ(cache.kept_bytes(), 4 * kMiB);
  EXPECT_EQ(std::ranges::count_if(blocks, is_mapped), 4);
  cache.empty();
}

TEST(PageCache, GivesNullForMoreThanTheSystemHas) {
  EXPECT_EQ(PageCache(kMiB).take(std::size_t{1} << 60), nullptr);
}

TEST(PageCache, LiveBlocksNeverOverlapUnderRandomUseFromSeveralThreads) {
  PageCache cache(16 * kMiB);
  const auto page = static_cast<std::size_t>(getpagesize());
  ThreadPool(3).parallel_for(0, 3, 1, [&](std::int64_t seed, std::int64_t /*end*/) {
    Random random(seed);
    // Enough small blocks to leave more gaps than the cache has room to list.
    std::vector<std::span<std::byte>> live(600);
    const auto free = [&](std::span<std::byte>& block) {
      for (std::size_t at = 0; at < block.size(); at += page) {
        ASSERT_EQ(*reinterpret_cast<void**>(&block[at]), &block);
      }
      if (!block.empty()) cache.give(block.data(), block.size());
      block = {};
    };
    for (int step = 0; step < 2000; ++step) {
      std::span<std::byte>& block = live[random.below(live.size())];
      free(block);
      const std::size_t size = page * (1 + random.below(4)) - random.below(2);
      block = {cache.take(size), size};
      for (std::size_t at = 0; at < size; at += page)
        *reinterpret_cast<void**>(&block[at]) = &block;
    }
    for (std::span<std::byte>& block : live) free(block);
  });
  EXPECT_LE(cache.kept_bytes(), 16 * kMiB);
  cache.empty();
  EXPECT_EQ(cache.kept_bytes(), 0U);
}

}  // namespace
}  // namespace strain::detail
