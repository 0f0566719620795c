#include "fuzz/generator/lines.h"

#include <algorithm>
#include <set>

#include "fuzz/generator/proposal.h"
#include "fuzz/generator/twins.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/name.h"

namespace strain::fuzz {
namespace {

/// The more operands and attributes an op has, the more cases there are to try.
std::size_t freedom_of(const Op& op) { return std::min(op.max_operands, 3) + op.parameters.size(); }

/// The freest of that many draws.
const Op& draw_free_op(Builder& builder, int draws) {
  const Op* best = builder.random().among(builder.vocabulary().ops());
  while (--draws > 0) {
    const Op* other = builder.random().among(builder.vocabulary().ops());
    if (freedom_of(*other) > freedom_of(*best)) best = other;
  }
  return *best;
}

const Op& draw_op(Builder& builder) {
  Random& random = builder.random();
  const Theme& theme = builder.theme();
  if (!builder.names().empty() && random.percent(4)) {
    return statement_for(theme.gradients && random.percent(60) ? Role::backward : Role::drop);
  }
  if (builder.vocabulary().engine().has_cache && random.percent(1))
    return statement_for(Role::cache);
  if (theme.scale == Scale::large && random.percent(20)) {
    const auto sums_a_lane = [](const Op& op) { return op.sums && !op.elementwise; };
    if (const Op* op = builder.vocabulary().draw(random, sums_a_lane)) return *op;
  }
  if (theme.scale == Scale::large && random.percent(12)) {
    const auto normalizes = [](const Op& op) { return op.normalizes; };
    if (const Op* op = builder.vocabulary().draw(random, normalizes)) return *op;
  }
  if (theme.family == Family::derivatives && random.percent(75))
    return *random.among(builder.vocabulary().derivatives());
  const std::vector<const Op*>& ops = builder.vocabulary().ops();
  const Op* op = &draw_free_op(builder, random.percent(50) ? 2 : 1);
  if (theme.family && theme.family != Family::derivatives && random.percent(75)) {
    for (int retry = 0; retry < 100 && op->family != theme.family; ++retry) op = random.among(ops);
    return *op;
  }
  // Size matters most to the ops that combine many elements.
  if (theme.scale == Scale::large && op->family < Family::reductions) op = random.among(ops);
  return *op;
}

/// Writes to a tensor that a line has used, and more often to one of a late line. An engine may
/// have kept that tensor where it should have copied it, or saved it for a gradient.
void overwrite_used(Builder& builder) {
  Random& random = builder.random();
  for (int attempt = 0; attempt < 12 && !builder.program().empty(); ++attempt) {
    const Instruction& line =
        random.percent(50) ? builder.program().back() : random.among(builder.program());
    const std::vector<std::string>& names =
        line.results.empty() || random.percent(50) ? line.operands : line.results;
    if (names.empty() || role_of(line) == Role::create) continue;
    const std::string name = random.among(names);
    const Tensor* tensor = builder.scope().find(name);
    const Op& op = *random.among(builder.vocabulary().ops());
    if (tensor == nullptr || tensor->lineage->is_leaf ||
        !builder.vocabulary().has(op, Form::in_place))
      continue;
    const bool is_through_out =
        !tensor->requires_grad() && builder.vocabulary().has(op, Form::out) && random.percent(50);
    if (propose(builder, op, {.target = name, .is_through_out = is_through_out})) return;
  }
}

}  // namespace

void add_broken_line(Builder& builder) {
  propose(builder, builder.random().percent(25) ? draw_op(builder) : draw_free_op(builder, 3),
          {.is_broken = true});
}

void add_lines(Builder& builder, std::int64_t lines) {
  // Twins are for the passes of a compiler, which an eager engine does not have.
  const int twin_chance = builder.vocabulary().engine().runs_whole ? 8 : 1;
  for (; lines > 0; --lines) {
    if (propose(builder, draw_op(builder)) && builder.random().percent(twin_chance))
      add_twins(builder);
  }
}

Program finish(Builder& builder) {
  if (builder.awaits_backward()) {
    if (builder.random().percent(15)) overwrite_used(builder);
    if (propose(builder, statement_for(Role::backward)) && builder.random().percent(30))
      overwrite_used(builder);
  }
  const Program& program = builder.program();
  if (std::any_of(program.begin(), program.end(),
                  [](const Instruction& i) { return role_of(i) == Role::backward; })) {
    builder.add_gradients();
  }
  // A change may leave tensors that nothing reads.
  Program lines = builder.take_program();
  std::set<std::string_view, NameOrder> read;
  for (const Instruction& line : lines) {
    read.insert(line.operands.begin(), line.operands.end());
    if (!line.out.empty()) read.insert(line.out);
  }
  for (Instruction& line : lines) {
    if (role_of(line) == Role::create && !read.contains(line.results[0])) line.op.clear();
  }
  std::erase_if(lines, [](const Instruction& line) { return line.op.empty(); });
  return lines;
}

bool computes(const Program& program) {
  return std::any_of(program.begin(), program.end(),
                     [](const Instruction& i) { return role_of(i) == Role::compute; });
}

}  // namespace strain::fuzz
