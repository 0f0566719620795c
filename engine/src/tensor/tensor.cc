#include "strain/tensor/tensor.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/printable.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {

using detail::refuse;

namespace {

/// An opaque tensor is a null handle, so the check that every use makes for one costs no more. Its
/// contents ride in the handle's deleter.
struct OpaqueOwner {
  OpaqueTensor contents;
  void operator()(detail::TensorImpl* /*null*/) const {}
};

std::string describe_opaque(const OpaqueTensor& tensor) {
  constexpr std::size_t kMostShown = 8;
  std::string sizes;
  for (std::size_t d = 0; d < std::min(tensor.shape.size(), kMostShown); ++d) {
    sizes += (d == 0 ? "" : ",") + std::to_string(tensor.shape[d]);
  }
  if (tensor.shape.size() > kMostShown) sizes += fmt::format(",... {} dims", tensor.shape.size());
  return fmt::format("{} [{}], opaque", detail::printable(tensor.dtype), sizes);
}

}  // namespace

Tensor::Tensor(OpaqueTensor contents)
    : impl_(static_cast<detail::TensorImpl*>(nullptr), OpaqueOwner{std::move(contents)}) {}

const OpaqueTensor* Tensor::opaque() const {
  const auto* const owner = impl_ ? nullptr : std::get_deleter<OpaqueOwner>(impl_);
  return owner != nullptr ? &owner->contents : nullptr;
}

std::string to_string(const Origin& origin) {
  return origin.name() + " at " + to_string(origin.site);
}

std::int64_t Tensor::size(std::int64_t dim, Site site) const {
  const Origin origin{"size", site};
  const detail::OpScope scope(&origin);
  return shape()[detail::existing_dim(*this, dim)];
}

std::uint64_t Tensor::version() const { return impl().storage->version(); }

const void* Tensor::address() const& { return detail::bytes_of(*this); }

void Tensor::refuse_use() const {
  if (opaque() == nullptr) throw ValueError("Tensor", "the handle was moved from");
  const Origin outside_any_op{"Tensor", Site()};
  detail::refuse_opaque(*this, detail::running_op() ? detail::current_op() : outside_any_op);
}

void* Tensor::borrow(DType as, const Origin& origin) const {
  const detail::OpScope scope(&origin);
  if (!device().is_cpu()) {
    refuse<DeviceError>("the elements are not on the CPU",
                        {{"input", describe(*this)}, {"fix", "call to_vector"}});
  }
  if (as != dtype()) {
    refuse<DTypeError>("the elements are of another type",
                       {{"input", describe(*this)}, {"asked", std::string(to_string(as))}});
  }
  if (!is_contiguous()) {
    refuse<LayoutError>("the elements are not contiguous",
                        {{"input", describe(*this)},
                         {"layout", "from " + to_string(layout_origin())},
                         {"fix", "call contiguous first, or to_vector"}});
  }
  return detail::bytes_of(*this);
}

void* Tensor::borrow_to_write(DType as, const Origin& origin) const {
  void* const first = borrow(as, origin);
  const detail::OpScope scope(&origin);
  detail::require_writable(*this);
  impl().storage->count_write(origin);
  return first;
}

std::string describe(const Tensor& tensor) {
  if (const OpaqueTensor* opaque = tensor.opaque()) return describe_opaque(*opaque);
  std::string text = std::string(to_string(tensor.dtype())) + " " + to_string(tensor.shape());
  if (!tensor.is_contiguous()) text += ", strides " + detail::strides_text(tensor.strides());
  if (!tensor.device().is_cpu()) text += ", on " + to_string(tensor.device());
  if (tensor.is_read_only()) text += ", read-only";
  return text;
}

}  // namespace strain
