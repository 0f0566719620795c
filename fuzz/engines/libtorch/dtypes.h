#pragma once

#include <c10/core/ScalarType.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz::libtorch {

/// In the order of DType.
inline constexpr std::array kDTypes = {
    c10::kHalf,          c10::kBFloat16,   c10::kFloat, c10::kDouble, c10::kInt,
    c10::kLong,          c10::kByte,       c10::kBool,  c10::kChar,   c10::kShort,
#if TORCH_VERSION_MAJOR >= 2
    c10::kFloat8_e4m3fn, c10::kFloat8_e5m2
#endif
};

inline c10::ScalarType to_torch(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }

inline DType from_torch(c10::ScalarType type) {
  const auto found = std::find(kDTypes.begin(), kDTypes.end(), type);
  if (found == kDTypes.end()) throw std::logic_error("libtorch gave a dtype that programs lack");
  return static_cast<DType>(found - kDTypes.begin());
}

}  // namespace strain::fuzz::libtorch
