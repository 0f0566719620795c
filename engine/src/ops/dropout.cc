#include <fmt/core.h>

#include "autograd/call.h"
#include "kernels/copy.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/network.h"

namespace strain {

using namespace detail;

Tensor dropout(const Tensor& input, double p, Random& random, Site site) {
  Call call("dropout", site, {&input});
  require_float(input);
  if (!(p >= 0 && p <= 1))
    refuse<ValueError>("p must be from 0 to 1", {{"p", fmt::format("{}", p)}});
  // `random` moves on only if the op succeeds.
  Random drawing = random;
  const Tensor dropped = p == 0 ? filled({}, false, DType::kBool, input.device())
                                : lt(rand(input.shape(), drawing, DType::kF32, input.device()), p);
  const auto thinned = [p](const Tensor& x, const Tensor& mask) {
    return masked_fill_(x / (1 - p), mask, 0);
  };
  if (call.records()) {
    call.record([=, mask = call.save(dropped)](const Tensor& g, std::size_t) {
      return thinned(g, mask.get());
    });
  }
  Tensor result = call.finish(thinned(widened(input), dropped), input.dtype());
  random = drawing;
  return result;
}

}  // namespace strain
