// A double of libcudart, and of the driver under it, over host memory. It keeps the documented
// rules that the checker leans on, and shows nothing about real hardware. Work is done as it is
// queued.

#include "tests/run/device/cudart.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

namespace {

constexpr Size kPage = 4096;
constexpr Size kSpace = Size{1} << 30;
constexpr int kPinned = 1;
constexpr int kDevice = 2;
constexpr int kManaged = 3;

struct Allocation {
  Size size;
  int type;
  int device;
  bool is_pooled;
};

/// Gives out the lowest addresses that fit, so they are reused at once. Pools have a space of their
/// own, in which anything may be copied or freed, since the runtime leaves that undefined.
struct Gpu {
  static char* reserve() {
    return static_cast<char*>(
        mmap(nullptr, kSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }

  bool is_in_pool(const void* at) const { return at >= pool && at < pool + kSpace; }
  bool is_in_space(const void* at) const { return at >= space && at < space + kSpace; }

  auto find(const void* at) {
    auto found = live.upper_bound(static_cast<const char*>(at));
    if (found == live.begin()) return live.end();
    --found;
    return at < found->first + found->second.size ? found : live.end();
  }

  std::recursive_mutex mutex;
  char* space = reserve();
  char* pool = reserve();
  std::map<char*, Allocation, std::less<>> live;
  int device = 0;
  Handle capturing = nullptr;
};

Gpu& gpu = *new Gpu;

Status allocate(void** result, Size size, int type, bool is_pooled = false) {
  const std::lock_guard lock(gpu.mutex);
  if (size > kSpace / 4) return Status{2};
  char* at = is_pooled ? gpu.pool : gpu.space;
  for (auto next = gpu.live.lower_bound(at); next != gpu.live.end() && next->first < at + size;
       ++next)
    at = next->first + ((next->second.size + kPage - 1) / kPage * kPage);
  mprotect(at, size, PROT_READ | PROT_WRITE);
  if (size > 0) gpu.live[at] = {size, type, gpu.device, is_pooled};
  *result = size > 0 ? at : nullptr;
  return Status::success;
}

Status release(void* pointer, bool is_host) {
  const std::lock_guard lock(gpu.mutex);
  const auto found = gpu.live.find(static_cast<char*>(pointer));
  if (found == gpu.live.end())
    return pointer == nullptr || gpu.is_in_pool(pointer) ? Status::success : Status::invalid_value;
  if (is_host != (found->second.type == kPinned)) return Status::invalid_value;
  if (!found->second.is_pooled) mprotect(pointer, found->second.size, PROT_NONE);
  gpu.live.erase(found);
  return Status::success;
}

bool is_usable(const void* at, Size size, bool must_be_known) {
  const auto found = gpu.find(at);
  if (found != gpu.live.end())
    return size <= Size(found->first + found->second.size - static_cast<const char*>(at));
  return gpu.is_in_pool(at) || !must_be_known;
}

Status copy(void* to, const void* from, Size size, Direction direction) {
  const std::lock_guard lock(gpu.mutex);
  const auto needs = [&](const void* at, Direction one_way) {
    return direction == one_way || direction == Direction::device_to_device ||
           (direction == Direction::inferred && gpu.is_in_space(at));
  };
  if (size == 0) return Status::success;
  if (!is_usable(to, size, needs(to, Direction::host_to_device)) ||
      !is_usable(from, size, needs(from, Direction::device_to_host))) {
    return Status::invalid_value;
  }
  std::memmove(to, from, size);
  return Status::success;
}

Status set(void* to, int value, Size size) {
  const std::lock_guard lock(gpu.mutex);
  if (!is_usable(to, size, true)) return Status::invalid_value;
  std::memset(to, value, size);
  return Status::success;
}

char* row_of(const Volume& volume, Size y, Size z) {
  const Position& at = volume.position;
  return static_cast<char*>(volume.memory.pointer) + at.x +
         (volume.memory.pitch * (at.y + y + ((at.z + z) * volume.memory.height)));
}

/// As in the driver, what a look-up gives is no exported function.
Status look_up(const char* name, void** function, Size, Size, Size) {
  const std::map<std::string_view, void*> functions = {
      {"cuGetProcAddress", reinterpret_cast<void*>(look_up)},
      {"cuMemAllocAsync", reinterpret_cast<void*>(+[](void** result, Size size, Handle) {
         return allocate(result, size, kDevice, true);
       })},
      {"cuMemAllocFromPoolAsync",
       reinterpret_cast<void*>(+[](void** result, Size size, Handle, Handle) {
         return allocate(result, size, kDevice, true);
       })}};
  *function = functions.at(name);
  return Status::success;
}

}  // namespace

// The parameters have names here that say more than the table's letters.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

Status cudaMalloc(void** result, Size size) { return allocate(result, size, kDevice); }
Status cuMemAlloc_v2(void** result, Size size) { return allocate(result, size, kDevice); }
Status cudaMallocHost(void** result, Size size) { return allocate(result, size, kPinned); }
Status cudaMallocManaged(void** result, Size size, unsigned) {
  return allocate(result, size, kManaged);
}
Status cudaMallocAsync(void** result, Size size, Handle) {
  return allocate(result, size, kDevice, true);
}
Status cuMemAllocAsync(void** result, Size size, Handle) {
  return allocate(result, size, kDevice, true);
}

Status cuGetProcAddress_v2(const char* name, void** function, Size, Size, Size) {
  return look_up(name, function, 0, 0, 0);
}
Status cudaGetDriverEntryPoint(const char* name, void** function, Size, Size, Size) {
  return look_up(name, function, 0, 0, 0);
}

// These two go through an exported function, as a layer in front of a runtime would.
Status cudaMallocPitch(void** result, Size* pitch, Size width, Size height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(result, *pitch * height);
}

Status cudaMalloc3D(Pitched* result, Extent extent) {
  *result = {nullptr, 0, extent.width, extent.height};
  return cudaMallocPitch(&result->pointer, &result->pitch, extent.width,
                         extent.height * extent.depth);
}

Status cudaFree(void* pointer) { return release(pointer, false); }
Status cuMemFree_v2(void* pointer) { return release(pointer, false); }
Status cudaFreeAsync(void* pointer, Handle) { return release(pointer, false); }
Status cudaFreeHost(void* pointer) { return release(pointer, true); }

Status cudaDeviceReset() {
  const std::lock_guard lock(gpu.mutex);
  for (const auto& [base, allocation] : std::map(gpu.live))
    if (allocation.device == gpu.device && !allocation.is_pooled)
      release(base, allocation.type == kPinned);
  return Status::success;
}

Status cudaMemcpy(void* to, const void* from, Size size, Direction direction) {
  return copy(to, from, size, direction);
}

Status cudaMemcpy_ptds(void* to, const void* from, Size size, Direction direction) {
  return copy(to, from, size, direction);
}

Status cudaMemcpyAsync(void* to, const void* from, Size size, Direction direction, Handle) {
  return copy(to, from, size, direction);
}

Status cudaMemcpyPeer(void* to, int, const void* from, int, Size size) {
  return copy(to, from, size, Direction::device_to_device);
}

Status cudaMemcpy3D(const Copy3D* what) {
  Status status = Status::success;
  for (Size z = 0; z < what->extent.depth; ++z) {
    for (Size y = 0; y < what->extent.height && status == Status::success; ++y)
      status = copy(row_of(what->to, y, z), row_of(what->from, y, z), what->extent.width,
                    what->direction);
  }
  return status;
}

Status cudaMemcpy2D(void* to, Size to_pitch, const void* from, Size from_pitch, Size width,
                    Size height, Direction direction) {
  const Copy3D what = {{nullptr, {}, {const_cast<void*>(from), from_pitch, width, height}},
                       {nullptr, {}, {to, to_pitch, width, height}},
                       {width, height, 1},
                       direction};
  return cudaMemcpy3D(&what);
}

Status cudaMemcpyBatchAsync(void* const* to, const void* const* from, const Size* sizes, Size count,
                            void*, Size*, Size, void*, void*) {
  Status status = Status::success;
  for (Size i = 0; i < count && status == Status::success; ++i)
    status = copy(to[i], from[i], sizes[i], Direction::inferred);
  return status;
}

Status cudaMemset(void* to, int value, Size size) { return set(to, value, size); }
Status cudaMemsetAsync_ptsz(void* to, int value, Size size, Handle) { return set(to, value, size); }

Status cudaSetDevice(int device) {
  gpu.device = device;
  return Status::success;
}

Status cudaGetDevice(int* device) {
  *device = gpu.device;
  return Status::success;
}

Status cudaStreamBeginCapture(Handle stream, int) {
  gpu.capturing = stream;
  return Status::success;
}

Status cudaStreamEndCapture(Handle, void**) { return cudaStreamBeginCapture(nullptr, 0); }

Status cudaStreamIsCapturing(Handle stream, int* state) {
  *state = stream != nullptr && stream == gpu.capturing ? 1 : 0;
  return Status::success;
}

Status cudaPointerGetAttributes(int* type, const void* pointer) {
  const std::lock_guard lock(gpu.mutex);
  const auto found = gpu.find(pointer);
  *type = found != gpu.live.end() ? found->second.type : gpu.is_in_pool(pointer) ? kDevice : 0;
  return Status::success;
}

Status cuMemGetAddressRange_v2(void** base, Size* size, const void* pointer) {
  const std::lock_guard lock(gpu.mutex);
  const auto found = gpu.find(pointer);
  if (found == gpu.live.end()) return Status::invalid_value;
  *base = found->first;
  *size = found->second.size;
  return Status::success;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
