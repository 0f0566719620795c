#include "memory/cuda_driver.h"

#include "strain/base/error.h"

#ifdef STRAIN_CUDA_LIBRARY_DIR

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "strain/sync/state.h"
#include "strain/sync/thread.h"

namespace strain::detail {
namespace {

#define STRAIN_RUNTIME_FUNCTIONS(X) \
  X(cudaEventCreateWithFlags)       \
  X(cudaEventDestroy)               \
  X(cudaEventQuery)                 \
  X(cudaEventRecord)                \
  X(cudaEventSynchronize)           \
  X(cudaFree)                       \
  X(cudaDeviceSynchronize)          \
  X(cudaGetDeviceCount)             \
  X(cudaGetErrorString)             \
  X(cudaGetLastError)               \
  X(cudaMalloc)                     \
  X(cudaMemcpyAsync)                \
  X(cudaPointerGetAttributes)       \
  X(cudaStreamCreateWithFlags)      \
  X(cudaStreamDestroy)              \
  X(cudaStreamSynchronize)          \
  X(cudaStreamWaitEvent)

#define STRAIN_CONTEXT_FUNCTIONS(X) \
  X(cuCtxPopCurrent_v2)             \
  X(cuCtxPushCurrent_v2)            \
  X(cuDeviceGet)                    \
  X(cuDevicePrimaryCtxRetain)       \
  X(cuGetErrorString)

struct Runtime {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define STRAIN_DECLARE(name) decltype(&::name) name = nullptr;
  STRAIN_RUNTIME_FUNCTIONS(STRAIN_DECLARE)
  STRAIN_CONTEXT_FUNCTIONS(STRAIN_DECLARE)
  CudaStatus status;

  Runtime() {
    // The loader's own search comes first: an installed engine may run far from where it was built.
    std::string file = cuda_runtime_file(CUDART_VERSION);
    void* library = dlopen(file.c_str(), RTLD_NOW);
    if (!library) library = dlopen((STRAIN_CUDA_LIBRARY_DIR "/" + file).c_str(), RTLD_NOW);
    if (!library) {
      status.problem = "the CUDA runtime, " + file + ", is not installed";
      return;
    }
    const auto find = [&](auto& function, const char* name) {
      function =
          reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
      if (!function) status = {0, file + " has no " + name};
    };
#define STRAIN_FIND(name) find(name, #name);
    STRAIN_RUNTIME_FUNCTIONS(STRAIN_FIND)
    if (!status.problem.empty()) return;
    const cudaError_t error = cudaGetDeviceCount(&status.devices);
    if (error != cudaSuccess || status.devices == 0) {
      status = {0, std::string("CUDA finds no GPU: ") +
                       cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error)};
      return;
    }
    file = "libcuda.so.1";
    library = dlopen(file.c_str(), RTLD_NOW);
    if (!library) {
      status = {0, "the CUDA driver, " + file + ", is not installed"};
      return;
    }
    STRAIN_CONTEXT_FUNCTIONS(STRAIN_FIND)
  }
};

const Runtime& cuda() { return process_state<Runtime>(); }

void check(const char* op, cudaError_t error) {
  if (error == cudaSuccess) return;
  // Left in place, it would be reported again to whoever else in the process next asks.
  cuda().cudaGetLastError();
  throw DeviceError(op, cuda().cudaGetErrorString(error), {{"driver", "the CUDA runtime"}});
}

void check(const char* op, CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  if (cuda().cuGetErrorString(result, &text) != CUDA_SUCCESS) text = "unknown error";
  throw DeviceError(op, text, {{"driver", "the CUDA driver"}});
}

/// The context that the runtime, and so every other library, uses for a GPU. It is never released.
CUcontext primary_context(int index) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  check("Device", cuda().cuDeviceGet(&device, index));
  check("Device", cuda().cuDevicePrimaryCtxRetain(&context, device));
  return context;
}

/// Makes a GPU's context current, and then puts back what the thread had, which may be none. Every
/// call of the runtime needs one: on a thread with no context, it would make one on GPU 0. So would
/// cudaSetDevice with the device that cudaGetDevice reports there.
class Selection {
 public:
  Selection(const char* op, CUcontext context) : Selection(context) { check(op, pushed_); }
  /// For a destructor. It fails only once CUDA has shut down, and has freed everything itself.
  explicit Selection(CUcontext context) noexcept : pushed_(cuda().cuCtxPushCurrent_v2(context)) {}
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;
  ~Selection() {
    CUcontext popped = nullptr;
    if (is_made()) cuda().cuCtxPopCurrent_v2(&popped);
  }

  bool is_made() const { return pushed_ == CUDA_SUCCESS; }

 private:
  CUresult pushed_;
};

struct CudaEvent final : DriverEvent {
  explicit CudaEvent(CUcontext of) : context(of) {
    const Selection selection("record", context);
    check("record", cuda().cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
  }

  ~CudaEvent() override {
    if (const Selection selection(context); selection.is_made()) cuda().cudaEventDestroy(handle);
  }

  bool ready() override {
    const Selection selection("ready", context);
    const cudaError_t state = cuda().cudaEventQuery(handle);
    if (state != cudaErrorNotReady) check("ready", state);
    return state == cudaSuccess;
  }

  void synchronize() override {
    const Selection selection("synchronize", context);
    check("synchronize", cuda().cudaEventSynchronize(handle));
  }

  CUcontext context;
  cudaEvent_t handle = nullptr;
};

class CudaStream final : public DriverStream {
 public:
  explicit CudaStream(CUcontext context) : context_(context) {
    const Selection selection("Stream", context_);
    check("Stream", cuda().cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking));
  }

  ~CudaStream() override {
    const Selection selection(context_);
    if (!selection.is_made()) return;
    cuda().cudaStreamSynchronize(handle_);
    cuda().cudaStreamDestroy(handle_);
  }

  void copy(void* to, const void* from, std::size_t size, CopyKind kind) override {
    const Selection selection("copy", context_);
    const cudaMemcpyKind direction = kind == CopyKind::kHostToDevice   ? cudaMemcpyHostToDevice
                                     : kind == CopyKind::kDeviceToHost ? cudaMemcpyDeviceToHost
                                                                       : cudaMemcpyDeviceToDevice;
    check("copy", cuda().cudaMemcpyAsync(to, from, size, direction, handle_));
  }

  void launch(std::function<void()> /*kernel*/) override {
    throw DeviceError("launch", "this device holds and copies memory, but runs no kernels");
  }

  std::shared_ptr<DriverEvent> record() override {
    auto event = std::make_shared<CudaEvent>(context_);
    const Selection selection("record", context_);
    check("record", cuda().cudaEventRecord(event->handle, handle_));
    return event;
  }

  void wait(const std::shared_ptr<DriverEvent>& event) override {
    const Selection selection("wait", context_);
    check("wait", cuda().cudaStreamWaitEvent(handle_, static_cast<CudaEvent&>(*event).handle, 0));
  }

  void synchronize() override {
    const Selection selection("synchronize", context_);
    check("synchronize", cuda().cudaStreamSynchronize(handle_));
  }

 private:
  CUcontext context_;
  cudaStream_t handle_ = nullptr;
};

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int index) : index_(index), context_(primary_context(index)) {}

  void* allocate(std::size_t size) override {
    const Selection selection("allocate", context_);
    void* base = nullptr;
    const cudaError_t error = cuda().cudaMalloc(&base, size);
    if (error == cudaErrorMemoryAllocation) {
      cuda().cudaGetLastError();
      return nullptr;
    }
    check("allocate", error);
    return base;
  }

  void free(void* base) override {
    const Selection selection("free", context_);
    check("free", cuda().cudaDeviceSynchronize());
    check("free", cuda().cudaFree(base));
  }

  bool may_hold(const void* address, std::size_t size) override {
    const Selection selection("wrap", context_);
    const auto on_this_gpu = [&](const void* byte) {
      cudaPointerAttributes attributes{};
      check("wrap", cuda().cudaPointerGetAttributes(&attributes, byte));
      return attributes.type == cudaMemoryTypeManaged ||
             (attributes.type == cudaMemoryTypeDevice && attributes.device == index_);
    };
    return on_this_gpu(address) &&
           (size == 0 || on_this_gpu(static_cast<const char*>(address) + size - 1));
  }

  std::unique_ptr<DriverStream> create_stream() override {
    return std::make_unique<CudaStream>(context_);
  }

  bool runs_kernels() const noexcept override { return false; }

  void wait_for_outside_work() override {
    const Selection selection("wrap", context_);
    check("wrap", cuda().cudaDeviceSynchronize());
  }

 private:
  int index_;
  CUcontext context_;
};

}  // namespace

CudaStatus cuda_status() {
  // These are read before `cuda()`, since a child forked while CUDA starts must not start it too.
  constexpr std::uint64_t kNever = ~std::uint64_t{0};
  static constinit std::atomic<std::uint64_t> started_in = kNever;
  static constinit std::atomic<bool> has_no_gpu = false;
  std::uint64_t starter = kNever;
  if (!started_in.compare_exchange_strong(starter, fork_generation()) &&
      starter != fork_generation() && !has_no_gpu) {
    return {0, "CUDA was started before this process was forked"};
  }
  has_no_gpu = cuda().status.devices == 0;
  return cuda().status;
}

std::unique_ptr<Driver> make_cuda_driver(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace strain::detail

#else

namespace strain::detail {

CudaStatus cuda_status() { return {0, "Strain was built without the CUDA toolkit"}; }

std::unique_ptr<Driver> make_cuda_driver(int /*index*/) {
  throw DeviceError("Device", "the device is not available", {{"cause", cuda_status().problem}});
}

}  // namespace strain::detail

#endif
