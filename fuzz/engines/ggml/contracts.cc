#include "fuzz/engines/ggml/contracts.h"

#include <ggml.h>

#include <numbers>

namespace strain::fuzz::ggml {
namespace {

Contract ggml_contract() {
  Contract contract;
  // Its functions are libm's, of which glibc's tanhf is the worst with 2 ulps. The vector exp of
  // soft_max is within 1.45358 + 0.5, says ggml-cpu/vec.h.
  contract.function_ulps = 2;
  // It has no way to refuse a call: GGML_ASSERT aborts.
  contract.refuses_invalid = false;
  contract.survives_invalid = false;
  contract.checks_indices = false;
  // Threads share out the rows of a destination, and nothing looks for overlap.
  contract.handles_overlap = false;
  // ggml_round is roundf.
  contract.rounds_ties_away = true;
  // A number is an f32 tensor, and binary-ops.cpp combines a half with one in f32.
  contract.takes_numbers_in_f32 = true;
  return contract;
}

}  // namespace

EngineInfo cpu_info() {
  EngineInfo info{"ggml", ggml_version(), ggml_contract()};
  info.runs_whole = true;
  info.dtypes.insert(info.dtypes.end(), {"i8", "i16"});
  info.max_rank = GGML_MAX_DIMS;
  // ggml_mul_mat converts its second factor to the `vec_dot_type` of its first.
  info.promises = {{"mixes_factors", 1, "linear"},
                   {"narrows_factors", 1, "linear"},
                   {"narrows_factors", 1, "block_linear"},
                   // With values in f16, ggml_flash_attn_ext keeps its sum in f16 too.
                   {"accumulates_in_f32", 0, "scaled_dot_product_attention"}};
  info.contract.takes_huge_tensors = true;
  // These choose with C's `<` and `>`, and give NaN no place in the order.
  for (const char* op :
       {"relu", "leaky_relu", "hardsigmoid", "clamp", "argmax", "sort", "topk", "max_pool2d"})
    info.promises.push_back({"takes_nan", 0, op});
  return info;
}

// The figures are from "Precision and Operation of SPIR-V Instructions" in Vulkan's specification.
EngineInfo vulkan_info(const std::string& driver) {
  EngineInfo info = cpu_info();
  info.version += " on Vulkan: " + driver;
  // A driver compiles each shader when it is first used. Lavapipe takes up to 9 s for that.
  info.slow_call_seconds = 15;
  Contract& contract = info.contract;
  // A shader keeps these only if it asks to, and ggml's do not.
  contract.takes_nan = contract.takes_infinity = contract.keeps_sign_of_zero = false;
  contract.flushes_subnormals = true;
  contract.takes_huge_tensors = false;
  contract.division_ulps = 2.5;
  // `exp` has 3 + 2|x| ulps, and overflows at 89.
  contract.function_ulps = 3 + 2 * 89;
  const auto promise = [&](const char* name, double value, std::initializer_list<const char*> ops) {
    for (const char* op : ops) info.promises.push_back({name, value, op});
  };
  // `sqrt` is a division by `inversesqrt`, which has 2.
  promise("function_ulps", 4.5, {"sqrt", "layer_norm", "rms_norm", "group_norm"});
  promise("function_ulps", 3, {"log"});
  promise("function_error", 0x1p-21, {"log", "softplus"});
  promise("function_error", 0x1p-11, {"sin", "cos", "rope"});
  promise("largest_operand", std::numbers::pi, {"sin", "cos"});
  // pool2d.comp multiplies each element by the reciprocal of the window's size.
  promise("divides_by_reciprocal", 1, {"avg_pool2d"});
  // That is what GGML_PREC_DEFAULT allows a device that has f16.
  promise("steps_in_f16", 1,
          {"matmul", "mm", "bmm", "linear", "block_linear", "conv1d", "conv2d", "conv_transpose2d",
           "scaled_dot_product_attention"});
  return info;
}

}  // namespace strain::fuzz::ggml
