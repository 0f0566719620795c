#include "fuzz/generator/motifs.h"

#include <algorithm>

#include "fuzz/generator/proposal.h"
#include "fuzz/generator/twins.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using enum Family;

/// Null if the engine has none. An op that sums or picks is the likelier, as most fusions have one.
const Op* draw_of(Builder& builder, Family family, Form form) {
  const Op* drawn = nullptr;
  std::int64_t weights = 0;
  for (const Op* op : builder.vocabulary().ops()) {
    const int weight = op->sums || op->picks ? 3 : 1;
    if (op->family == family && builder.vocabulary().has(*op, form) &&
        builder.random().below(weights += weight) < weight)
      drawn = op;
  }
  return drawn;
}

/// Gives the name of what the new line makes or writes, or nothing if none was added.
std::string add_line(Builder& builder, Family family, const Wish& wish) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Op* op = draw_of(builder, family, wish.target.empty() ? Form::plain : Form::in_place);
    if (op == nullptr || !propose(builder, *op, wish)) continue;
    const Instruction& line = builder.program().back();
    if (line.results.empty()) return wish.target;
    const std::string& name = builder.random().among(line.results);
    return builder.scope().find(name) != nullptr ? name : "";
  }
  return {};
}

std::string add_reader(Builder& builder, Family family, const std::string& source) {
  return add_line(builder, family, {.source = source, .is_plain = true});
}

/// Each line reads the result of the one before, and nothing else does.
void add_chain(Builder& builder, const std::vector<Family>& families) {
  std::string latest;
  for (const Family family : families) {
    if (std::string made = add_reader(builder, family, latest); !made.empty()) latest = made;
  }
}

/// What fusers match: a product or a window with its prologue and its epilogue, and a reduction or
/// a gather of what lies in another layout.
void add_fusible(Builder& builder) {
  Random& random = builder.random();
  std::vector<Family> families;
  if (random.percent(65)) families.push_back(random.pick({views, views, views, copies}));
  if (random.percent(50)) families.push_back(random.pick({binary, binary, unary, copies}));
  families.push_back(
      random.pick({reductions, reductions, reductions, linear, linear, nn, indexing}));
  for (int more = random.pick({0, 0, 1, 1, 2}); more > 0; --more)
    families.push_back(random.pick({binary, binary, binary, unary, views}));
  add_chain(builder, families);
}

/// What simplifiers match: one op that may do nothing, or two that may cancel or merge.
void add_foldable(Builder& builder) {
  Random& random = builder.random();
  const Family family = random.pick({binary, binary, binary, unary, copies, views, reductions});
  const std::string first = add_reader(builder, family, {});
  if (first.empty() || random.percent(40)) return;
  const Op& same = *find_op(builder.program().back().op);
  if (random.percent(40) && propose(builder, same, {.source = first, .is_plain = true})) return;
  add_reader(builder, random.percent(70) ? family : random.pick({binary, unary, copies}), first);
}

/// A tensor is read through a view or a copy, and is written before or after that is used. A
/// compiler that turns writes into values, and back, must keep their order.
void add_write_hazard(Builder& builder) {
  Random& random = builder.random();
  const std::string read = add_reader(builder, random.pick({copies, copies, views, binary}), {});
  if (read.empty()) return;
  const std::string written = builder.program().back().operands[0];
  const auto overwrite = [&] {
    const bool through_view = random.percent(20);
    const std::string target = through_view ? add_reader(builder, views, written) : written;
    if (!target.empty())
      add_line(builder, random.pick({binary, unary, copies}), {.target = target});
  };
  const bool writes_first = random.percent(35);
  if (writes_first) overwrite();
  if (random.percent(55)) {
    const Tensor& like = *builder.scope().find(read);
    Instruction other{.op = "tensor",
                      .attributes = {{"dtype", std::string(name_of(like.dtype))},
                                     {"shape", list_of(like.shape)}}};
    builder.theme().draw_data(random, like.dtype, like.count(), other);
    if (const Instruction* added = builder.add(std::move(other))) {
      add_line(builder, random.pick({copies, copies, binary}),
               {.target = added->results[0], .source = read});
    }
  } else if (random.percent(70)) {
    add_reader(builder, random.pick({binary, unary, copies, reductions, indexing}), read);
  }
  if (!writes_first) overwrite();
}

/// A lane's statistic meets the lane again, as in a softmax or a norm that is written out.
void add_diamond(Builder& builder) {
  Random& random = builder.random();
  const std::string statistic = add_reader(builder, random.pick({reductions, unary, views}), {});
  if (statistic.empty()) return;
  const std::string source = builder.program().back().operands[0];
  std::string other = statistic;
  if (random.percent(40)) other = add_reader(builder, random.pick({unary, binary}), statistic);
  for (int attempt = 0; attempt < 4 && !other.empty(); ++attempt) {
    const Op* op = draw_of(builder, binary, Form::plain);
    if (op == nullptr || op->max_operands != 2 ||
        std::ranges::any_of(op->parameters, &Parameter::required))
      continue;
    Instruction line{.op = std::string(op->name), .operands = {source, other}};
    const std::optional<Plan> plan = builder.judge(line);
    if (!plan || plan->legality != Legality::valid) continue;
    const std::string joint = builder.add(std::move(line), *plan)->results[0];
    if (random.percent(60)) add_reader(builder, random.pick({unary, reductions, binary}), joint);
    return;
  }
}

}  // namespace

void add_motif(Builder& builder) {
  Random& random = builder.random();
  const bool can_write = draw_of(builder, binary, Form::in_place) != nullptr;
  if (can_write && !builder.theme().gradients && random.percent(25))
    return add_write_hazard(builder);
  random.pick({add_fusible, add_fusible, add_fusible, add_foldable, add_foldable, add_diamond})(
      builder);
  if (!builder.program().empty() && random.percent(10)) add_twins(builder);
}

}  // namespace strain::fuzz
