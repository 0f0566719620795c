#include "fuzz/engines/libtorch/eager.h"

namespace strain::fuzz {

std::unique_ptr<Adapter> make_adapter() { return std::make_unique<libtorch::Eager>(); }

}  // namespace strain::fuzz
