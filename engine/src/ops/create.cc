#include "strain/ops/create.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "autograd/call.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

Tensor constant(const char* name, const Dims& shape, Scalar value, DType dtype, Device device,
                Site site) {
  const Call call(name, site, {});
  const bool runs_kernels = device.kind() != DeviceKind::kCuda;
  return moved(filled(shape, value, dtype, runs_kernels ? device : Device()), device);
}

/// A CPU tensor of the values that `next` gives in turn, which are converted a block at a time.
template <class Next>
Tensor generated(const Dims& shape, DType dtype, Next next) {
  using Value = decltype(next());
  Tensor out = allocate(shape, dtype, Device());
  std::array<Value, 256> block;
  for (std::int64_t done = 0; done < out.numel(); done += std::ssize(block)) {
    const std::int64_t count = std::min(std::ssize(block), out.numel() - done);
    std::generate_n(block.begin(), count, std::ref(next));
    converter(kDTypeOf<Value>, dtype)(bytes_of(out) + done * size_of(dtype), size_of(dtype),
                                      reinterpret_cast<const std::byte*>(block.data()),
                                      sizeof(Value), count);
  }
  return out;
}

Tensor drawn(const char* name, const Dims& shape, Random& random, DType dtype, Device device,
             Site site, FunctionRef<double(Random&)> draw) {
  const Call call(name, site, {});
  require_float_dtype(dtype);
  Random advanced = random;  // The caller's generator moves on only once nothing can fail.
  Tensor result = moved(generated(shape, dtype, [&] { return draw(advanced); }), device);
  random = advanced;
  return result;
}

}  // namespace

Tensor full(const Dims& shape, Scalar value, DType dtype, Device device, Site site) {
  return constant("full", shape, value, dtype, device, site);
}

Tensor zeros(const Dims& shape, DType dtype, Device device, Site site) {
  return constant("zeros", shape, 0, dtype, device, site);
}

Tensor ones(const Dims& shape, DType dtype, Device device, Site site) {
  return constant("ones", shape, 1, dtype, device, site);
}

Tensor zeros_like(const Tensor& like, Site site) {
  return constant("zeros_like", like.shape(), 0, like.dtype(), like.device(), site);
}

Tensor ones_like(const Tensor& like, Site site) {
  return constant("ones_like", like.shape(), 1, like.dtype(), like.device(), site);
}

Tensor arange(std::int64_t end, DType dtype, Device device, Site site) {
  const Call call("arange", site, {});
  return moved(generated(end, dtype, [next = std::int64_t{0}]() mutable { return next++; }),
               device);
}

Tensor rand(const Dims& shape, Random& random, DType dtype, Device device, Site site) {
  // Drawing no more bits than the dtype holds keeps a value from rounding up to 1.
  const int bits = dtype == DType::kBF16  ? 8
                   : dtype == DType::kF16 ? 11
                   : dtype == DType::kF32 ? 24
                                          : 53;
  const double steps = std::ldexp(1.0, bits);
  return drawn("rand", shape, random, dtype, device, site,
               [&](Random& from) { return std::floor(from.uniform() * steps) / steps; });
}

Tensor randn(const Dims& shape, Random& random, DType dtype, Device device, Site site) {
  return drawn("randn", shape, random, dtype, device, site,
               [](Random& from) { return from.normal(); });
}

Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Dims& shape, Site site) {
  const Call call("tensor", site, {});
  const auto size = static_cast<std::int64_t>(bytes.size());
  if (size % size_of(dtype) != 0 || size / size_of(dtype) != checked_numel(shape)) {
    refuse<ShapeError>(
        "the data does not have the shape's number of elements",
        {{"data", std::to_string(size) + " bytes of " + std::string(to_string(dtype))},
         {"shape", to_string(shape)}});
  }
  Tensor result = allocate(shape, dtype, Device());
  std::copy(bytes.begin(), bytes.end(), bytes_of(result));
  normalize_bools(result);
  return result;
}

}  // namespace strain
