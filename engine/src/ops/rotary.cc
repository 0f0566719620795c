#include <fmt/core.h>

#include <cmath>

#include "autograd/call.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/launch.h"
#include "strain/ops/transformer.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

/// [L,2,E/2] in the input's compute dtype: the cosines and the sines of each row.
Tensor turns_for(const Tensor& input, std::int64_t offset, double base) {
  const std::int64_t length = input.size(-2);
  const std::int64_t pairs = input.size(-1) / 2;
  const Tensor turns = allocate({input.numel() == 0 ? 0 : length, 2, pairs}, DType::kF64, Device());
  auto* const to = elements<double>(turns);
  for (std::int64_t pair = 0; turns.numel() > 0 && pair < pairs; ++pair) {
    const double frequency =
        std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs));
    for (std::int64_t row = 0; row < length; ++row) {
      const double angle = (static_cast<double>(offset) + static_cast<double>(row)) * frequency;
      to[2 * row * pairs + pair] = std::cos(angle);
      to[(2 * row + 1) * pairs + pair] = std::sin(angle);
    }
  }
  return moved(cast(turns, compute_dtype(input.dtype())), input.device());
}

Tensor turned(const Tensor& input, const Tensor& turns, bool interleaved, bool backward) {
  const Tensor wide = widened(input);
  Tensor result = allocate(wide.shape(), wide.dtype(), wide.device());
  if (result.numel() == 0) return result;
  const std::int64_t pairs = turns.size(2);
  with_float_type(wide.dtype(), [&]<class T>(T) {
    launch_each(result, {&wide, &turns}, wide.numel() / (2 * pairs), 2 * pairs,
                [=, length = turns.size(0), in = elements<const T>(wide),
                 table = elements<const T>(turns), out = elements<T>(result)](std::int64_t row) {
                  const T* const cosines = table + row % length * 2 * pairs;
                  const T sign = backward ? -1 : 1;
                  for (std::int64_t pair = 0; pair < pairs; ++pair) {
                    const std::int64_t first = 2 * row * pairs + (interleaved ? 2 * pair : pair);
                    const std::int64_t second = first + (interleaved ? 1 : pairs);
                    const T sine = sign * cosines[pairs + pair];
                    out[first] = in[first] * cosines[pair] - in[second] * sine;
                    out[second] = in[first] * sine + in[second] * cosines[pair];
                  }
                });
  });
  return result;
}

}  // namespace

Tensor rope(const Tensor& input, std::int64_t offset, double base, bool interleaved, Site site) {
  Call call("rope", site, {&input});
  require_float(input);
  if (input.dim() < 2 || input.size(-1) % 2 != 0) {
    refuse<ShapeError>("the input must be [...,L,E], with an even E", {about("input", input)});
  }
  if (!(base > 0))
    refuse<ValueError>("the base must be positive", {{"base", fmt::format("{}", base)}});
  const Tensor turns = turns_for(input, offset, base);
  if (call.records()) {
    call.record([=, saved = call.save(turns)](const Tensor& g, std::size_t) {
      return turned(g, saved.get(), interleaved, true);
    });
  }
  return call.finish(turned(input, turns, interleaved, false), input.dtype());
}

}  // namespace strain
