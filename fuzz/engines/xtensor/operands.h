#pragma once

// Declares the views, adaptors and arrays that stand for a program's tensors. xtensor picks its
// code by an operand's C++ type, so a tensor is held as the adapter holds it for the op at hand.

#include <map>
#include <set>
#include <string>

#include "fuzz/engines/xtensor/tensor.h"
#include "fuzz/output/export/code.h"
#include "fuzz/output/export/script.h"

namespace strain::fuzz::xtensor {

using exporting::Step;
using exporting::Variable;

std::string_view type_of(DType dtype);

/// Each method that gives a string gives the name of a variable, which it declares if need be.
class Operands {
 public:
  explicit Operands(exporting::Code& out) : code(out) {}

  /// `header` is a literal: its path since 0.26, as "misc/xsort.hpp".
  void include(std::string_view header) { headers_.insert(header); }
  void write_includes();
  /// "Shape{2, 3}".
  std::string shape(const Ints& sizes);

  /// A `tensor` line, whose storage of `elements` is at `pointer`.
  void add(const Variable& tensor, const std::string& pointer, std::int64_t elements);
  /// Declares `xt::xarray<T> tensor = expression`.
  void evaluate(const Variable& tensor, const std::string& expression);
  /// Declares `tensor` as the container that `expression` gives.
  void adopt(const Variable& tensor, const std::string& expression);
  /// Declares `tensor` as the view of `base` that `expression` gives.
  void alias(const Variable& tensor, const Variable& base, const std::string& expression);
  /// A row-major tensor that is yet to be declared.
  Variable temporary(std::string_view hint, DType dtype, const Ints& shape);
  /// `tensor` itself if it has that dtype.
  Variable converted(const Variable& tensor, DType dtype);

  std::string view(const Variable& tensor);
  /// A view of the one type that all of this dtype share. Between those, `=` is a copy assignment.
  std::string uniform_view(const Variable& tensor);
  /// A container if `tensor` is dense and of f64, and otherwise a view.
  std::string expression(const Variable& tensor);
  /// Whether its storage has as many elements from its offset on as its shape has.
  bool is_adaptable(const Variable& tensor) const;
  /// An adaptor with strides.
  std::string adaptor(const Variable& tensor);
  /// Whatever shows its elements with the least code.
  std::string any(const Variable& tensor);

  exporting::Code& code;

 private:
  enum class Origin : std::uint8_t { buffer, container, view };
  struct Held {
    Origin origin;
    Tensor tensor;
    /// The start of the storage.
    std::string pointer;
    bool name_is_taken;
    /// By their initialisers.
    std::map<std::string, std::string> holders = {};
  };

  void hold(const Variable& tensor, Origin origin, const std::string& pointer,
            std::int64_t elements);
  std::string holder(const Variable& tensor, std::string_view suffix, const std::string& value);
  /// The arguments of `xt::adapt`, up to the shape.
  std::string adapted(const Variable& tensor);
  std::string strides(const Variable& tensor);

  std::map<std::string, Held> held_;
  std::set<std::string_view> headers_ = {"containers/xadapt.hpp"};
};

}  // namespace strain::fuzz::xtensor
