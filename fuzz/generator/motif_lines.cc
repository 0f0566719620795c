#include "fuzz/generator/motif_lines.h"

#include <algorithm>

#include "fuzz/model/fill.h"
#include "fuzz/oracle/evaluate.h"

namespace strain::fuzz {
namespace {

using enum Family;

/// Whether the last line gives its only operand's elements as they are, on a sample of data.
bool does_nothing(Builder& builder) {
  const Instruction& last = builder.program().back();
  const Line line = builder.scope().resolve(last).value();
  const Tensor& made = *builder.scope().find(last.results.at(0));
  if (line.operands.size() != 1 || made.shape != line[0].shape || made.dtype != line[0].dtype ||
      line.op.picks || line.op.has_residual)
    return false;
  if (!line.op.formula) return made.positions == line[0].positions;
  const Plan plan = builder.scope().judge(line);
  // Such a line may give its operand anyway.
  if (plan.aliasing == Aliasing::either) return false;
  Numbers sample(made.count());
  for (Number& x : sample) x = {fill_named("nonzero")(builder.random(), made.dtype, {{}, 0})};
  const std::vector<Numbers> results =
      evaluate_apart(line, plan, line.contract, {sample}, Precision::enough);
  const auto value = [](const Number& x) { return Real{x.value}; };
  return !results.empty() && std::ranges::equal(results[0], sample, {}, value, value);
}

}  // namespace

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

std::string add_if_valid(Builder& builder, Instruction line) {
  const std::optional<Plan> plan = builder.judge(line);
  if (!plan || plan->legality != Legality::valid) return {};
  const Instruction* added = builder.add(std::move(line), *plan);
  return added != nullptr ? added->results[0] : "";
}

std::string add_no_op(Builder& builder, Family family, const std::string& source) {
  Random& random = builder.random();
  const std::size_t start = builder.program().size();
  for (int attempt = 0; attempt < 24; ++attempt) {
    const Op* op = draw_of(builder, family, Form::plain);
    if (op == nullptr) break;
    if (op->min_operands != 1) continue;
    std::string made;
    if (op->scalar_operand.empty()) {
      made = add_reader(builder, family, source);
    } else {
      const Scalar number = draw_foldable(random, builder.scope().find(source)->dtype);
      made = add_if_valid(builder,
                          {.op = std::string(op->name),
                           .operands = {source},
                           .attributes = {{std::string(op->scalar_operand), value_of(number)}}});
    }
    if (!made.empty() && does_nothing(builder)) return builder.program().back().results[0];
    builder.truncate(start);
  }
  return {};
}

std::string add_themed_tensor(Builder& builder, int min_rank) {
  const Theme& theme = builder.theme();
  return add_tensor(builder, theme.dtype, theme.shape(builder.random(), min_rank, 4));
}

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
        reorders || converts
            ? add_tensor(builder, converts ? builder.vocabulary().draw_dtype(random) : dtype, from)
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

}  // namespace strain::fuzz
