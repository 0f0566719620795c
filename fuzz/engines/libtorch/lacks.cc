#include "fuzz/engines/libtorch/lacks.h"

#include <algorithm>
#include <array>
#include <utility>

namespace strain::fuzz::libtorch {

bool is_lack_of_kernel(std::string_view message, DTypeSet dtypes, bool bf16_is_sent_in_vain) {
  const auto says = [&](std::string_view words) { return message.find(words) != message.npos; };
  const auto has = [&](DType dtype) { return (dtypes & only(dtype)).any(); };
  // That comes of holding oneDNN to an instruction set, and would happen on no processor by itself.
  if (says("could not create a primitive descriptor"))
    return bf16_is_sent_in_vain && has(DType::bf16);
  // Before 2.1, circular padding needs a batch dim. The message of later releases is about other
  // calls.
  if (says("Invalid padding size, expected")) return !says("non-padded");
  // An op need not have every derivative.
  if (says("Trying to use forward AD with") || says("Double backward is unsupported") ||
      (says("derivative for") && says("is not implemented")))
    return true;
  // Every op has kernels for f32 and f64, so an error that names one of those is a bug.
  constexpr std::array<std::pair<DType, std::string_view>, 10> kLacks = {
      {{DType::f16, "implemented for 'Half'"},
       {DType::bf16, "implemented for 'BFloat16'"},
       {DType::i32, "implemented for 'Int'"},
       {DType::i64, "implemented for 'Long'"},
       {DType::u8, "implemented for 'Byte'"},
       {DType::i8, "implemented for 'Char'"},
       {DType::i16, "implemented for 'Short'"},
       {DType::f8e4m3, "implemented for 'Float8_e4m3fn'"},
       {DType::f8e5m2, "implemented for 'Float8_e5m2'"},
       {DType::boolean, "implemented for 'Bool'"}}};
  return std::any_of(kLacks.begin(), kLacks.end(),
                     [&](const auto& lack) { return has(lack.first) && says(lack.second); });
}

}  // namespace strain::fuzz::libtorch
