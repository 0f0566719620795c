// Reproducers for xtensor.

#include "fuzz/output/export/writer.h"

#include "fuzz/engines/xtensor/line_writer.h"
#include "fuzz/engines/xtensor/ops.h"

namespace strain::fuzz::xtensor {
namespace {

class XtensorWriter final : public exporting::Writer {
 public:
  using Writer::Writer;

  exporting::Build build() const override {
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
    if (step.answer == Answer::refusal && &step != &script.steps.back()) return;
    const Op* const op = op_named(step.op->name);
    if (op == nullptr) throw Unsupported("xtensor is not given this line");
    if (!op->printer.header.empty()) operands_.include(op->printer.header);
    op->printer.write({step, operands_, op->printer.text});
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
    const std::string& version = script.engine.version;
    return std::stoi(version.substr(version.find('.') + 1));
  }

  /// Under C++17's matching of template template arguments, it takes a dynamic shape for one of
  /// rank 4.
  bool mistakes_shapes() const { return minor_version() < 26; }

  Operands operands_{code};
};

const exporting::Exporter kXtensor("xtensor", Dialect::cpp, exporting::make_writer<XtensorWriter>);

}  // namespace
}  // namespace strain::fuzz::xtensor
