#include "strain/tensor/tensor.h"

#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {

using detail::refuse;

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

void Tensor::refuse_moved_from() { throw ValueError("Tensor", "the handle was moved from"); }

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
  impl().storage->count_write(origin);
  return first;
}

std::string describe(const Tensor& tensor) {
  std::string text = std::string(to_string(tensor.dtype())) + " " + to_string(tensor.shape());
  if (!tensor.is_contiguous()) text += ", strides " + detail::strides_text(tensor.strides());
  if (!tensor.device().is_cpu()) text += ", on " + to_string(tensor.device());
  return text;
}

}  // namespace strain
