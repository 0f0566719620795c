#pragma once

#include "fuzz/engines/libtorch/invocation.h"
#include "fuzz/output/export/writer.h"

namespace strain::fuzz::libtorch {

using exporting::Step;
using exporting::Variable;

/// For the handles that Step::names gives.
inline std::string name_in(const Handle& handle) {
  return std::any_cast<const Named&>(handle).name;
}

/// libtorch in C++, and PyTorch in Python.
class EagerWriter : public exporting::Writer {
 public:
  using Writer::Writer;

  exporting::Build build() const override;
  void begin() override;
  void set_threads(int count) override;
  void declare(const Step& step) override;
  void compute(const Step& step) override;
  void backward(const Step& step) override { backward_from(step[0].id, step); }
  void grad(const Step& step) override;
  void drop(const Variable& tensor) override;

  std::string elements(const Variable& tensor) override;
  std::string shape(const Variable& tensor) override;
  std::string strides(const Variable& tensor) override;
  std::string address(const Variable& tensor) override { return tensor.id + ".data_ptr()"; }
  std::string dtype_name(const Variable& tensor) override;
  std::string name_for(DType dtype) const override;
  std::string stored(const Variable& tensor, std::int64_t position, std::int64_t count) override;

 protected:
  Api api() const { return code.is_python() ? Api::python : Api::cpp; }
  void assign(std::string_view id, std::string_view value);
  void backward_from(std::string_view root, const Step& step);

 private:
  /// It also includes the headers that the call needs.
  std::string call_text(const Call& line);
  void differentiate(const Step& step);
  std::string flat_in_python(const Step& step);
  bool is_on_gpu() const { return script.flag("device").starts_with("cuda"); }
};

}  // namespace strain::fuzz::libtorch
