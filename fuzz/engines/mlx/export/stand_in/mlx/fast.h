#pragma once

#include <mlx/ops.h>

namespace mlx::core::fast {

array layer_norm(const auto&... arguments) { return called("fast::layer_norm", arguments...); }

}  // namespace mlx::core::fast
