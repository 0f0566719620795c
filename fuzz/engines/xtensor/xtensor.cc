// xtensor, without xsimd and with its assertions off, as it is by default.

#if __has_include(<xtensor/core/xtensor_config.hpp>)
#include <xtensor/core/xtensor_config.hpp>
#else
#include <xtensor/xtensor_config.hpp>
#endif

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "fuzz/engines/xtensor/checks.h"
#include "fuzz/engines/xtensor/ops.h"
#include "fuzz/engines/xtensor/types.h"

namespace strain::fuzz {
namespace xtensor {
namespace {

std::string version() {
  return std::to_string(XTENSOR_VERSION_MAJOR) + '.' + std::to_string(XTENSOR_VERSION_MINOR) + '.' +
         std::to_string(XTENSOR_VERSION_PATCH);
}

/// The words in which xtensor may say that it lacks what a valid call asks for.
std::optional<std::string_view> lack_for(const Call& call) {
  if (call.results.empty()) return std::nullopt;
  const Tensor& x = call.operand<Tensor>(0);
  // The ops of xsort.hpp say this of a view that is neither row-major nor column-major.
  constexpr std::array<std::string_view, 4> kOrdering = {"sort", "topk", "argmax", "argmin"};
  if (std::ranges::count(kOrdering, call.op) > 0 && x.order == Order::dynamic)
    return "Layout not supported.";
  if (call.op != "chunk") return std::nullopt;
  const std::int64_t size = x.shape()[axis_of(call.arguments.integer("dim"), x.rank())];
  if (size % call.arguments.integer("chunks") == 0) return std::nullopt;
  return "Split does not result in equal division.";
}

class XtensorAdapter final : public Adapter {
 public:
  EngineInfo info() const override {
    Contract contract;
    // It calls the C library. For these functions, glibc's libm-test-ulps has at most 2.
    contract.function_ulps = 2;
    contract.rounds_ties_away = true;
    // xt::cast is an "element-wise static_cast", which rounds once.
    contract.converts_to_nearest = true;
    // It checks most arguments only under XTENSOR_ENABLE_ASSERT, and divides as C++ does.
    contract.refuses_invalid = false;
    contract.survives_invalid = false;
    contract.checks_indices = false;
    contract.checks_divisors = false;
    // Most ops assign through xt::noalias.
    contract.handles_overlap = false;
    EngineInfo info{"xtensor", version(), contract};
    const auto of = [&](std::string_view op) -> Contract& {
      return info.op_contracts.try_emplace(std::string(op), contract).first->second;
    };
    for (const std::string_view op : checking_ops())
      of(op).refuses_invalid = of(op).survives_invalid = true;
    // These assign with `=` or `+=`, which go through a temporary to be safe from aliasing.
    for (const char* op : {"copy", "add", "cat"}) of(op).handles_overlap = true;
    // These are lazy expressions with no strides, so they are evaluated into a copy.
    for (const char* op : {"view", "expand", "diagonal"}) of(op).has_views = false;
    // These compare with `<`, as the algorithms of C++ do. The sign of NaN is NaN, as in NumPy.
    for (const char* op : {"minimum", "maximum", "clamp", "amax", "amin", "argmax", "argmin",
                           "sort", "topk", "sign"}) {
      of(op).takes_nan = false;
    }
    return info;
  }

  bool supports(std::string_view op, Form form) const override {
    // A filter only writes in place.
    return op_named(op) != nullptr && (op != "masked_fill" || form == Form::in_place);
  }

  bool computes_in(std::string_view op, DType dtype) const override {
    const Op* const found = op_named(op);
    return found == nullptr ? AllTypes::has(dtype) : found->computes_in(dtype);
  }

  Handle wrap(const Buffer& buffer) override {
    if (buffer.requires_grad) throw Unsupported("the engine has no gradients");
    return laid_out({nullptr, buffer.storage, buffer.elements, {}}, buffer.layout);
  }

  std::vector<Handle> apply(const Call& call) override {
    if (call.results.empty() && !breaks_checked_rule(call))
      throw Unsupported("the engine does not check these arguments");
    stated_lack_ = lack_for(call);
    const Tensors results = op_named(call.op)->run(call);
    const Tensor* destination = destination_of(call);
    if (destination != nullptr && !results.empty()) assign(*destination, results[0]);
    // Braces here would make a handle of each iterator.
    return std::vector<Handle>(results.begin(), results.end());
  }

  Description describe(const Handle& handle) override {
    const auto& tensor = std::any_cast<const Tensor&>(handle);
    return {tensor.storage, tensor.layout};
  }

  Failure classify(const std::exception& error) const override {
    const bool lacks = stated_lack_ == error.what();
    return {lacks ? Failure::Kind::unsupported : Failure::Kind::refusal, error.what()};
  }

 private:
  /// Of the latest call.
  std::optional<std::string_view> stated_lack_;
};

}  // namespace

const Op* op_named(std::string_view name) {
  static const std::map<std::string_view, Op> ops = [] {
    std::map<std::string_view, Op> all;
    for (const Ops& family : {view_ops(), copy_ops(), assignment_ops(), unary_ops(), binary_ops(),
                              reduction_ops(), ordering_ops()}) {
      for (const Op& op : family) all.emplace(op.name, op);
    }
    return all;
  }();
  const auto found = ops.find(name);
  return found == ops.end() ? nullptr : &found->second;
}

}  // namespace xtensor

std::unique_ptr<Adapter> make_adapter() { return std::make_unique<xtensor::XtensorAdapter>(); }

}  // namespace strain::fuzz
