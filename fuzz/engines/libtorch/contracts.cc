#include "fuzz/engines/libtorch/contracts.h"

#include "fuzz/engines/libtorch/capability.h"

namespace strain::fuzz::libtorch {
namespace {

/// Sets `contract` for all ops, with the limits that hold on every device.
void promise(EngineInfo& info, Contract contract) {
  // PyTorch refuses a destination that overlaps an operand where it can tell. On tensors that are
  // not dense, MemoryOverlap.cpp gives up.
  contract.handles_sparse_overlap = false;
  // Its pages on `div` and `argmax` say so.
  contract.floors_as_python = true;
  contract.picks_first_of_ties = true;
  info.contract = contract;
  // The page on `amax` has tied extremes share the gradient evenly. So does the rule in "Autograd
  // mechanics", to take the subgradient of least norm, which also gives 0 for relu and abs at 0.
  for (const char* op : {"amax", "amin", "maximum", "minimum", "scatter_reduce", "relu", "abs"})
    info.promises.push_back({"has_usual_kinks", 1, op});
  // These kernels take a number in its `opmath` type. pytorch #98691 is the bug of not doing so.
  for (const char* op : {"mul", "div", "floor_divide"})
    info.promises.push_back({"takes_numbers_in_f32", 1, op});
  // The page on `index_put_` leaves open which of several values for one element stays.
  info.promises.push_back({"repeats_results", 0, "index_put"});
  // Its note on numerical accuracy promises no wider accumulator for a product of elements, and its
  // maintainers hold a half one to be expected there.
  contract.accumulates_in_f32 = false;
  info.op_contracts.emplace("prod", contract);
}

}  // namespace

void promise_for_cpu(EngineInfo& info) {
  Contract contract;
  // Its vector kernels call SLEEF's functions of the u10 and u35 classes: within 1 and 3.5 ulps.
  contract.function_ulps = 3.5;
  // Its gelu goes to oneDNN, whose erf is formula 7.1.26 of Abramowitz and Stegun. That is within
  // 1.5e-7, and 40 roundings of f32 cover its five terms, which add up to 4.5, and its exp.
  contract.gelu_erf_error = 1.5e-7 + 40 * 0x1p-24;
  promise(info, contract);
  // Its fused attention calls `exp_u20`, which gives zero in the place of a subnormal.
  info.promises.push_back({"function_ulps", 20, "scaled_dot_product_attention"});
  info.promises.push_back({"flushes_subnormals", 1, "scaled_dot_product_attention"});
  if (!onednn_has_bf16()) return;
  // These then go to oneDNN in bf16, which it takes to be Intel's format with no subnormals. Its
  // guide says so of AMX under "Data Types", and its own conversion flushes them too.
  for (const char* op :
       {"matmul", "mm", "bmm", "addmm", "addmv", "baddbmm", "linear", "conv1d", "conv2d", "conv3d",
        "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "gelu"})
    info.op_contracts.try_emplace(op, info.contract).first->second.flushes_in_bf16 = true;
}

void promise_for_cuda(EngineInfo& info) {
  Contract contract;
  // Of the functions that these ops call, powf has the widest bound in the Programming Guide of
  // CUDA 13.0: 4 ulps from the correctly rounded result.
  contract.function_ulps = 4.5;
  // A bad index is an assert on the device, after which no call in the process works.
  contract.checks_indices = false;
  // Only the CPU's kernels test for an integer division by zero.
  contract.checks_divisors = false;
  // BinaryDivTrueKernel.cu and its neighbours say that this may lose one bit.
  contract.divides_by_reciprocal = true;
  promise(info, contract);
  for (const char* op : {"add", "sub"}) info.promises.push_back({"takes_numbers_in_f32", 1, op});
  // Its scan keeps the running sum in the tensor's dtype, and so do the atomic additions of the
  // others. The page on `use_deterministic_algorithms` lists them all as not deterministic.
  for (const char* op : {"cumsum", "cumprod", "index_put", "index_add", "scatter", "scatter_add",
                         "scatter_reduce"}) {
    info.promises.push_back({"accumulates_in_f32", 0, op});
    info.promises.push_back({"repeats_results", 0, op});
  }
}

}  // namespace strain::fuzz::libtorch
