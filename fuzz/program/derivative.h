#pragma once

// The names and the operands of the ops `jvp_*` and `hvp_*`. It is C++17.

#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// 1 for `jvp_sin`, 2 for `hvp_sin`, and 0 for `sin`.
inline std::size_t order_of(std::string_view op) {
  return op.substr(0, 4) == "jvp_" ? 1 : op.substr(0, 4) == "hvp_" ? 2 : 0;
}

/// "sin" for all three.
inline std::string_view primal_op(std::string_view op) {
  return op.substr(order_of(op) > 0 ? 4 : 0);
}

/// The line that `call` is a derivative of. It keeps the derivative's own Call::results.
inline Call primal_call(Call call) {
  if (!call.operands.empty()) call.operands.resize(call.operands.size() - order_of(call.op));
  call.op = primal_op(call.op);
  return call;
}

}  // namespace strain::fuzz
