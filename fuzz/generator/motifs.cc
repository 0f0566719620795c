#include "fuzz/generator/motifs.h"

#include <algorithm>

#include "fuzz/generator/motif_lines.h"
#include "fuzz/generator/twins.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using enum Family;

/// A line of the family in which any operand, and not only the first, may come from another line.
std::string add_with_prologues(Builder& builder, Family family) {
  if (add_reader(builder, family, {}).empty()) return {};
  Instruction line = builder.program().back();
  builder.truncate(builder.program().size() - 1);
  // Where all sizes are equal, a mix-up of dims gives wrong values, and not an error.
  const std::int64_t side =
      family == linear && builder.random().percent(40) ? builder.random().between(2, 4) : 0;
  for (std::string& name : line.operands) {
    const Tensor& operand = *builder.scope().find(name);
    if (builder.is_pinned(operand) || (family == quantized && !is_floating(operand.dtype)))
      continue;
    if (side > 0) name = add_tensor(builder, operand.dtype, Shape(operand.shape.size(), side));
    if (name.empty()) return {};
    for (int lines = builder.random().pick({0, 0, 1, 1, 1, 2}); lines > 0; --lines)
      name = add_stand_in(builder, name);
  }
  return add_if_valid(builder, std::move(line));
}

/// A layer of a network: a product, a window or a norm, with a scale, a bias and an activation.
void add_layer(Builder& builder) {
  Random& random = builder.random();
  std::string latest = add_with_prologues(
      builder, random.pick({linear, linear, linear, nn, nn, nn, binary, quantized}));
  for (int more = random.pick({0, 1, 1, 1, 2, 2, 3}); more > 0 && !latest.empty(); --more) {
    latest = random.percent(60)
                 ? add_affine(builder, latest)
                 : add_reader(builder, random.pick({unary, unary, binary, views, nn}), latest);
  }
}

/// An op between two changes of layout or of dtype, which an optimiser may move through it, or
/// cancel.
void add_sandwich(Builder& builder) {
  Random& random = builder.random();
  std::string latest = add_reader(builder, random.pick({views, views, copies}), {});
  if (latest.empty()) return;
  Instruction again = builder.program().back();
  for (int more = random.pick({0, 1, 1, 1, 2}); more > 0 && !latest.empty(); --more) {
    latest = add_reader(builder, random.pick({unary, binary, reductions, views, copies, indexing}),
                        latest);
  }
  if (latest.empty()) return;
  again.operands[0] = latest;
  const Op& op = *find_op(again.op);
  if (random.percent(50) || add_if_valid(builder, std::move(again)).empty())
    propose(builder, op, {.source = latest, .is_plain = true});
}

/// Several lines read parts of one dim that tile it, or nearly do. They may become one split.
void add_parts(Builder& builder) {
  Random& random = builder.random();
  const Op* op = builder.vocabulary().draw(
      random, [](const Op& each) { return each.to_show_range != nullptr; });
  const std::string whole =
      add_reader(builder, random.pick({unary, binary, copies, linear, factories}), {});
  if (op == nullptr || whole.empty()) return;
  const Shape shape = builder.scope().find(whole)->shape;
  if (shape.empty()) return;
  const std::int64_t dim = random.below(std::ssize(shape));
  for (std::int64_t start = 0, left = random.between(2, 4); start < shape[dim] && left > 0;
       --left) {
    const std::int64_t rest = shape[dim] - start;
    const std::int64_t length = left == 1 ? rest : random.between(1, (rest + 1) / 2);
    const std::string part =
        add_if_valid(builder, {.op = std::string(op->name),
                               .operands = {whole},
                               .attributes = op->to_show_range(dim, start, length)});
    if (!part.empty() && random.percent(40))
      add_reader(builder, random.pick({unary, views, copies}), part);
    start += random.percent(90) ? length : random.between(0, length + 1);
  }
  if (random.percent(30)) add_reader(builder, views, whole);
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
  // A compiler folds what a factory makes into the lines that read it.
  if (random.percent(10)) families.push_back(factories);
  if (random.percent(65)) families.push_back(random.pick({views, views, views, copies}));
  if (random.percent(50)) families.push_back(random.pick({binary, binary, unary, copies}));
  families.push_back(
      random.pick({reductions, reductions, reductions, linear, linear, nn, indexing}));
  for (int more = random.pick({0, 0, 1, 1, 2}); more > 0; --more)
    families.push_back(random.pick({binary, binary, binary, unary, views}));
  add_chain(builder, families);
}

/// A reduction of what lies in another order than its own, which a fuser may follow in its loops.
/// Where the result is an index, the two orders give different answers.
void add_reordered_reduction(Builder& builder) {
  Random& random = builder.random();
  const std::string source = add_themed_tensor(builder, 2);
  const std::size_t start = builder.program().size();
  std::string latest;
  for (int attempt = 0; attempt < 24 && !source.empty() && latest.empty(); ++attempt) {
    builder.truncate(start);
    latest = add_reader(builder, views, source);
    if (latest.empty()) continue;
    const Positions& positions = builder.scope().find(latest)->positions;
    if (std::ranges::is_sorted(positions) || (attempt < 16 && repeats(positions))) latest.clear();
  }
  if (!latest.empty() && random.percent(70))
    latest = add_reader(builder, random.pick({binary, unary}), latest);
  const Op* op = builder.vocabulary().draw(random, [](const Op& each) { return each.picks; });
  if (latest.empty()) return;
  if (op == nullptr || random.percent(30)) {
    add_reader(builder, reductions, latest);
  } else if (std::ranges::any_of(op->parameters, &Parameter::required) || random.percent(50)) {
    propose(builder, *op, {.source = latest, .is_plain = true});
  } else {
    add_if_valid(builder, {.op = std::string(op->name), .operands = {latest}});
  }
}

/// What simplifiers match: one op that may do nothing, or two that may cancel or merge.
void add_foldable(Builder& builder) {
  Random& random = builder.random();
  const Family family = random.pick({binary, binary, binary, unary, copies, views, reductions});
  const std::string source = random.percent(35) ? add_themed_tensor(builder, 0) : "";
  const std::string first =
      source.empty() ? add_reader(builder, family, {}) : add_no_op(builder, family, source);
  if (first.empty() || random.percent(source.empty() ? 40 : 70)) return;
  const Op& same = *find_op(builder.program().back().op);
  if (random.percent(40) && propose(builder, same, {.source = first, .is_plain = true})) return;
  add_reader(builder, random.percent(70) ? family : random.pick({binary, unary, copies}), first);
}

/// Short chains side by side, some of which end by meeting their source again, as a gate does. A
/// peephole rule is for one pair of ops among hundreds, so a program tries many if that is cheap.
void add_peepholes(Builder& builder) {
  Random& random = builder.random();
  const std::string source = add_themed_tensor(builder, 0);
  const bool is_cheap = builder.vocabulary().engine().programs_per_compile == 0;
  for (int chains = is_cheap ? 8 : 2; chains > 0 && !source.empty(); --chains) {
    std::string latest = source;
    Family family = random.pick({unary, unary, unary, binary, binary, views, copies});
    for (int lines = random.pick({2, 2, 3}); lines > 0 && !latest.empty(); --lines) {
      if (family == binary && random.percent(50)) {
        const bool is_gate = latest != source && random.percent(60);
        latest = is_gate ? add_joint(builder, source, latest) : add_affine(builder, latest);
      } else {
        latest = add_reader(builder, family, latest);
      }
      family = random.pick({family, family, binary, binary, unary});
    }
  }
}

/// A tensor is read through a view or a copy, and is written before or after that is used. A
/// compiler that turns writes into values, and back, must keep their order.
void add_write_hazard(Builder& builder) {
  Random& random = builder.random();
  const Family family = random.pick({copies, copies, copies, views, binary});
  const std::string source = random.percent(60) ? add_themed_tensor(builder, 0) : "";
  const std::string read =
      source.empty() ? add_reader(builder, family, {}) : add_no_op(builder, family, source);
  if (read.empty()) return;
  const std::string written = builder.program().back().operands[0];
  const auto overwrite = [&] {
    const bool through_view = random.percent(20);
    const std::string target = through_view ? add_reader(builder, views, written) : written;
    for (int attempt = 0; attempt < 3 && !target.empty(); ++attempt) {
      if (!add_line(builder, random.pick({binary, unary, copies}), {.target = target}).empty())
        break;
    }
  };
  const bool writes_first = random.percent(35);
  if (writes_first) overwrite();
  if (random.percent(55)) {
    const Tensor& like = *builder.scope().find(read);
    const std::string other = add_tensor(builder, like.dtype, like.shape);
    const Family writer = random.pick({copies, copies, binary});
    for (int attempt = 0; attempt < 3 && !other.empty(); ++attempt) {
      if (!add_line(builder, writer, {.target = other, .source = read}).empty()) break;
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
  const std::string joint = other.empty() ? "" : add_joint(builder, source, other);
  if (!joint.empty() && random.percent(60))
    add_reader(builder, random.pick({unary, reductions, binary}), joint);
}

}  // namespace

void add_motif(Builder& builder) {
  Random& random = builder.random();
  const bool can_write = draw_of(builder, binary, Form::in_place) != nullptr;
  if (can_write && !builder.theme().gradients && random.percent(25))
    return add_write_hazard(builder);
  random.pick({add_fusible, add_fusible, add_fusible, add_fusible, add_foldable, add_foldable,
               add_foldable, add_layer, add_layer, add_layer, add_diamond, add_sandwich, add_parts,
               add_peepholes, add_peepholes, add_reordered_reduction,
               add_reordered_reduction})(builder);
  if (!builder.program().empty() && random.percent(10)) add_twins(builder);
}

}  // namespace strain::fuzz
