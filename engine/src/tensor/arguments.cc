#include "strain/tensor/arguments.h"

#include "tensor/refuse.h"

namespace strain {

void Destination::require_shared(const char* op) const {
  const detail::TensorImpl& impl = tensor_->impl();
  if (tensor_->handle().use_count() > 1 || impl.storage.use_count() > 1 ||
      impl.memory_kind != detail::Memory::kOwn) {
    return;
  }
  const Origin origin{op, site_};
  const detail::OpScope scope(&origin);
  detail::refuse<ValueError>(
      "the left side is a temporary copy, so the write would be lost",
      {{"left", describe(*tensor_) + ", from " + to_string(tensor_->layout_origin())},
       {"fix", "write through a view or with an op such as index_add_, or name the copy first"}});
}

}  // namespace strain
