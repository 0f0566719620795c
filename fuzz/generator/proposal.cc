#include "fuzz/generator/proposal.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "fuzz/ops/huge.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

// More values than this are not written out, to keep programs short.
constexpr std::int64_t kMaxListed = 64;

/// An op gives up on a draft whose operands leave it no legal way to go on.
bool is_complete(const Instruction& line, const Op& op) {
  const Arguments args(line.attributes, op.defaults);
  const auto is_missing = [&](const Parameter& each) {
    return each.required && !args.has(each.key);
  };
  const int least =
      op.scalar_operand.empty() || args.has(op.scalar_operand) ? op.min_operands : op.max_operands;
  return std::ssize(line.operands) >= least && std::ranges::none_of(op.parameters, is_missing);
}

}  // namespace

bool propose(Builder& builder, const Op& op, const Wish& wish) {
  for (int attempt = 0; attempt < (wish.is_broken ? 8 : 3); ++attempt) {
    try {
      Proposal proposal(builder, op, wish);
      if (!proposal.draft()) continue;
      if (wish.is_broken) proposal.spoil();
      if (wish.is_broken ? proposal.submit_broken() : proposal.submit()) return true;
    } catch (const Proposal::Abandoned&) {
      continue;
    }
  }
  return false;
}

Proposal::Proposal(Builder& builder, const Op& op, Wish wish)
    : builder_(builder),
      op_(op),
      wish_(std::move(wish)),
      line_{.op = std::string(op.name), .thread = builder.thread()},
      start_(builder.program().size()) {}

Proposal::~Proposal() {
  if (!taken_) builder_.truncate(start_);
}

bool Proposal::draft() {
  op_.propose(*this);
  if (unread_source() != nullptr) return false;
  const Vocabulary& vocabulary = builder_.vocabulary();
  const bool has_plain = vocabulary.has(op_, Form::plain);
  const bool is_recorded = std::any_of(
      line_.operands.begin(), line_.operands.end(),
      [&](const std::string& name) { return builder_.scope().find(name)->requires_grad(); });
  const auto is_legal = [&] {
    plan_ = builder_.judge(line_);
    return plan_ && plan_->has_result();
  };
  if (!is_complete(line_, op_)) return false;

  if (wish_.is_plain) return is_legal();
  if (wish_.is_through_out) {
    line_.out = wish_.target;
    return !is_recorded && is_legal();
  }
  if (vocabulary.has(op_, Form::in_place) && (!has_plain || !wish_.target.empty() || percent(25))) {
    line_.op += '_';
    if (wish_.target.empty() && !is_recorded && percent(12)) {
      std::string part = shifted({operand(0).dtype, operand(0).shape}, 1);
      if (!part.empty()) line_.operands[0] = std::move(part);
    }
    if (!operand(0).lineage->is_leaf && is_legal()) return true;
    line_.op.pop_back();
  }
  if (!wish_.target.empty() || !is_legal()) return false;
  if (!vocabulary.has(op_, Form::out) || is_recorded || !percent(30)) return true;
  line_.out = destination(plan_.value().results[0]);
  return is_legal();
}

std::string Proposal::existing(const std::function<bool(const Tensor&)>& fits, int recency) {
  const std::vector<std::string>& names = builder_.names();
  const std::string* chosen = nullptr;
  for (const std::string& name : std::views::reverse(names)) {
    if (!fits(*builder_.scope().find(name))) continue;
    chosen = &name;
    if (percent(recency)) break;
  }
  return chosen != nullptr ? *chosen : "";
}

Instruction Proposal::declaration(const Shape& shape, DType dtype, bool may_overlap) {
  if (wide_count(shape) > builder_.theme().max_elements()) throw Abandoned();
  Instruction tensor{.op = "tensor"};
  tensor.attributes.reserve(8);
  tensor.set("dtype", std::string(name_of(dtype)));
  tensor.set("shape", list_of(shape));
  if (builder_.theme().scale != Scale::plain)
    set_placement(builder_.theme().placement(random(), shape, may_overlap), shape, tensor);
  return tensor;
}

void Proposal::stretch(Instruction& tensor) {
  const Layout layout = declared_layout(arguments_of(tensor));
  const std::optional<std::size_t> dim = outermost_dim(layout);
  if (!dim || count(layout.shape) == 0) return;
  if (wish_.reach == Reach::gap && percent(70))
    tensor.set("gap",
               (std::int64_t{1} << between(31, 32)) / (layout.shape[*dim] - 1) + between(1, 64));
  if (wish_.reach != Reach::lead || !line_.operands.empty()) return;
  for (const char* key : {"strides", "offset"}) tensor.erase(key);
  tensor.set("lead", (std::int64_t{1} << 31) / (count(layout.shape) / layout.shape[0]) + 1);
}

std::string Proposal::declare(Instruction tensor) {
  if (wish_.reach != Reach::near) stretch(tensor);
  const Instruction* added = builder_.add(std::move(tensor));
  if (added == nullptr) throw Abandoned();
  return added->results[0];
}

bool Proposal::draws_leaf(DType dtype) {
  return builder_.theme().gradients && kFloats.has(dtype) && op_.role == Role::compute &&
         percent(75);
}

std::string Proposal::fresh(const Shape& shape, DType dtype, std::string_view fill) {
  const Theme& theme = builder_.theme();
  const bool is_leaf = draws_leaf(dtype);
  Instruction tensor = declaration(shape, dtype, !is_leaf);
  const bool at_edges = op_.rounds && theme.scale != Scale::plain && percent(40);
  theme.draw_data(random(), dtype, count(shape), tensor, at_edges ? "edges" : fill);
  if (is_leaf) tensor.set("requires_grad", true);
  return declare(std::move(tensor));
}

std::string Proposal::computed(const Shape& shape, DType dtype) {
  // This is in the domain of most such ops. One NaN in a cotangent would leave nothing to judge.
  std::string source = fresh(shape, dtype, op_.role == Role::compute ? "" : "positive");
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Op* op = builder_.vocabulary().draw(random(), [](const Op& each) {
      return each.formula && each.max_operands == 1 && each.parameters.empty() &&
             !each.has_residual;
    });
    if (op == nullptr) break;
    Instruction line{.op = std::string(op->name), .operands = {source}};
    const std::optional<Plan> plan = builder_.judge(line);
    if (plan && plan->legality == Legality::valid && plan->aliasing == Aliasing::fresh &&
        plan->results[0].dtype == dtype && plan->results[0].shape == shape)
      return builder_.add(std::move(line), *plan)->results[0];
  }
  return source;
}

std::string Proposal::alias(const Shape& shape, DType dtype) {
  if (line_.operands.empty() || wide_count(shape) > builder_.theme().max_elements()) return "";
  const std::string& name = random().among(line_.operands);
  const Tensor& source = *builder_.scope().find(name);
  const Ints strides = draw_placement(random(), shape, false).strides;
  const Wide room = source.storage->elements - extent(shape, strides, 0);
  if (source.dtype != dtype || room < 0 || builder_.is_pinned(source)) return "";
  const Op* op = builder_.vocabulary().draw(
      random(), [](const Op& each) { return each.to_show_layout != nullptr; });
  if (op == nullptr) return "";
  const Layout layout{dtype, shape, strides, between(0, static_cast<std::int64_t>(room))};
  const Instruction* view = builder_.add(
      {.op = std::string(op->name), .operands = {name}, .attributes = op->to_show_layout(layout)});
  return view != nullptr && builder_.scope().find(view->results[0]) != nullptr ? view->results[0]
                                                                               : "";
}

std::string Proposal::part_of(const std::string& whole, std::int64_t dim, std::int64_t start,
                              std::int64_t length) {
  const Op* op = builder_.vocabulary().draw(
      random(), [](const Op& each) { return each.to_show_range != nullptr; });
  if (op == nullptr) throw Abandoned();
  const Instruction* view = builder_.add({.op = std::string(op->name),
                                          .operands = {whole},
                                          .attributes = op->to_show_range(dim, start, length)});
  if (view == nullptr) throw Abandoned();
  return view->results[0];
}

std::string Proposal::shifted(const Result& like, std::size_t first) {
  if (first >= line_.operands.size() || like.shape.empty() || count(like.shape) == 0) return "";
  const std::size_t which =
      between(static_cast<std::int64_t>(first), std::ssize(line_.operands) - 1);
  if (operand(which).shape != like.shape || operand(which).dtype != like.dtype) return "";
  const std::int64_t dim = random().below(std::ssize(like.shape));
  const std::int64_t length = like.shape[dim];
  // They share all but one slice, or one, or just touch.
  const auto shift =
      random().pick<std::int64_t>({1, length - 1, length - 1, length, between(1, length)});
  Shape shape = like.shape;
  shape[dim] += shift;
  const std::string whole = fresh(shape, like.dtype);
  const std::int64_t start = percent(50) ? 0 : shift;
  line_.operands[which] = part_of(whole, dim, start, length);
  return part_of(whole, dim, shift - start, length);
}

std::string Proposal::surrounding(const Result& result) {
  const std::size_t which = random().below(std::ssize(line_.operands));
  const Shape inner = operand(which).shape;
  if (operand(which).dtype != result.dtype || inner.size() != result.shape.size() ||
      !std::ranges::equal(inner, result.shape, std::less_equal())) {
    return "";
  }
  std::string whole = fresh(result.shape, result.dtype);
  std::string part = whole;
  for (std::int64_t dim = 0; dim < std::ssize(inner); ++dim) {
    if (inner[dim] == result.shape[dim]) continue;
    part = part_of(part, dim, between(0, result.shape[dim] - inner[dim]), inner[dim]);
  }
  line_.operands[which] = part;
  return whole;
}

std::string Proposal::destination(const Result& result) {
  std::string name;
  if (percent(8)) name = alias(result.shape, result.dtype);
  if (name.empty() && percent(5)) name = surrounding(result);
  if (name.empty() && percent(8)) name = shifted(result, 0);
  if (name.empty() && percent(15)) {
    name = existing([&](const Tensor& tensor) {
      return tensor.shape == result.shape && tensor.dtype == result.dtype &&
             !tensor.requires_grad();
    });
  }
  if (!name.empty()) return name;
  // What a destination held must not show in the result, and NaN would show through anything.
  const DType dtype = percent(95) ? result.dtype : any_dtype();
  Instruction tensor = declaration(result.shape, dtype, false);
  tensor.set("value", is_floating(dtype) ? Value(std::nan(""))
                                         : Value(std::int64_t{dtype == DType::boolean ? 1 : 99}));
  return declare(std::move(tensor));
}

const Tensor& Proposal::use(const std::string& name) {
  const Tensor* tensor = builder_.scope().find(name);
  if (tensor == nullptr) throw Abandoned();
  line_.operands.push_back(name);
  return *tensor;
}

const Tensor& Proposal::operand(std::size_t index) const {
  return *builder_.scope().find(line_.operands.at(index));
}

std::optional<Plan> Proposal::plan_as(const Op& op) const {
  const Op& row = *find_op(op.name);
  Instruction own = line_;
  own.op = op.name;
  if (!is_complete(own, row)) return std::nullopt;
  try {
    Plan plan = builder_.scope().judge(builder_.scope().resolve(own).value());
    return plan.legality == Legality::valid ? std::optional(std::move(plan)) : std::nullopt;
  } catch (const OverLimit&) {
    return std::nullopt;
  }
}

bool Proposal::takes(DType dtype) const {
  return op_.dtypes.has(dtype) && builder_.vocabulary().has(op_, dtype);
}

const Tensor* Proposal::unread_source() const {
  const bool is_read = wish_.source.empty() || std::ranges::count(line_.operands, wish_.source) > 0;
  return is_read ? nullptr : builder_.scope().find(wish_.source);
}

Scalar Proposal::scalar(DType dtype) {
  return builder_.theme().is_for_compiler && percent(35) ? draw_foldable(random(), dtype)
                                                         : draw_scalar(random(), dtype);
}

DType Proposal::dtype() {
  DType dtype = percent(92) ? builder_.theme().dtype : any_dtype();
  while (!takes(dtype)) dtype = any_dtype();
  return dtype;
}

const Tensor& Proposal::any(int min_rank, int max_rank) {
  max_rank = std::max(min_rank, std::min(max_rank, builder_.vocabulary().engine().max_rank));
  if (!wish_.target.empty() && line_.operands.empty()) {
    const Tensor& target = use(wish_.target);
    if (target.rank() < min_rank || target.rank() > max_rank) throw Abandoned();
    return target;
  }
  if (const Tensor* source = unread_source(); source != nullptr && source->rank() >= min_rank &&
                                              source->rank() <= max_rank && takes(source->dtype))
    return use(wish_.source);
  if (op_.normalizes && builder_.theme().scale == Scale::large && percent(70))
    return use(fresh(long_lanes(random(), min_rank), dtype(), "spikes"));
  const bool follows_graph = builder_.theme().gradients && percent(85);
  // An empty tensor, an index or a mask would otherwise be what the rest of the program is about.
  const bool takes_any = percent(20);
  const std::string name =
      !percent(follows_graph ? 85 : 70) ? "" : existing([&](const Tensor& tensor) {
        return tensor.rank() >= min_rank && tensor.rank() <= max_rank && takes(tensor.dtype) &&
               (!follows_graph || tensor.requires_grad()) &&
               (takes_any || (tensor.count() > 0 && tensor.dtype == builder_.theme().dtype));
      });
  if (!name.empty()) return use(name);
  const Shape shape = builder_.theme().shape(random(), min_rank, max_rank);
  return use(fresh(shape, dtype()));
}

const Tensor& Proposal::shaped(const Shape& shape, DType dtype) {
  if (const Tensor* source = unread_source();
      source != nullptr && source->shape == shape && source->dtype == dtype)
    return use(wish_.source);
  if (builder_.theme().scale == Scale::tiled) return use(fresh(shape, dtype));
  std::string name;
  if (op_.role == Role::compute && percent(5)) name = alias(shape, dtype);
  if (name.empty() && op_.role == Role::compute && percent(30)) {
    name = existing(
        [&](const Tensor& tensor) { return tensor.shape == shape && tensor.dtype == dtype; });
  }
  // Where no earlier result may serve, this is the only way to an operand in the engine's memory.
  const bool may_compute = name.empty() && builder_.theme().scale != Scale::plain;
  if (may_compute && percent(op_.role == Role::compute ? 2 : 35)) name = computed(shape, dtype);
  return use(name.empty() ? fresh(shape, dtype) : name);
}

const Tensor& Proposal::divisor(const Shape& shape, DType dtype) {
  if (is_floating(dtype)) return shaped(shape, dtype);
  Instruction tensor = declaration(shape, dtype, true);
  if (percent(builder_.theme().wildness)) {
    List values(count(shape) > kMaxListed || percent(30) ? 1 : count(shape));
    for (Scalar& value : values) {
      while (real_of(value) == 0) value = scalar(dtype);
    }
    values.size() == 1 ? tensor.set("value", value_of(values[0])) : tensor.set("values", values);
  } else {
    tensor.set("fill", "nonzero");
    tensor.set("seed", between(0, 999));
  }
  return use(declare(std::move(tensor)));
}

const Tensor& Proposal::index(const Shape& shape, std::int64_t bound) {
  Instruction tensor = declaration(shape, DType::i64, true);
  // This is how a caller moves whole rows.
  if (shape.size() > 1 && builder_.theme().scale != Scale::plain && percent(15))
    set_placement(expanded_vector(random(), shape), shape, tensor);
  if (count(shape) > 0) {
    if (bound == 0) throw Abandoned();
    tensor.set("fill", "ints");
    tensor.set("seed", between(0, 999));
    tensor.set("high", percent(85) ? bound : between(1, bound));
  }
  return use(declare(std::move(tensor)));
}

const Tensor& Proposal::distinct_index(const Shape& shape, std::int64_t bound, std::int64_t dim) {
  if (wide_count(shape) > kMaxListed || count(shape) == 0) return index(shape, bound);
  Instruction tensor = declaration(shape, DType::i64, false);
  // Each lane is one shuffled run of indices, rotated by an amount of its own.
  Ints run(shape[dim]);
  std::iota(run.begin(), run.end(), 0);
  random().shuffle(run);
  const std::uint64_t salt = random().bits();
  Ints values;
  for_each_index(shape, [&](std::int64_t, Ints index) {
    const std::int64_t step = std::exchange(index[dim], 0);
    const auto lane = static_cast<std::uint64_t>(flat_index(index, shape));
    values.push_back((run[step] + Random(salt + lane).below(bound)) % bound);
  });
  tensor.set("values", list_of(values));
  return use(declare(std::move(tensor)));
}

const Tensor& Proposal::filled(const Shape& shape, DType dtype, std::string_view fill) {
  Instruction tensor = declaration(shape, dtype, false);
  if (count(shape) > 0) {
    tensor.set("fill", std::string(fill));
    tensor.set("seed", between(0, 999));
  }
  if (draws_leaf(dtype)) tensor.set("requires_grad", true);
  return use(declare(std::move(tensor)));
}

const Tensor& Proposal::listed(const Shape& shape, DType dtype, const Ints& values) {
  if (wide_count(shape) > Wide{4} * kMaxListed) throw Abandoned();
  Instruction tensor = declaration(shape, dtype, false);
  if (!values.empty()) tensor.set("values", list_of(values));
  return use(declare(std::move(tensor)));
}

void Proposal::differentiable() {
  // The latest result has the most lines behind it.
  use(existing([](const Tensor& tensor) { return tensor.requires_grad() && !tensor.is_leaf; }, 75));
}

}  // namespace strain::fuzz
