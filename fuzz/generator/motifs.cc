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
    if (op->family != family || !builder.vocabulary().has(*op, form)) continue;
    weights += weight;
    if (builder.random().below(weights) < weight) drawn = op;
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

/// Gives the name of a new tensor, or nothing. One element is often a number that folds.
std::string add_tensor(Builder& builder, DType dtype, const Shape& shape) {
  Random& random = builder.random();
  Instruction line{
      .op = "tensor",
      .attributes = {{"dtype", std::string(name_of(dtype))}, {"shape", list_of(shape)}}};
  if (count(shape) == 1 && dtype != DType::boolean && random.percent(50)) {
    line.set("value", value_of(draw_foldable(random, dtype)));
  } else {
    builder.theme().draw_data(random, dtype, count(shape), line);
  }
  const Instruction* added = builder.add(std::move(line));
  return added != nullptr ? added->results[0] : "";
}

/// Gives the name of the line's first result, or nothing unless every engine must run it.
std::string add_if_valid(Builder& builder, Instruction line) {
  const std::optional<Plan> plan = builder.judge(line);
  if (!plan || plan->legality != Legality::valid) return {};
  const Instruction* added = builder.add(std::move(line), *plan);
  return added != nullptr ? added->results[0] : "";
}

/// Elementwise arithmetic of the two. It mostly adds or scales, as that is what merges with others.
std::string add_joint(Builder& builder, const std::string& first, const std::string& second) {
  Random& random = builder.random();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Op* op = builder.vocabulary().draw(
        random, random.pick<bool (*)(const Op&)>({
                    [](const Op& each) { return each.elementwise && each.sums; },
                    [](const Op& each) {
                      return each.elementwise && each.is_linear && !each.scalar_operand.empty();
                    },
                    [](const Op& each) { return each.elementwise && each.max_operands == 2; },
                }));
    if (op == nullptr) continue;
    const bool needs_attribute = std::ranges::any_of(op->parameters, &Parameter::required);
    if (needs_attribute || !builder.vocabulary().has(*op, Form::plain)) continue;
    std::string joint =
        add_if_valid(builder, {.op = std::string(op->name), .operands = {first, second}});
    if (!joint.empty()) return joint;
  }
  return {};
}

/// A scale, a bias or a residual: `source` meets one number, one for each index of a dim, or a
/// tensor like itself. Any of those may broadcast `source`, which a fuser may overlook.
std::string add_affine(Builder& builder, const std::string& source) {
  Random& random = builder.random();
  const Tensor& like = *builder.scope().find(source);
  Shape shape = like.shape;
  if (random.percent(80)) {
    const std::int64_t rank = like.rank();
    const std::int64_t kept = random.pick<std::int64_t>({rank, rank - 1, random.between(0, rank)});
    for (std::int64_t dim = 0; dim < rank; ++dim) shape[dim] = dim == kept ? shape[dim] : 1;
    if (random.percent(70))
      shape.erase(shape.begin(), shape.begin() + std::max<std::int64_t>(kept, 0));
  }
  if (!shape.empty() && shape.back() == 1 && like.shape.back() == 1 && random.percent(30))
    shape.back() = random.between(2, 3);
  if (random.percent(10)) shape.insert(shape.begin(), random.between(1, 2));
  const std::string other = add_tensor(builder, like.dtype, shape);
  if (other.empty()) return {};
  return random.percent(70) ? add_joint(builder, source, other) : add_joint(builder, other, source);
}

/// A line whose result can stand for the tensor `name`. It may do nothing, permute, scale, convert
/// or compare. Gives `name` itself if no such line was found.
std::string add_stand_in(Builder& builder, const std::string& name) {
  Random& random = builder.random();
  const DType dtype = builder.scope().find(name)->dtype;
  const Shape shape = builder.scope().find(name)->shape;
  const Family family =
      dtype == DType::boolean ? binary : random.pick({views, views, views, binary, unary, copies});
  const bool reorders = family == views && random.percent(60);
  const bool converts = dtype == DType::boolean || (family == copies && random.percent(50));
  const std::size_t start = builder.program().size();
  for (int attempt = 0; attempt < 12; ++attempt) {
    Shape from = shape;
    if (reorders) random.shuffle(from);
    const std::string source =
        reorders || converts ? add_tensor(builder, converts ? random.among(kDTypes) : dtype, from)
                             : name;
    if (!source.empty()) {
      const bool is_affine = family == binary && !converts;
      std::string made =
          is_affine ? add_affine(builder, source) : add_reader(builder, family, source);
      const Tensor* tensor = builder.scope().find(made);
      if (tensor != nullptr && tensor->dtype == dtype && tensor->shape == shape) return made;
    }
    builder.truncate(start);
  }
  return name;
}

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
    if (builder.is_pinned(operand)) continue;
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
  std::string latest =
      add_with_prologues(builder, random.pick({linear, linear, linear, nn, nn, binary}));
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
  const std::string whole = add_reader(builder, random.pick({unary, binary, copies, linear}), {});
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

/// Short chains side by side, some of which end by meeting their source again, as a gate does. A
/// peephole rule is for one pair of ops among hundreds, so a program tries many if that is cheap.
void add_peepholes(Builder& builder) {
  Random& random = builder.random();
  const std::string source =
      add_tensor(builder, builder.theme().dtype, builder.theme().shape(random, 0, 4));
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
    const std::string other = add_tensor(builder, like.dtype, like.shape);
    if (!other.empty())
      add_line(builder, random.pick({copies, copies, binary}), {.target = other, .source = read});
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
               add_peepholes, add_peepholes})(builder);
  if (!builder.program().empty() && random.percent(10)) add_twins(builder);
}

}  // namespace strain::fuzz
