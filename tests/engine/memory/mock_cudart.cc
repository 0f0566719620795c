// The part of libcudart and libcuda that the CUDA driver calls, over host memory, for two GPUs. One
// thread may call it at a time. A copy happens only once something waits for its stream, so a
// missing wait gives wrong bytes. It checks the driver against CUDA's documented rules, and shows
// nothing about real hardware.

#if __has_include(<cuda_runtime_api.h>)

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <vector>

struct CUstream_st {
  cudaError_t run_until(std::size_t end) {
    while (done < end) work[done++]();
    return cudaSuccess;
  }

  std::vector<std::function<void()>> work;
  std::size_t done = 0;
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  std::size_t work_before = 0;
};

/// A GPU's primary context.
struct CUctx_st {
  bool is_active = false;
  std::list<CUstream_st> streams;  // None is ever freed, as an event may outlive its stream.
};

namespace {

constexpr std::size_t kLargestAllocation = std::size_t{1} << 30;

struct Allocation {
  std::size_t size;
  int gpu;
};

auto& gpus = *new std::array<CUctx_st, 2>;
auto& allocations = *new std::map<void*, Allocation, std::less<>>;

/// A thread's contexts. The last is its current one.
thread_local std::array<CUctx_st*, 8> stack;
thread_local std::size_t depth = 0;

/// On a thread that has no context, a call of the runtime makes that of GPU 0.
CUctx_st& current() {
  if (depth == 0) cudaSetDevice(0);
  return *stack[depth - 1];
}

int current_index() { return static_cast<int>(&current() - gpus.data()); }

const Allocation* holder_of(const void* address, std::size_t size) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return nullptr;
  --found;
  const bool holds = reinterpret_cast<std::uintptr_t>(address) + size <=
                     reinterpret_cast<std::uintptr_t>(found->first) + found->second.size;
  return holds ? &found->second : nullptr;
}

}  // namespace

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  *pctx = &gpus.at(dev);
  (*pctx)->is_active = true;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags, int* active) {
  *flags = 0;
  *active = gpus.at(dev).is_active ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  stack.at(depth++) = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  *pctx = stack.at(--depth);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = depth > 0 ? stack[depth - 1] : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  *pStr = "an error";
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(gpus.size());
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = depth > 0 ? current_index() : 0;
  return cudaSuccess;
}

// From CUDA 12 on, choosing a device makes its context.
cudaError_t cudaSetDevice(int device) {
  if (depth == 0) ++depth;
  cuDevicePrimaryCtxRetain(&stack[depth - 1], device);
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  for (CUstream_st& stream : current().streams) stream.run_until(stream.work.size());
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidValue ? "invalid argument" : "another error";
}

cudaError_t cudaMalloc(void** devPtr, std::size_t size) {
  const int gpu = current_index();
  if (size > kLargestAllocation || posix_memalign(devPtr, 256, size) != 0) {
    return cudaErrorMemoryAllocation;
  }
  allocations[*devPtr] = {size, gpu};
  return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) {
  current();
  if (allocations.erase(devPtr) == 0) return cudaErrorInvalidValue;
  std::free(devPtr);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  current();
  const Allocation* const holder = holder_of(ptr, 1);
  *attributes = {};
  attributes->type = holder != nullptr ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  attributes->device = holder != nullptr ? holder->gpu : cudaInvalidDeviceId;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  current();
  if ((holder_of(dst, count) != nullptr) == (kind == cudaMemcpyDeviceToHost) ||
      (holder_of(src, count) != nullptr) == (kind == cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  stream->work.emplace_back([=] { std::memcpy(dst, src, count); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  *pStream = &current().streams.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  current();
  return stream->run_until(stream->work.size());
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  current();
  stream->work.emplace_back([point = *event] { point.stream->run_until(point.work_before); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  current();
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  current();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  current();
  *event = {stream, stream->work.size()};
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  current();
  return event->stream->done >= event->work_before ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  current();
  return event->stream->run_until(event->work_before);
}

#endif
