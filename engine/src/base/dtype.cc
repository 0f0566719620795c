#include "strain/base/dtype.h"

#include "base/arithmetic.h"
#include "strain/base/scalar.h"

namespace strain {

std::string_view to_string(DType dtype) {
  constexpr std::string_view kNames[] = {"bool", "u8",   "i8",  "i32", "i64",
                                         "f16",  "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

std::int64_t Scalar::to_integer() const {
  return dtype_ == DType::kF64 ? detail::saturate<std::int64_t>(real_) : integer_;
}

}  // namespace strain
