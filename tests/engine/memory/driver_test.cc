#include "strain/memory/driver.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "engine/src/memory/cuda_driver.h"
#include "strain/sync/thread.h"
#include "tests/engine/memory/bytes.h"

namespace strain {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// What every driver must do. The simulated one earns its place by passing the same tests as CUDA.
class DriverTest : public ::testing::TestWithParam<Device> {
  void SetUp() override {
    if (const std::string why = why_unavailable(GetParam()); !why.empty()) GTEST_SKIP() << why;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, DriverTest, ::testing::Values(kSimulated, Device::cuda()),
                         [](const auto& test) {
                           return test.param == kSimulated ? "Simulated" : "Cuda";
                         });

TEST_P(DriverTest, FreesOnlyABaseAddress) {
  const auto driver = driver_of(GetParam());
  auto* const base = static_cast<char*>(driver->allocate(2 * kMiB));
  EXPECT_THAT(thrown<DeviceError>([&] { driver->free(base + 512); }),
              HasSubstr("invalid argument"));
  EXPECT_TRUE(driver->may_hold(base + 512, 512));
  driver->free(base);
  EXPECT_FALSE(driver->may_hold(&driver, 1));
}

TEST_P(DriverTest, RejectsACopyFromFreedMemory) {
  const auto driver = driver_of(GetParam());
  const auto stream = driver->create_stream();
  auto* const base = static_cast<char*>(driver->allocate(20 * kMiB));
  driver->free(base);
  char host[8];
  EXPECT_THAT(
      thrown<DeviceError>([&] { stream->copy(host, base + kMiB, 8, CopyKind::kDeviceToHost); }),
      HasSubstr("copy: invalid argument"));
}

TEST_P(DriverTest, RunningOutOfMemoryIsAnErrorThatItSurvives) {
  EXPECT_THROW(Buffer::allocate(GetParam(), std::size_t{1} << 45), OutOfMemory);
  EXPECT_EQ(download(upload(GetParam(), "fine")), "fine");
}

TEST_P(DriverTest, CopiesAcrossStreamsAndWithinABuffer) {
  const Buffer buffer = upload(GetParam(), "abcdef");
  const Stream side(GetParam());
  {
    const StreamScope scope(side);
    copy_bytes(buffer, 1, buffer, 0, 4);
  }
  default_stream(GetParam()).wait(side.record());
  EXPECT_EQ(download(buffer), "aabcdf");
}

TEST_P(DriverTest, CopiesToAnotherDevice) {
  const Buffer other = Buffer::allocate(Device::simulated(1), 4);
  copy_bytes(other, 0, upload(GetParam(), "over"), 0, 4);
  EXPECT_EQ(download(other), "over");
}

TEST_P(DriverTest, WrapsItsOwnRawMemory) {
  const Device device = GetParam();
  const Buffer wrapped = Buffer::wrap(device, device_malloc(device, 3), 3,
                                      [device](void* raw) { device_free(device, raw); });
  copy_bytes(wrapped, 0, upload(device, "raw"), 0, 3);
  EXPECT_EQ(download(wrapped), "raw");
}

TEST(SimulatedDriver, FreeWaitsForQueuedWork) {
  const auto driver = make_simulated_driver();
  const auto stream = driver->create_stream();
  void* const base = driver->allocate(8);
  bool ran = false;
  stream->launch([&] {
    for (int i = 0; i < 20; ++i) yield();
    std::memset(base, 0, 8);
    ran = true;
  });
  driver->free(base);
  EXPECT_TRUE(ran);
}

TEST(SimulatedDriver, KeepsHostAndDeviceMemoryApart) {
  const auto driver = make_simulated_driver();
  const auto stream = driver->create_stream();
  void* const device = driver->allocate(8);
  char host[16] = {};
  EXPECT_THROW(stream->copy(host, host + 8, 8, CopyKind::kHostToDevice), DeviceError);
  EXPECT_THROW(stream->copy(device, device, 8, CopyKind::kDeviceToHost), DeviceError);
  EXPECT_THROW(stream->copy(device, host, 9, CopyKind::kHostToDevice), DeviceError);
}

/// A device that holds memory and runs no kernels, as a GPU does.
struct CopyOnlyDriver final : Driver {
  void* allocate(std::size_t size) override { return inner->allocate(size); }
  void free(void* base) override { inner->free(base); }
  bool may_hold(const void* at, std::size_t size) override { return inner->may_hold(at, size); }
  std::unique_ptr<DriverStream> create_stream() override { return inner->create_stream(); }
  bool runs_kernels() const noexcept override { return false; }

  std::unique_ptr<Driver> inner = make_simulated_driver();
};

TEST(Cuda, ComputeIsRefusedWithTheWayOut) {
  std::unique_ptr<DriverScope> stand_in;
  if (device_count(DeviceKind::kCuda) == 0) {
    stand_in = std::make_unique<DriverScope>(Device::cuda(), std::make_shared<CopyOnlyDriver>());
  }
  EXPECT_THAT(
      thrown<DeviceError>([] { default_stream(Device::cuda()).launch("add", {}, {}, [] {}); }),
      AllOf(HasSubstr("add: this device holds and copies memory, but runs no kernels"),
            HasSubstr("move the data to the CPU")));
  EXPECT_THROW(require_kernels(Device::cuda(), "add"), DeviceError);
  EXPECT_NO_THROW(require_kernels(kSimulated, "add"));
}

TEST(Cuda, AMissingGpuIsAnErrorThatSaysWhy) {
  const Device missing = Device::cuda(device_count(DeviceKind::kCuda));
  const std::string why = why_unavailable(missing);
  ASSERT_NE(why, "");
  EXPECT_THAT(thrown<DeviceError>([&] { Buffer::allocate(missing, 1); }),
              AllOf(HasSubstr("the device is not available"), HasSubstr(why)));
}

TEST(Cuda, TheRuntimeIsLoadedByTheNameThatItsReleaseGaveIt) {
  EXPECT_EQ(detail::cuda_runtime_file(11080), "libcudart.so.11.0");
  EXPECT_EQ(detail::cuda_runtime_file(12090), "libcudart.so.12");
  EXPECT_EQ(detail::cuda_runtime_file(13000), "libcudart.so.13");
}

TEST(Cuda, WrappedMemoryIsReadAfterTheWorkThatAnotherLibraryQueuedOnIt) {
  const Device device = Device::cuda();
  if (const std::string why = why_unavailable(device); !why.empty()) GTEST_SKIP() << why;
  const Buffer wrapped = upload(device, "old");
  const auto producer = driver_of(device)->create_stream();
  producer->copy(wrapped.data(), "new", 3, CopyKind::kHostToDevice);
  EXPECT_EQ(download(Buffer::borrow(device, wrapped.data(), 3)), "new");
}

/// A function of libcuda, which the engine has loaded. Its types are spelled without CUDA's
/// headers.
template <class... Arguments>
[[clang::no_sanitize("function")]] void call_libcuda(const char* name, Arguments... arguments) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) std::abort();
}

TEST(CudaDeathTest, UsingOneGpuMakesNoContextOnAnotherAndLeavesTheThreadAsItWas) {
  if (device_count(DeviceKind::kCuda) < 2) GTEST_SKIP() << "this needs two GPUs";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_the_second = [] {
    const Device device = Device::cuda(1);
    {
      const Buffer buffer = upload(device, "abc");
      const Stream side(device);
      side.wait(default_stream(device).record());
      side.record().ready();
      side.synchronize();
      std::fputs(download(Buffer::borrow(device, buffer.data(), 3)).c_str(), stderr);
      driver_of(device)->create_stream()->synchronize();
      driver_of(device)->may_hold(buffer.data(), 3);
    }
    empty_cache(device);
    unsigned flags = 0;
    int is_active[2] = {};
    void* context = nullptr;
    for (const int gpu : {0, 1})
      call_libcuda("cuDevicePrimaryCtxGetState", gpu, &flags, is_active + gpu);
    call_libcuda("cuCtxGetCurrent", &context);
    std::fprintf(stderr, ", contexts %d and %d, current %d", is_active[0], is_active[1],
                 context != nullptr ? 1 : 0);
    std::_Exit(0);
  };
  EXPECT_EXIT(use_the_second(), ::testing::ExitedWithCode(0), "abc, contexts 0 and 1, current 0");
}

}  // namespace
}  // namespace strain
