// Puts 300 more ops near the start of a worker's op table. The linker sends the table's call of
// view_ops here.

#include <deque>

#include "fuzz/ops/table.h"

namespace strain::fuzz {

std::vector<Op> real_view_ops() asm("__real__ZN6strain4fuzz8view_opsEv");
std::vector<Op> more_view_ops() asm("__wrap__ZN6strain4fuzz8view_opsEv");

std::vector<Op> more_view_ops() {
  static std::deque<std::string> names;
  std::vector<Op> ops = real_view_ops();
  Op twin = *std::ranges::find(ops, "transpose", &Op::name);
  while (names.size() < 300) {
    twin.name = names.emplace_back("transpose" + std::to_string(names.size()));
    ops.push_back(twin);
  }
  return ops;
}

}  // namespace strain::fuzz
