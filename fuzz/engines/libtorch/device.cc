#include "fuzz/engines/libtorch/device.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <torch/version.h>

#include <charconv>
#include <string>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::libtorch {
namespace {

std::optional<std::size_t> cuda_index(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (name.substr(0, kPrefix.size()) != kPrefix) return std::nullopt;
  std::size_t index = 0;
  const char* const end = name.data() + name.size();
  const auto [last, error] = std::from_chars(name.data() + kPrefix.size(), end, index);
  return error == std::errc() && last == end ? std::optional(index) : std::nullopt;
}

c10::Device device_named(std::string_view name) {
  if (name == "cpu:0") return c10::kCPU;
  const std::optional<std::size_t> index = cuda_index(name);
  if (!index)
    throw Unsupported("libtorch has no device '" + std::string(name) +
                      "'; choose cpu, cuda or cuda:N");
  if (!at::Context::hasCUDART()) throw Unsupported("this build of libtorch has no CUDA");
  if (const std::size_t count = at::getNumGPUs(); *index >= count) {
    throw Unsupported("there is no device " + std::string(name) + ": CUDA sees " +
                      std::to_string(count) + " in all");
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

/// Turns off what PyTorch's note on numerical accuracy names as trading precision for speed.
void ask_cuda_for_full_precision() {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(false);
  context.setAllowTF32CuDNN(false);
  context.setAllowFP16ReductionCuBLAS(false);
#if TORCH_VERSION_MAJOR >= 2
  context.setAllowBF16ReductionCuBLAS(false);
#endif
  // It may convolve by FFT or by Winograd's method, for which no bound on a sum of products holds.
  context.setUserEnabledCuDNN(false);
}

at::Tensor bytes_at(void* host, std::size_t bytes) {
  return at::from_blob(host, {static_cast<std::int64_t>(bytes)}, at::kByte);
}

}  // namespace

Device::Device(std::string_view name) : device_(device_named(name)) {
  if (is_cuda()) ask_cuda_for_full_precision();
}

c10::Storage Device::upload(void* host, std::size_t bytes) const {
  const at::Tensor copy = bytes_at(host, bytes).to(device_, at::kByte, false, /*copy=*/true);
  // The harness's buffer cannot grow with it.
  copy.storage().unsafeGetStorageImpl()->set_resizable(false);
  return copy.storage();
}

void Device::download(const c10::Storage& storage, void* host, std::size_t bytes) {
  const at::Tensor all =
      at::empty({0}, at::dtype(at::kByte).device(storage.device())).set_(storage);
  bytes_at(host, bytes).copy_(all.narrow(0, 0, static_cast<std::int64_t>(bytes)));
}

}  // namespace strain::fuzz::libtorch
