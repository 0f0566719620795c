// State that calls share by mistake mostly belongs to one op, and shows when they differ in their
// data or their shapes. So most threads use the first one's ops.

#include "fuzz/generator/sections.h"

#include "fuzz/generator/lines.h"
#include "fuzz/generator/proposal.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// Indices stay in range, and a matrix that must be regular stays so.
void vary_data(Builder& builder, Instruction& tensor) {
  const Arguments args = arguments_of(tensor);
  if (args.has("fill")) return tensor.set("seed", builder.random().below(1000));
  const DType dtype = args.dtype("dtype");
  if (is_floating(dtype))
    builder.theme().draw_data(builder.random(), dtype, count(args.ints("shape")), tensor);
}

/// Each of their declared tensors is either shared, or declared again with other data.
void repeat(Builder& builder, const Program& lines) {
  std::map<std::string, std::string> renamed;
  const auto rename = [&](std::string& name) {
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
  };
  for (const Instruction& old : lines) {
    Instruction line = old;
    if (role_of(old) == Role::create) {
      if (builder.random().percent(arguments_of(old).flag("requires_grad") ? 80 : 25)) continue;
      vary_data(builder, line);
    } else {
      line.thread = builder.thread();
    }
    line.results.clear();
    std::ranges::for_each(line.operands, rename);
    rename(line.out);
    const Instruction* added = builder.add(std::move(line));
    for (std::size_t k = 0;
         added != nullptr && k < std::min(old.results.size(), added->results.size()); ++k)
      renamed[old.results[k]] = added->results[k];
  }
}

}  // namespace

void add_section(Builder& builder) {
  Random& random = builder.random();
  const std::ptrdiff_t start = std::ssize(builder.program());
  const int threads = random.pick({2, 2, 2, 3});
  Program first;
  for (int thread = 1; thread <= threads; ++thread) {
    builder.enter_thread(thread);
    if (random.percent(10)) propose(builder, statement_for(Role::threads));
    if (thread == 1 || random.percent(15)) {
      add_lines(builder, builder.theme().is_big() ? 1 : random.between(1, 3));
    } else if (random.percent(60)) {
      repeat(builder, first);
    } else {
      for (const Instruction& line : first) {
        if (role_of(line) == Role::compute) propose(builder, *find_op(line.op));
      }
    }
    if (builder.awaits_backward() && random.percent(85))
      propose(builder, statement_for(Role::backward));
    if (thread == 1) first.assign(builder.program().begin() + start, builder.program().end());
  }
  builder.enter_thread(0);
}

}  // namespace strain::fuzz
