// Holds the checker's declarations to the toolkit's headers as it compiles. It then makes a call to
// the real runtime, and prints the status.

#if __has_include(<cuda_runtime_api.h>)

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <type_traits>

#include "sanitizers/run/preload/device/cuda_abi.h"

namespace strain::preload::device {
namespace {

// NOLINTBEGIN(misc-redundant-expression)
/// Pointers and 64-bit integers travel alike, and so do enumerations and int.
template <typename A, typename B>
constexpr bool kIsPassedAlike = sizeof(A) == sizeof(B) &&  // NOLINT(bugprone-sizeof-expression)
                                std::is_class_v<A> == std::is_class_v<B>;

template <typename Ours, typename Theirs>
constexpr bool kIsCalledAlike = false;

template <typename Result, typename... Ours, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kIsCalledAlike<Status(Ours...), Result(Theirs...)> =
    kIsPassedAlike<Status, Result> && (kIsPassedAlike<Ours, Theirs> && ...);
// NOLINTEND(misc-redundant-expression)

// The toolkits differ in these two.
#if CUDART_VERSION < 13020
[[maybe_unused]] Status cudaMemcpyWithAttributesAsync(void*, const void*, Size, void*, Handle);
#endif
#if CUDART_VERSION < 12080 || CUDART_VERSION >= 13000
[[maybe_unused]] Status cudaMemcpyBatchAsync(void*, void*, void*, Size, void*, void*, Size, void*,
                                             void*);
#endif
#if CUDART_VERSION >= 13000
static_assert(kIsCalledAlike<Status(void*, void*, void*, Size, void*, void*, Size, Handle),
                             decltype(::cudaMemcpyBatchAsync)>);
#endif

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CHECK(name, parameters, ...) \
  static_assert(kIsCalledAlike<Status parameters, decltype(name)>);
STRAIN_CUDA_CALLS(CHECK, CHECK, CHECK)
CHECK(cuMemPoolDestroy, (Handle), )
#if CUDART_VERSION >= 12050
CHECK(cuGetProcAddress_v2, (const char*, void**, int, Size, void*), )
CHECK(cudaGetDriverEntryPointByVersion, (const char*, void**, int, Size, void*), )
#endif
CHECK(cudaGetDevice, (int*), )
CHECK(cudaStreamIsCapturing, (Handle, int*), )
CHECK(cudaPointerGetAttributes, (PointerAttributes*, const void*), )
CHECK(cuMemGetAddressRange_v2, (void**, Size*, const void*), )

constexpr bool is(auto ours, int theirs) { return static_cast<int>(ours) == theirs; }

static_assert(is(Status::success, cudaSuccess) && is(Status::success, CUDA_SUCCESS) &&
              is(Status::invalid_value, cudaErrorInvalidValue) &&
              is(Status::invalid_device_pointer, cudaErrorInvalidDevicePointer) &&
              is(Status::insufficient_driver, cudaErrorInsufficientDriver) &&
              is(Status::no_device, cudaErrorNoDevice) &&
              is(Status::symbol_not_found, cudaErrorSharedObjectSymbolNotFound));
static_assert(is(Direction::host_to_host, cudaMemcpyHostToHost) &&
              is(Direction::host_to_device, cudaMemcpyHostToDevice) &&
              is(Direction::device_to_host, cudaMemcpyDeviceToHost) &&
              is(Direction::device_to_device, cudaMemcpyDeviceToDevice) &&
              is(Direction::inferred, cudaMemcpyDefault));
static_assert(cudaMemoryTypeUnregistered == 0 && cudaStreamCaptureStatusNone == 0 &&
              offsetof(cudaPointerAttributes, type) == 0 &&
              sizeof(cudaPointerAttributes) <= sizeof(PointerAttributes));

#define SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(sizeof(Ours) == sizeof(Theirs) && offsetof(Ours, ours) == offsetof(Theirs, theirs))
SAME_PLACE(Extent, height, cudaExtent, height);
SAME_PLACE(Extent, depth, cudaExtent, depth);
SAME_PLACE(Position, y, cudaPos, y);
SAME_PLACE(Position, z, cudaPos, z);
SAME_PLACE(Pitched, pitch, cudaPitchedPtr, pitch);
SAME_PLACE(Pitched, height, cudaPitchedPtr, ysize);
SAME_PLACE(Copy3D, from.position, cudaMemcpy3DParms, srcPos);
SAME_PLACE(Copy3D, from.memory, cudaMemcpy3DParms, srcPtr);
SAME_PLACE(Copy3D, to.array, cudaMemcpy3DParms, dstArray);
SAME_PLACE(Copy3D, extent, cudaMemcpy3DParms, extent);
SAME_PLACE(Copy3D, direction, cudaMemcpy3DParms, kind);
SAME_PLACE(PeerCopy3D, from.memory, cudaMemcpy3DPeerParms, srcPtr);
SAME_PLACE(PeerCopy3D, to.memory, cudaMemcpy3DPeerParms, dstPtr);
SAME_PLACE(PeerCopy3D, extent, cudaMemcpy3DPeerParms, extent);

}  // namespace
}  // namespace strain::preload::device

int main() {
  void* pointer = nullptr;
  const cudaError_t status = cudaMalloc(&pointer, 1024);
  std::printf("%s\n", cudaGetErrorName(status));
  if (status == cudaSuccess) cudaFree(static_cast<char*>(pointer) + 512);
}

#endif
