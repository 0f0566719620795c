#pragma once

// Which of libtorch's errors mean that it lacks a kernel. Such an error is no finding, so its words
// alone are not enough: they must fit the dtypes that the failed work had.

#include <bitset>
#include <string_view>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz::libtorch {

/// One bit for each DType.
using DTypeSet = std::bitset<32>;

inline DTypeSet only(DType dtype) { return DTypeSet().set(static_cast<std::size_t>(dtype)); }

/// `bf16_is_sent_in_vain` is as `sends_bf16_in_vain` gives it.
bool is_lack_of_kernel(std::string_view message, DTypeSet dtypes, bool bf16_is_sent_in_vain);

}  // namespace strain::fuzz::libtorch
