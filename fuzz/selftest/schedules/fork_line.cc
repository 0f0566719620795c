#include "fuzz/selftest/schedules/fork_line.h"

#include "fuzz/selftest/schedules/caller.h"
#include "strain/autograd/autograd.h"
#include "strain/explore/explore.h"
#include "strain/memory/buffer.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/read.h"
#include "strain/ops/reductions.h"
#include "strain/pool/thread_pool.h"

namespace strain::fuzz {
namespace {

void train(Device device) {
  const Tensor weight = set_requires_grad(full(2, 3.0, strain::DType::kF32, device));
  backward(sum(weight * weight));
  explore::check(item<float>(sum(grad(weight).value())) == 12, "a gradient is wrong");
  zero_grad(weight);
}

}  // namespace

Verb fork_verb() {
  return {.name = "fork",
          .fields = {integer_field("turns", 1, 0, 60, {1, 2, 3, 5, 8}), caller_field()},
          .most = 1,
          .percent = 6};
}

void run_fork(const Instruction& line, const std::vector<Tensor>& leaves) {
  const auto child = [&] {
    train(Device::cpu());
    const AllocationGate gate([](Device /*device*/, std::size_t /*size*/) { return true; });
    submit([] { train(Device::simulated()); }).get();
    for (const Tensor& leaf : leaves) {
      const std::optional<Tensor> gradient = grad(leaf);
      if (!gradient || !leaf.device().is_cpu()) continue;
      explore::check(std::ssize(to_vector<float>(*gradient)) == leaf.numel(),
                     "an inherited gradient has the wrong size");
    }
  };
  explore::in_forked_child(child, fields_of(line).integer("turns"));
}

}  // namespace strain::fuzz
