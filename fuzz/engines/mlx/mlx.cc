// MLX on the CPU, through its C++ API. Its arrays are immutable, and computed only when asked for.

#include <mlx/memory.h>
#include <mlx/transforms.h>
#include <mlx/version.h>

#include <array>

#include "fuzz/engines/mlx/history.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz {
namespace mlx {
namespace {

/// MLX's words for each Limit. Each op has its own for an axis that an array lacks.
constexpr std::array<std::pair<Limit, std::string_view>, 9> kStatedLimits = {
    {{kEmptyLogsumexp, "[logsumexp] Received empty array"},
     {kEmptyTake, "take from an array with zero elements"},
     {kConvolutionInF64, "[Convolution::eval] got unsupported data type"},
     {kGradientOfScatterProd, "VJP not implemented for scatter_prod"},
     {kIntegerProduct, "[matmul] Only inexact types are supported"},
     {kIntegerProduct, "[addmm] Only real floating point types are supported"},
     {kGradientOfSolver, "[Primitive::vjp] Not implemented"},
     {kDerivative, " implemented"},
     {kAxisOfScalar, ""}}};

const Tensor& tensor_of(const Handle& handle) { return std::any_cast<const Tensor&>(handle); }

// On the CPU, MLX's own constructor from a pointer copies. There a Buffer is the address of a
// header, which MLX reads only to decide whether a buffer is too large to reuse.
mx::array borrow(const Buffer& buffer) {
  auto* const storage = static_cast<std::byte*>(buffer.storage);
  const auto header = static_cast<std::byte*>(mx::allocator::Buffer(storage).raw_ptr()) - storage;
  return mx::array(mx::allocator::Buffer(storage - header), {narrowed(buffer.elements)},
                   to_mlx(buffer.layout.dtype), [](mx::allocator::Buffer) {});
}

EngineInfo promises() {
  Contract contract;
  // It does not check an index, but does check the dim and the shapes of an op that takes one. So
  // `checks_indices` stays set, and the mappings leave out the lines with a bad index.
  contract.has_views = false;
  // simd/base_simd.h takes the functions that are not named below from glibc.
  contract.function_ulps = 2;
  // Its manual says of floor_divide: "equivalent to calling floor after divide".
  contract.floors_rounded_quotient = true;

  EngineInfo info = {.name = "mlx",
                     .version = mx::version(),
                     .contract = contract,
                     .gradients = true,
                     .runs_whole = true,
                     .has_cache = true};
  info.dtypes.insert(info.dtypes.end(), {"i8", "i16"});
  // Its products promote their factors as its other ops do.
  for (const char* op : {"matmul", "mm", "bmm", "linear"})
    info.promises.push_back({"mixes_factors", 1, op});

  // simd/math.h takes exp(x) as 2^(x log2(e)), and gives 0 for what would be subnormal. The product
  // is below 128, so it is rounded by up to 2^-18, and its constant adds 1.7e-6. That is 64 ulps of
  // the result, and the polynomial adds 2.
  Contract by_exp = contract;
  by_exp.function_ulps = 66;
  by_exp.flushes_subnormals = true;
  for (const char* op : {"exp", "sigmoid", "silu", "softmax", "logsumexp", "logaddexp",
                         "logcumsumexp", "scaled_dot_product_attention"})
    info.op_contracts[op] = by_exp;

  // Its erf is formula 7.1.26 of Abramowitz and Stegun. That is within 1.5e-7, and 40 roundings of
  // f32 cover its five terms, which add up to 4.5, and its exp.
  info.op_contracts["erf"] = by_exp;
  info.op_contracts["erf"].function_error = 1.5e-7 + 40 * 0x1p-24;

  // Its sin and cos are those of Cephes, whose error is absolute near their zeros.
  Contract cephes = contract;
  cephes.function_error = 0x1p-23;
  for (const char* op : {"sin", "cos", "rope"}) info.op_contracts[op] = cephes;

  // ops.cpp builds these from steps in the operand's dtype, and scan.cpp says that it has no wider
  // accumulator for floats.
  for (const char* op : {"mean", "var", "std", "vector_norm", "logsumexp", "cumsum", "cumprod"}) {
    info.op_contracts.try_emplace(op, contract).first->second.accumulates_in_f32 = false;
  }

  // Its manual says: "updates to the same location are nondeterministic".
  info.op_contracts.try_emplace("scatter", contract).first->second.repeats_results = false;
  return info;
}

class MlxAdapter final : public Adapter {
 public:
  EngineInfo info() const override { return promises(); }

  bool supports(std::string_view op, Form form) const override {
    return form == Form::plain && find_mapping(primal_op(op)) != nullptr;
  }

  Handle wrap(const Buffer& buffer) override {
    const Layout& layout = buffer.layout;
    return source(mx::as_strided(borrow(buffer), shape_of(layout.shape),
                                 {layout.strides.begin(), layout.strides.end()}, layout.offset),
                  buffer.requires_grad);
  }

  std::vector<Handle> apply(const Call& call) override {
    std::vector<Handle> results;
    std::vector<mx::array> arrays;
    limits_ = limits_of(call);
    for (const Tensor& result : record(call)) {
      // Here a dtype that `describe` could not name is still a finding of this line.
      if (!call.results.empty()) from_mlx(result.array.dtype());
      results.emplace_back(result);
      arrays.push_back(result.array);
    }
    if (!deferring_) mx::eval(std::move(arrays));
    return results;
  }

  Description describe(const Handle& handle) override {
    mx::array array = tensor_of(handle).array;
    array.eval();
    // An empty array need not have a buffer.
    return {array.data_shared_ptr() ? array.buffer().raw_ptr() : nullptr,
            {from_mlx(array.dtype()),
             {array.shape().begin(), array.shape().end()},
             {array.strides().begin(), array.strides().end()},
             array.offset() / static_cast<std::int64_t>(array.itemsize())}};
  }

  Failure classify(const std::exception& error) const override {
    const std::string message = error.what();
    if (dynamic_cast<const ForeignDType*>(&error) != nullptr)
      return {Failure::Kind::internal, message};
    for (const auto& [limit, words] : kStatedLimits) {
      if ((limits_ & limit) != 0 && message.find(words) != std::string::npos)
        return {Failure::Kind::unsupported, message};
    }
    // Python shows any std::exception as an ordinary error.
    return {Failure::Kind::refusal, message};
  }

  void backward(const Handle& handle, const Handle* cotangent, bool /*retain_graph*/) override {
    const Tensor& root = tensor_of(handle);
    limits_ = root.limits;
    need(root.requires_grad, "mx::vjp has nothing to differentiate");
    need(cotangent != nullptr || root.array.size() == 1, "mx::vjp needs a cotangent");
    accumulate_gradients(
        root, cotangent != nullptr ? tensor_of(*cotangent).array : mx::ones_like(root.array));
  }

  std::optional<Handle> grad(const Handle& leaf) override {
    const std::optional<mx::array> gradient = gradient_of(tensor_of(leaf));
    return gradient ? std::optional<Handle>(source(*gradient, false)) : std::nullopt;
  }

  void clear_cache() override { mx::clear_cache(); }

  void defer() override { deferring_ = true; }

  void evaluate(const std::vector<Handle*>& outputs) override {
    deferring_ = false;
    limits_ = 0;
    std::vector<mx::array> arrays;
    arrays.reserve(outputs.size());
    for (const Handle* output : outputs) arrays.push_back(tensor_of(*output).array);
    mx::eval(std::move(arrays));
  }

 private:
  bool deferring_ = false;
  /// Those that the latest work could meet.
  unsigned limits_ = 0;
};

}  // namespace
}  // namespace mlx

std::unique_ptr<Adapter> make_adapter() { return std::make_unique<mlx::MlxAdapter>(); }

}  // namespace strain::fuzz
