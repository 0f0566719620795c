// Reproducers for xtensor.

#include "fuzz/output/export/backend.h"

#include "fuzz/engines/xtensor/export/calls.h"

namespace strain::fuzz::xtensor {

std::int64_t Writer::axis(std::string_view key) const {
  return static_cast<std::int64_t>(axis_of(args().integer(key), step[0].rank()));
}

std::string Writer::integer(std::int64_t value) const {
  return exporting::literal(Scalar(value), operands.code);
}

std::string Writer::number(std::string_view key) const {
  return fmt::format("{}({})", type_of(step.compute),
                     exporting::literal(args().scalar(key), operands.code));
}

Variable Writer::result() const {
  if (!step.destination) return step.results[0];
  return operands.temporary("temp_result", step.meant[0].dtype, step.meant[0].shape);
}

void Writer::finish(const Variable& result) const {
  if (step.destination) assign(*step.destination, result);
}

void Writer::assign(const Variable& destination, const Variable& source) const {
  const std::string target = operands.uniform_view(destination);
  statement(target + " = " + operands.uniform_view(operands.converted(source, destination.dtype)));
}

void Writer::evaluate(const std::string& value) const {
  const Variable array = result();
  operands.evaluate(array, value);
  finish(array);
}

void Writer::adopt(const std::string& value) const {
  const Variable array = result();
  operands.adopt(array, value);
  finish(array);
}

void Writer::deliver(const std::string& value, bool may_alias) const {
  if (!step.destination || step.destination->dtype != step.meant[0].dtype) return evaluate(value);
  const std::string target = operands.view(*step.destination);
  if (may_alias) return statement(target + " = " + value);
  operands.include("core/xnoalias.hpp");
  statement(fmt::format("xt::noalias({}) = {}", target, value));
}

std::string slices(std::int64_t axis, const std::string& slice) {
  std::string text = "{";
  for (std::int64_t dim = 0; dim < axis; ++dim) text += "xt::all(), ";
  return text + slice + '}';
}

namespace {

class XtensorBackend final : public exporting::Backend {
 public:
  using Backend::Backend;

  exporting::Traits traits() const override {
    return {.flags = fmt::format("-std=c++20 -fwrapv{} -I\"$PREFIX/include\"",
                                 mistakes_shapes() ? " -fno-new-ttp-matching" : ""),
            .needs_clang_to_sanitize = false};
  }

  void begin() override {
    if (!mistakes_shapes()) return;
    code.preface(
        "// Clang has no -fno-new-ttp-matching. From 19 on, it needs\n"
        "// -fno-relaxed-template-template-args for xtensor before 0.26.");
  }

  void end() override { operands_.write_includes(); }

  void declare(const Step& step) override {
    const Variable& tensor = step.results[0];
    operands_.add(tensor, buffer(step, type_of(tensor.dtype)), std::ssize(step.storage));
  }

  void compute(const Step& step) override {
    // It was right to refuse, and so changed nothing.
    if (step.answer == exporting::Answer::refusal) return;
    Rows rows = elementwise_rows();
    rows.merge(move_rows());
    rows.merge(reduction_rows());
    const auto found = rows.find(step.op->name);
    if (found == rows.end() || step.meant.empty())
      throw exporting::CannotExport("xtensor is not given this line");
    const Row& row = found->second;
    if (!row.header.empty()) operands_.include(row.header);
    row.write({step, operands_, row.text, minor_version()});
  }

  std::string elements(const Variable& tensor) override {
    return vector_of(exporting::reading_of(tensor.dtype), operands_.any(tensor));
  }
  std::string shape(const Variable& tensor) override {
    return vector_of("int64_t", operands_.any(tensor) + ".shape()");
  }
  std::string strides(const Variable& tensor) override {
    return vector_of("int64_t", operands_.any(tensor) + ".strides()");
  }
  std::string address(const Variable& tensor) override {
    return fmt::format("({0}.data() + {0}.data_offset())", operands_.any(tensor));
  }

 private:
  std::string vector_of(std::string_view type, const std::string& range) {
    code.include("<vector>");
    return fmt::format("std::vector<{0}>({1}.begin(), {1}.end())", type, range);
  }

  int minor_version() const {
    const std::string& version = script.exhibit.info.version;
    return std::stoi(version.substr(version.find('.') + 1));
  }

  /// Under C++17's matching of template template arguments, it takes a dynamic shape for one of
  /// rank 4.
  bool mistakes_shapes() const { return minor_version() < 26; }

  Operands operands_{code};
};

EngineInfo promises(const TargetInfo& /*target*/) {
  EngineInfo info;
  for (const char* op : {"view", "expand", "diagonal"}) info.op_contracts[op].has_views = false;
  return info;
}

const exporting::Exporter kXtensor("xtensor", exporting::Dialect::cpp,
                                   exporting::make_backend<XtensorBackend>, promises);

}  // namespace
}  // namespace strain::fuzz::xtensor
