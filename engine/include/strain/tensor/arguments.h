#pragma once

// The types that ops take. They refer to the caller's tensors, so they are for parameters only.

#include <type_traits>

#include "strain/base/scalar.h"
#include "strain/tensor/tensor.h"

namespace strain {

/// A tensor or a C++ number. It notes where it was made, which gives operators their call site.
class Operand {
 public:
  Operand(const Tensor& tensor, Site site = Site::current()) : tensor_(&tensor), site_(site) {}
  Operand(Scalar value, Site site = Site::current()) : value_(value), site_(site) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T value, Site site = Site::current()) : value_(value), site_(site) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar value() const { return value_; }
  Site site() const { return site_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar value_ = 0;
  Site site_;
};

/// A result that is a view or a copy, depending on the input's strides. It is a Tensor in every
/// way, except that writing straight into one does not compile: a copy would lose the write.
struct MaybeCopy : Tensor {
  explicit MaybeCopy(Tensor tensor) : Tensor(std::move(tensor)) {}
  MaybeCopy(const MaybeCopy&) = default;
  MaybeCopy(MaybeCopy&&) noexcept = default;

  using Tensor::operator=;
  MaybeCopy& operator=(const MaybeCopy&) & = default;
  MaybeCopy& operator=(MaybeCopy&&) & noexcept = default;
};

/// A tensor that an op writes into.
class Destination {
 public:
  Destination(const Tensor& tensor, Site site = Site::current()) : tensor_(&tensor), site_(site) {}
  Destination(const Tensor&& tensor, Site site = Site::current())
      : tensor_(&tensor), site_(site), is_temporary_(true) {}
  Destination(const MaybeCopy&& use_view_instead, Site site = Site::current()) = delete;

  const Tensor& tensor() const { return *tensor_; }
  Site site() const { return site_; }

  /// For the left side of the compound assignment `op`. Throws ValueError for a temporary copy that
  /// reads like a view, as in `index_select(x, 0, rows) += 1`: the write would be lost.
  Destination assigned_by(const char* op) const {
    if (is_temporary_) require_shared(op);
    return *this;
  }

 private:
  void require_shared(const char* op) const;

  const Tensor* tensor_;
  Site site_;
  bool is_temporary_ = false;
};

/// An op's last parameter: its call site, and where its result goes. Left out, or given a Site, the
/// result is a new tensor. `out(t)` makes the op write into `t` and return it.
class Output {
 public:
  Output(Site site) : site_(site) {}

  /// Null for a new tensor.
  const Tensor* destination() const { return destination_; }
  bool is_in_place() const { return in_place_; }
  Site site() const { return site_; }

 private:
  friend Output out(Destination destination);
  friend Output in_place(Destination self, Site site);
  Output(const Tensor& destination, bool is_operand, Site site)
      : destination_(&destination), in_place_(is_operand), site_(site) {}

  const Tensor* destination_ = nullptr;
  bool in_place_ = false;
  Site site_;
};

/// The out= form: `add(a, b, out(c))`. The destination has exactly the result's shape, any strides
/// that do not overlap, and a dtype that the result can be cast to. It is refused when autograd
/// would have to record the op.
inline Output out(Destination destination) {
  return {destination.tensor(), false, destination.site()};
}

/// As `out`, but recorded by autograd. `exp_(x)` is `exp(x, in_place(x, site))`.
inline Output in_place(Destination self, Site site) { return {self.tensor(), true, site}; }

}  // namespace strain
