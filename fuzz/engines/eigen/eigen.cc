// Eigen's Tensor module on its thread-pool device. Each line is evaluated at once, so every result
// is a value in memory of its own.

#include "fuzz/engines/eigen/ops.h"

namespace strain::fuzz {
namespace eigen {
namespace {

constexpr int kThreads = 3;

Contract general_contract() {
  Contract contract;
  // Its comments give 1 to 3 ulps for each function, or "a couple".
  contract.function_ulps = 3;
  // A reducer's accumulator has the type of its elements.
  contract.accumulates_in_f32 = false;
  // Its only checks are asserts, and its integer division is that of C++.
  contract.refuses_invalid = false;
  contract.survives_invalid = false;
  contract.checks_indices = false;
  contract.checks_divisors = false;
  // The README tells the caller to add eval() where the two sides of an assignment overlap.
  contract.handles_overlap = false;
  contract.has_views = false;
  contract.rounds_ties_away = true;
  // "Eigen and multi-threading" lets an application's threads use it, and a ThreadPoolDevice is
  // const.
  contract.calls_concurrently = true;
  return contract;
}

std::map<std::string, Contract, std::less<>> op_contracts() {
  std::map<std::string, Contract, std::less<>> contracts;
  const auto of = [&](const char* op) -> Contract& {
    return contracts.try_emplace(op, general_contract()).first->second;
  };
  // These cannot be given PropagateNaN, without which Constants.h leaves NaN to the implementation.
  for (const char* op : {"clamp", "argmax", "argmin"}) of(op).takes_nan = false;
  // "Returns the first occurrence if multiple locations contain the same min/max value":
  // TensorFunctors.h.
  for (const char* op : {"argmax", "argmin"}) of(op).picks_first_of_ties = true;
  // SpecialFunctionsImpl.h has it "below 5 ulps" in f32, and "below 7" in f64.
  of("erfc").function_ulps = 7;
  // The sign of NaN is NaN on purpose, as in NumPy.
  of("sign").takes_nan = false;
  // "Positive denormals are treated as zero": MathFunctionsImpl.h, and AVX/MathFunctions.h in 3.4.
  of("rsqrt").flushes_subnormals = true;
  if (!version().starts_with("3.")) {
    // "A worst case error of 4.5 ulps": UnaryFunctors.h.
    of("sigmoid").function_ulps = 4.5;
    // One Newton step from rcpps, within 2 ulps: MathFunctionsImpl.h. That instruction gives 0
    // where the result would be subnormal.
    of("reciprocal").reciprocal_ulps = 2;
    of("reciprocal").largest_operand = 0x1p125;
    return contracts;
  }

  // Under EIGEN_FAST_MATH, which is the default, it costs "1-2 bits of precision" and "does not
  // handle +inf, or denormalized numbers correctly": AVX/MathFunctions.h.
  of("sqrt").function_ulps = 4;
  of("sqrt").takes_infinity = false;
  of("sqrt").flushes_subnormals = true;
  // "Truncate input values to the minimum positive normal": GenericPacketMathFunctions.h.
  of("log").flushes_subnormals = true;
  // It is sigmoid(x) - 0.5 that is within a couple of ulps, so the error is in ulps of 0.5.
  of("sigmoid").function_error = 3 * 0x1p-24;
  // Near 0, its numerator underflows by half a step, and is divided by 0.0143.
  of("erf").function_error = 35 * 0x1p-149;
  return contracts;
}

class EigenAdapter final : public Adapter {
 public:
  EngineInfo info() const override {
    return {.name = "eigen",
            .version = version(),
            .contract = general_contract(),
            .threads = kThreads,
            .max_rank = kRank,
            .op_contracts = op_contracts()};
  }

  bool supports(std::string_view op, Form /*form*/) const override {
    return find_op(op) != nullptr;
  }

  bool computes_in(std::string_view op, DType dtype) const override {
    const Op* const found = find_op(op);
    return found == nullptr || has_kernel(found->kernel, dtype);
  }

  Handle wrap(const Buffer& buffer) override {
    return Tensor{{std::shared_ptr<void>(), buffer.storage}, buffer.layout};
  }

  std::vector<Handle> apply(const Call& call) override {
    if (call.results.empty()) throw Unsupported("Eigen is given only valid lines");
    const Runner runner(*device_);
    const Op& op = *find_op(call.op);
    if (call.form != Form::plain) {
      const Handle& destination = call.form == Form::out ? *call.out : *call.operands[0];
      op.run_into(runner, call, std::any_cast<const Tensor&>(destination));
      return {};
    }
    Line line = {runner, call, {}};
    for (const Meant& meant : call.results)
      line.results.push_back(allocate(meant.dtype, meant.shape));
    op.run(line);
    std::vector<Handle> results;
    results.reserve(line.results.size());
    for (const Dense& result : line.results) results.emplace_back(tensor_of(result));
    return results;
  }

  Description describe(const Handle& handle) override {
    const auto& tensor = std::any_cast<const Tensor&>(handle);
    return {tensor.storage.get(), tensor.layout};
  }

  Failure classify(const std::exception& error) const override {
    return {Failure::Kind::internal, error.what()};
  }

  void set_threads(int count) override {
    if (count != threads_) device_ = make_device(threads_ = count);
  }

 private:
  int threads_ = 0;
  std::shared_ptr<const Device> device_;
};

}  // namespace
}  // namespace eigen

std::unique_ptr<Adapter> make_adapter() { return std::make_unique<eigen::EigenAdapter>(); }

}  // namespace strain::fuzz
