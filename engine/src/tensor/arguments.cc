#include "strain/tensor/arguments.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "tensor/refuse.h"

namespace strain {

void Destination::require_shared(const char* op) const {
  // A temporary from any other op is plainly a new tensor, as in `y = (clone(x) += 1)`.
  constexpr std::array<std::string_view, 6> kTakenForViews = {"index_select", "gather",     "flip",
                                                              "roll",         "contiguous", "to"};
  if (std::ranges::count(kTakenForViews, tensor_->layout_origin().op) == 0 ||
      tensor_->handle().use_count() > 1 || tensor_->impl().storage.use_count() > 1) {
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
