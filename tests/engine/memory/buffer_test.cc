#include "strain/memory/buffer.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "strain/base/random.h"
#include "strain/pool/thread_pool.h"
#include "tests/engine/memory/bytes.h"

namespace strain {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using BufferTest = EmptyDeviceTest;
using AllocatorTest = EmptyDeviceTest;
using RegistryTest = EmptyDeviceTest;

template <class B>
constexpr bool kLendsFromTemporary = requires(B&& buffer) { std::move(buffer).data(); };
static_assert(!kLendsFromTemporary<Buffer>);

TEST_F(BufferTest, IsAlignedAtEverySizeOnEveryDevice) {
  for (const Device device : {Device::cpu(), kSimulated}) {
    for (const std::size_t size : {0, 1, 63, 512, 513}) {
      const Buffer buffer = Buffer::allocate(device, size);
      EXPECT_EQ(buffer.size(), size);
      EXPECT_EQ(buffer.device(), device);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % Buffer::kAlignment, 0U);
    }
  }
}

TEST_F(BufferTest, AnImpossibleSizeIsOutOfMemory) {
  for (const Device device : {Device::cpu(), kSimulated}) {
    for (const std::size_t size : {SIZE_MAX, SIZE_MAX - 511, std::size_t{1} << 62}) {
      EXPECT_THAT(thrown<OutOfMemory>([&] { Buffer::allocate(device, size, "zeros"); }),
                  AllOf(HasSubstr("zeros: out of memory"), HasSubstr("buffer_test.cc")));
    }
  }
}

TEST_F(BufferTest, ADeviceThatDoesNotExistIsRefused) {
  EXPECT_THAT(thrown<DeviceError>([] { Buffer::allocate(Device::simulated(2), 1); }),
              AllOf(HasSubstr("simulated:2"), HasSubstr("the index must be from 0 to 1")));
  EXPECT_THROW(Buffer::allocate(Device::simulated(-1), 1), DeviceError);
  EXPECT_THROW(memory_stats(Device::cpu()), DeviceError);
}

TEST_F(BufferTest, ADeleterRunsOnceAfterTheLastHandle) {
  char memory[4];
  std::vector<void*> deleted;
  Buffer first = Buffer::wrap(Device::cpu(), memory, 4, [&](void* p) { deleted.push_back(p); });
  Buffer second = first;
  EXPECT_EQ(second.use_count(), 2U);
  first = {};
  EXPECT_TRUE(deleted.empty());
  second = {};
  EXPECT_EQ(deleted, std::vector<void*>{memory});
}

TEST_F(BufferTest, ARefusedWrapLeavesTheMemoryWithItsCaller) {
  char memory[4];
  int deleted = 0;
  EXPECT_THROW(Buffer::wrap(Device::cpu(), memory, 4, nullptr), ValueError);
  EXPECT_THROW(Buffer::wrap(Device::cpu(), nullptr, 4, [&](void*) { ++deleted; }), ValueError);
  EXPECT_THAT(
      thrown<DeviceError>([&] { Buffer::wrap(kSimulated, memory, 4, [&](void*) { ++deleted; }); }),
      HasSubstr("not inside live device memory"));
  EXPECT_EQ(deleted, 0);
}

TEST_F(BufferTest, AGateFailsTheNthAllocationAndNoOther) {
  for (const Device device : {Device::cpu(), kSimulated}) {
    {
      int count = 0;
      const AllocationGate gate([&](Device, std::size_t) { return ++count != 2; });
      EXPECT_NO_THROW(Buffer::allocate(device, 8));
      EXPECT_THAT(thrown<OutOfMemory>([&] { Buffer::allocate(device, 8); }), HasSubstr("Gate"));
      EXPECT_NO_THROW(Buffer::allocate(device, 8));
      count = 1;
    }
    EXPECT_NO_THROW(Buffer::allocate(device, 8));
  }
}

TEST_F(AllocatorTest, SegmentSizesChangeAtOneAndTenMiB) {
  const auto segment_for = [](std::size_t size) {
    empty_cache(kSimulated);
    const Buffer buffer = Buffer::allocate(kSimulated, size);
    return memory_stats(kSimulated).segment_bytes;
  };
  EXPECT_EQ(segment_for(1), 2 * kMiB);
  EXPECT_EQ(segment_for(kMiB), 2 * kMiB);
  EXPECT_EQ(segment_for(kMiB + 1), 20 * kMiB);
  EXPECT_EQ(segment_for(10 * kMiB - 512), 20 * kMiB);
  EXPECT_EQ(segment_for(10 * kMiB), 12 * kMiB);
}

TEST_F(AllocatorTest, FreedNeighboursMergeAndAreReused) {
  Buffer a = Buffer::allocate(kSimulated, 512);
  Buffer b = Buffer::allocate(kSimulated, 512);
  const Buffer c = Buffer::allocate(kSimulated, 512);
  const std::byte* const start = a.data();
  a = {};
  b = {};
  const Buffer merged = Buffer::allocate(kSimulated, 1024);
  EXPECT_EQ(merged.data(), start);
  EXPECT_EQ(memory_stats(kSimulated), (MemoryStats{2, 1536, 1, 2 * kMiB}));
}

TEST_F(AllocatorTest, GivesUpItsCacheBeforeRunningOutOfMemory) {
  Buffer::allocate(kSimulated, 30 * kMiB);
  const Buffer large = Buffer::allocate(kSimulated, 40 * kMiB);
  EXPECT_EQ(memory_stats(kSimulated).segments, 1U);
  EXPECT_THAT(thrown<OutOfMemory>([] { Buffer::allocate(kSimulated, 30 * kMiB); }),
              HasSubstr("41943040 bytes in 1 buffers"));
}

TEST_F(AllocatorTest, LiveBuffersNeverOverlapUnderRandomUseFromSeveralThreads) {
  ThreadPool(3).parallel_for(0, 3, 1, [](std::int64_t seed, std::int64_t) {
    Random random(seed);
    std::vector<Buffer> live(8);
    std::vector<std::string> expected(8);
    for (int step = 0; step < 150; ++step) {
      const std::size_t slot = random.below(8);
      ASSERT_EQ(download(live[slot]), expected[slot]);
      expected[slot].assign(511 + random.below(3) + 512 * random.below(6),
                            static_cast<char>(random.next()));
      live[slot] = upload(kSimulated, expected[slot]);
      if (step % 50 == 0) empty_cache(kSimulated);
    }
  });
  empty_cache(kSimulated);
  EXPECT_EQ(memory_stats(kSimulated), MemoryStats{});
}

// A libtorch user freed an input's data pointer. Up to 512 x 512 floats the driver ignored it, and
// above that it took the output's segment away too.
TEST_F(RegistryTest, FreeingABuffersPointerFailsAtTheFreeAtEverySize) {
  const Buffer small = Buffer::allocate(kSimulated, 512);
  for (const std::size_t rows : {512, 513}) {
    const std::string pixels(rows * 512 * sizeof(float), 'x');
    const Buffer input = Buffer::allocate(kSimulated, pixels.size(), "input");
    const Buffer output = upload(kSimulated, pixels);
    EXPECT_THAT(thrown<DeviceError>([&] { device_free(kSimulated, input.data()); }),
                AllOf(HasSubstr("device_free: the address belongs to the allocator"),
                      ContainsRegex("owner: .* from input at buffer_test.cc"),
                      ContainsRegex(rows == 512 ? "before: .* 512 bytes" : "after: .* bytes.h")));
    EXPECT_THAT(thrown<DeviceError>([&] { driver_of(kSimulated)->free(input.data()); }),
                HasSubstr("free: invalid argument"));
    EXPECT_TRUE(download(output) == pixels);
  }
}

TEST_F(RegistryTest, KnowsWhoOwnsAnAddressAndWhoLastDid) {
  Buffer buffer = Buffer::allocate(kSimulated, 100, "ones");
  const std::byte* const inside = buffer.data() + 8;
  EXPECT_THAT(
      describe_address(kSimulated, inside),
      ContainsRegex("a buffer of 100 bytes from ones at buffer_test.cc:[0-9]+, at offset 8"));
  buffer = {};
  EXPECT_THAT(describe_address(kSimulated, inside), ContainsRegex("cache, and was .* from ones"));
  EXPECT_THAT(describe_address(kSimulated, &buffer), HasSubstr("nobody known"));
}

TEST_F(RegistryTest, RawMemoryIsFreedOnceAndOnlyByItsBase) {
  auto* const raw = static_cast<char*>(device_malloc(kSimulated, 1024));
  EXPECT_THAT(thrown<DeviceError>([&] { device_free(kSimulated, raw + 512); }),
              HasSubstr("from device_malloc at buffer_test.cc"));
  device_free(kSimulated, raw);
  EXPECT_THAT(thrown<DeviceError>([&] { device_free(kSimulated, raw); }),
              HasSubstr("already free"));
  EXPECT_THROW(Buffer::borrow(kSimulated, raw, 1), DeviceError);
  EXPECT_NO_THROW(device_free(kSimulated, device_malloc(kSimulated, 0)));
  EXPECT_THROW(device_malloc(kSimulated, SIZE_MAX), OutOfMemory);
}

TEST_F(RegistryTest, MemoryCannotBeFreedFromUnderABufferThatBorrowsIt) {
  auto* const raw = static_cast<char*>(device_malloc(kSimulated, 16));
  EXPECT_THROW(Buffer::borrow(kSimulated, raw + 4, 13), DeviceError);
  Buffer borrowed = Buffer::borrow(kSimulated, raw + 4, 12);
  EXPECT_THAT(thrown<DeviceError>([&] { device_free(kSimulated, raw); }),
              AllOf(HasSubstr("a buffer still refers to the memory"), HasSubstr("from borrow at")));
  copy_bytes(borrowed, 0, upload(kSimulated, "abcd"), 0, 4);
  borrowed = {};
  EXPECT_NO_THROW(device_free(kSimulated, raw));
}

TEST_F(RegistryTest, ABorrowKeepsTheBufferThatItPointsIntoAlive) {
  Buffer owner = upload(kSimulated, "abcdef");
  std::byte* const inside = owner.data() + 2;
  EXPECT_THROW(Buffer::borrow(kSimulated, inside, 5), DeviceError);
  Buffer borrowed = Buffer::borrow(kSimulated, inside, 3);
  owner = {};
  upload(kSimulated, "zzzzzz");
  EXPECT_EQ(download(borrowed), "cde");
  borrowed = {};
  EXPECT_THAT(thrown<DeviceError>([&] { Buffer::borrow(kSimulated, inside, 3); }),
              HasSubstr("it is in the allocator's cache"));
}

TEST_F(RegistryTest, AWrappedDeviceBufferIsFreedAfterItsLastBorrower) {
  int freed = 0;
  Buffer wrapped = Buffer::wrap(kSimulated, device_malloc(kSimulated, 8), 8, [&](void* raw) {
    device_free(kSimulated, raw);
    ++freed;
  });
  Buffer borrowed = Buffer::borrow(kSimulated, wrapped.data(), 4);
  wrapped = {};
  EXPECT_EQ(freed, 0);
  borrowed = {};
  EXPECT_EQ(freed, 1);
}

#if __has_feature(address_sanitizer)
using PoisonDeathTest = EmptyDeviceTest;

void touch(std::byte* address) { *reinterpret_cast<volatile char*>(address) = 1; }

TEST_F(PoisonDeathTest, ACachedBlockIsPoisoned) {
  Buffer buffer = Buffer::allocate(kSimulated, 512);
  std::byte* const data = buffer.data();
  touch(data);
  buffer = {};
  EXPECT_DEATH(touch(data), "use-after-poison");
}

TEST_F(PoisonDeathTest, AnOverrunDoesNotReachTheNextBlock) {
  const Buffer first = Buffer::allocate(kSimulated, 512);
  const Buffer second = Buffer::allocate(kSimulated, 512);
  touch(first.data() + 511);
  EXPECT_DEATH(touch(first.data() + 512), "use-after-poison");
}

TEST_F(PoisonDeathTest, AFreedHostBufferIsNotHiddenByThePageCache) {
  Buffer buffer = Buffer::allocate(Device::cpu(), kMiB);
  std::byte* const data = buffer.data();
  buffer = {};
  buffer = Buffer::allocate(Device::cpu(), kMiB);
  EXPECT_DEATH(touch(data), "heap-use-after-free");
}

TEST_F(PoisonDeathTest, AHostBufferIsGuardedOnBothSides) {
  const Buffer buffer = Buffer::allocate(Device::cpu(), 5);
  touch(buffer.data() + 4);
  EXPECT_DEATH(touch(buffer.data() + 5), "AddressSanitizer");
  EXPECT_DEATH(touch(buffer.data() - 1), "AddressSanitizer");
}
#endif

}  // namespace
}  // namespace strain
