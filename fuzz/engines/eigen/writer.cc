// Reproducers for Eigen's Tensor module, on its thread-pool device.

#include <fmt/format.h>

#include <algorithm>

#include "fuzz/engines/eigen/ops.h"
#include "fuzz/engines/eigen/statement.h"
#include "fuzz/output/export/writer.h"

namespace strain::fuzz::eigen {
namespace {

using exporting::Step;
using exporting::Variable;

constexpr std::string_view kStridedElements = R"(template <typename To, typename T>
std::vector<To> strided_elements(const T* data, std::vector<long> shape, std::vector<long> strides) {
  long count = 1;
  for (long size : shape) count *= size;
  std::vector<To> elements;
  for (long flat = 0; flat < count; ++flat) {
    long at = 0;
    for (long dim = shape.size(), rest = flat; dim-- > 0; rest /= shape[dim])
      at += rest % shape[dim] * strides[dim];
    elements.push_back(To(data[at]));
  }
  return elements;
})";

bool may_leave_unwritten(const exporting::Script& script) {
  const auto is_empty = [](const Variable& operand) { return operand.count() == 0; };
  return script.needs_dirty_heap || std::ranges::any_of(script.steps.back().operands, is_empty);
}

class EigenWriter final : public exporting::Writer {
 public:
  using Writer::Writer;

  exporting::Build build() const override {
    return {.flags = fmt::format("-std=c++17 -fwrapv{} -isystem \"$PREFIX/include/eigen3\"",
                                 instruction_sets()),
            .libraries = "-pthread"};
  }

  void begin() override {
    code.preface("#define EIGEN_USE_THREADS");
    code.include("<cstdint>");
    code.include("<unsupported/Eigen/CXX11/Tensor>");
  }

  void set_threads(int count) override {
    const std::string pool = code.fresh("pool");
    device_ = code.fresh("device");
    code.statement(fmt::format("Eigen::ThreadPool {}({})", pool, count));
    code.statement(fmt::format("Eigen::ThreadPoolDevice {}(&{}, {})", device_, pool, count));
  }

  void declare(const Step& step) override {
    const Variable& tensor = step.results[0];
    const Dense storage = allocate(tensor.dtype, {std::ssize(step.storage)});
    variables_.add(storage, tensor.id, buffer(step, type_of(tensor.dtype)));
    tensors_[tensor.id] =
        Tensor{storage.data, {tensor.dtype, tensor.shape, tensor.strides, tensor.offset}};
  }

  void compute(const Step& step) override {
    std::vector<Launch> launches;
    run(step, Runner(launches));
    for (const Launch& launch : launches) {
      for (const Dense& operand : launch.job.in) variables_.show(operand);
      variables_.show(launch.job.out);
    }
    for (const Launch& launch : launches) write(launch, device_, variables_, code);
    // No kernel writes some empty results.
    for (const Variable& result : step.results) variables_.pointer(first_element(result));
  }

  std::string elements(const Variable& tensor) override {
    const std::string data = variables_.pointer(first_element(tensor));
    const std::string_view type = exporting::reading_of(tensor.dtype);
    const Layout& layout = held(tensor).layout;
    code.include("<vector>");
    if (is_dense(layout))
      return fmt::format("std::vector<{0}>({1}, {1} + {2})", type, data, tensor.count());
    code.define(kStridedElements);
    return fmt::format("strided_elements<{}>({}, {}, {})", type, data, literal(layout.shape, code),
                       literal(layout.strides, code));
  }

  std::string address(const Variable& tensor) override {
    return variables_.pointer(first_element(tensor));
  }

 private:
  /// What EigenAdapter::apply does.
  void run(const Step& step, const Runner& runner) {
    const Op* const op = find_op(step.op->name);
    if (op == nullptr || step.meant.empty()) throw Unsupported("Eigen is not given this line");
    Call call = {step.op->name, step.form, {}, nullptr, step.args(), step.meant, step.compute};
    for (const Variable& operand : step.operands) call.operands.push_back(&tensors_.at(operand.id));

    if (step.destination) return op->run_into(runner, call, held(*step.destination));
    Line line = {runner, call, {}};
    for (const Variable& result : step.results) {
      const Dense& memory = line.results.emplace_back(allocate(result.dtype, result.shape));
      variables_.add(memory, result.id);
      tensors_[result.id] = tensor_of(memory);
    }
    op->run(line);
  }

  const Tensor& held(const Variable& tensor) const {
    return std::any_cast<const Tensor&>(tensors_.at(tensor.id));
  }

  Dense first_element(const Variable& variable) const {
    const Tensor& tensor = held(variable);
    return part({tensor.storage, variable.dtype, {}}, tensor.layout.offset, {});
  }

  Variables variables_{code, may_leave_unwritten(script)};
  std::map<std::string, Handle> tensors_;
  std::string device_;
};

const exporting::Exporter kEigen("eigen", Dialect::cpp, exporting::make_writer<EigenWriter>);

}  // namespace
}  // namespace strain::fuzz::eigen
