// The ops that move elements without arithmetic.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

void same_elements(Evaluation& e) { e.out[0] = e.in[0]; }

/// PyTorch documents that `contiguous` and `to` return their operand when they have nothing to do.
void itself_if(bool nothing_to_do, const Line& line, Plan& plan) {
  if (!nothing_to_do) return;
  plan.aliasing = Aliasing::either;
  plan.results[0].positions = line[0].positions;
}

/// Fills the result from the first operand. `locate` turns a result index into the operand's.
void rearrange(Evaluation& e, const std::function<void(Ints&)>& locate) {
  const Shape& shape = e.line[0].shape;
  Ints source;
  for_each_index(shape, [&](std::int64_t flat, const Ints& index) {
    locate(source = index);
    e.out[0][flat] = e.in[0][flat_index(source, shape)];
  });
}

void cat_rule(const Line& line, Plan& plan) {
  refuse_unless(line[0].rank() > 0, "a 0-dim tensor has no dim to join along");
  const std::int64_t dim = dim_of(line);
  Shape shape = line[0].shape;
  std::int64_t total = 0;
  for (const Tensor* operand : line.operands) {
    refuse_unless(operand->rank() == line[0].rank(), "the ranks differ");
    total += shape[dim] = operand->shape[dim];
    refuse_unless(operand->shape == shape, "the shapes differ outside the joined dim");
  }
  shape[dim] = total;
  plan.add(common_dtype(line.operands), shape);
}

void stack_rule(const Line& line, Plan& plan) {
  Shape shape = line[0].shape;
  for (const Tensor* operand : line.operands)
    refuse_unless(operand->shape == shape, "the shapes differ");
  const std::int64_t dim = wrap_dim(line.args.integer("dim"), line[0].rank() + 1);
  shape.insert(shape.begin() + dim, std::ssize(line.operands));
  plan.add(common_dtype(line.operands), shape);
}

// For each index of the dims before the joined one, every operand gives its next block in turn.
void join(Evaluation& e) {
  const Shape& shape = e.plan.results[0].shape;
  const std::int64_t dim = wrap_dim(e.line.args.integer("dim"), std::ssize(shape));
  const std::int64_t blocks = count(Shape(shape.begin(), shape.begin() + dim));
  auto next = e.out[0].begin();
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (const Numbers& operand : e.in) {
      const std::int64_t length = std::ssize(operand) / blocks;
      next = std::copy_n(operand.begin() + block * length, length, next);
    }
  }
}

void mirror(Ints& index, const Shape& shape, const std::vector<bool>& flipped) {
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (flipped[dim]) index[dim] = shape[dim] - 1 - index[dim];
  }
}

void roll_rule(const Line& line, Plan& plan) {
  const Ints dims = line.args.ints("dims");
  refuse_unless(line.args.ints("shifts").size() == std::max<std::size_t>(dims.size(), 1),
                "there must be one shift for each dim");
  undecided_unless(dims.empty() || line[0].rank() > 0, "a 0-dim tensor has no dim to roll");
  for (const std::int64_t dim : dims) wrap_dim(dim, line[0].rank());
  for (const std::int64_t shift : line.args.ints("shifts")) allow_refusal_if_huge(shift, plan);
  like_input(line, plan);
  // A dim may be named any number of times, and each is a pass over the elements.
  if (std::ssize(dims) > line[0].rank()) plan.work = line[0].count() * std::ssize(dims);
}

void roll_formula(Evaluation& e) {
  const Ints shifts = e.line.args.ints("shifts");
  const Ints dims = e.line.args.ints("dims");
  const Tensor& x = e.line[0];
  const auto source = [](std::int64_t at, std::int64_t shift, std::int64_t size) {
    return (at - shift % size + size) % size;
  };
  if (dims.empty()) {
    for (std::int64_t at = 0; at < x.count(); ++at) {
      e.out[0][at] = e.in[0][source(at, shifts[0], x.count())];
    }
    return;
  }
  rearrange(e, [&](Ints& index) {
    for (std::size_t k = 0; k < dims.size(); ++k) {
      const std::int64_t dim = wrap_dim(dims[k], x.rank());
      index[dim] = source(index[dim], shifts[k], x.shape[dim]);
    }
  });
}

void propose_roll(Draft& d) {
  const Tensor& x = d.any();
  const Ints dims = x.rank() > 0 && d.percent(80) ? d.dims(x.rank()) : Ints();
  Ints shifts(std::max<std::size_t>(dims.size(), 1));
  for (std::int64_t& shift : shifts) shift = d.or_extreme(d.between(-9, 9));
  d.set("shifts", list_of(shifts));
  if (!dims.empty()) d.set("dims", list_of(dims));
}

Op triangle(std::string_view name, bool upper) {
  return {.name = name,
          .parameters = {with_default("diagonal", Type::integer, 0)},
          .forms = kEveryForm,
          .dtypes = kAnyDType,
          .rule =
              [](const Line& line, Plan& plan) {
                refuse_unless(line[0].rank() >= 2, "it needs a matrix");
                like_input(line, plan);
              },
          .formula =
              [upper](Evaluation& e) {
                const std::int64_t diagonal = e.line.args.integer("diagonal");
                for_each_index(e.line[0].shape, [&](std::int64_t flat, const Ints& index) {
                  const std::int64_t above = index.back() - index[index.size() - 2];
                  if (upper ? above >= diagonal : above <= diagonal) e.out[0][flat] = e.in[0][flat];
                });
              },
          .propose =
              [](Draft& d) {
                d.any(2);
                if (d.percent(70)) d.set("diagonal", d.or_extreme(d.between(-3, 3)));
              },
          .signed_zero = true,
          .elementwise = true};
}

}  // namespace

std::vector<Op> copy_ops() {
  return {
      {.name = "contiguous",
       .dtypes = kStorable,
       .rule =
           [](const Line& line, Plan& plan) {
             like_input(line, plan);
             itself_if(is_contiguous(line[0].positions), line, plan);
             plan.result_is_contiguous = true;
           },
       .formula = same_elements,
       .propose = [](Draft& d) { d.any(); },
       .signed_zero = true},
      {.name = "clone",
       .dtypes = kStorable,
       .rule = like_input,
       .formula = same_elements,
       .propose = [](Draft& d) { d.any(); },
       .signed_zero = true},
      {.name = "copy",
       .min_operands = 2,
       .forms = kOnlyInPlace,
       .dtypes = kStorable,
       .rule =
           [](const Line& line, Plan& plan) {
             plan.add(line[0].dtype, broadcast(line[0].shape, line[1].shape));
             plan.only_converts = true;
           },
       .formula =
           [](Evaluation& e) {
             const Positions sources = broadcast_sources(e.line[1].shape, e.line[0].shape);
             for (std::size_t at = 0; at < sources.size(); ++at)
               e.out[0][at] = e.in[1][sources[at]];
           },
       .propose =
           [](Draft& d) {
             const Tensor& x = d.any();
             d.shaped(d.narrower(x.shape), d.percent(60) ? x.dtype : d.any_dtype());
           },
       .signed_zero = true,
       .elementwise = true,
       .rounds = true},
      {.name = "fill",
       .parameters = {required("value", Type::number)},
       .forms = kOnlyInPlace,
       .dtypes = kAnyDType,
       .rule =
           [](const Line& line, Plan& plan) {
             leave_open_unless_fits(line.args.scalar("value"), line[0].dtype, plan);
             like_input(line, plan);
             plan.uniform_result = true;
           },
       .formula =
           [](Evaluation& e) { std::fill(e.out[0].begin(), e.out[0].end(), constant(e, "value")); },
       .propose = [](Draft& d) { d.set("value", value_of(d.scalar(d.any().dtype))); },
       .signed_zero = true,
       .elementwise = true},
      {.name = "to",
       .parameters = {required("dtype", Type::dtype)},
       .dtypes = kStorable,
       .rule =
           [](const Line& line, Plan& plan) {
             plan.add(line.args.dtype("dtype"), line[0].shape);
             plan.only_converts = true;
             itself_if(plan.compute == line[0].dtype, line, plan);
           },
       .formula = same_elements,
       .propose =
           [](Draft& d) {
             d.any();
             d.set("dtype", std::string(name_of(d.any_dtype())));
           },
       .signed_zero = true,
       .rounds = true},
      {.name = "cat",
       .max_operands = Op::kMany,
       .parameters = {with_default("dim", Type::integer, 0)},
       .forms = kWithOut,
       .dtypes = kAnyDType,
       .rule = cat_rule,
       .formula = join,
       .propose =
           [](Draft& d) {
             const Tensor& x = d.any(1);
             const std::int64_t dim = d.dim("dim", x.rank());
             Shape shape = x.shape;
             for (std::int64_t more = d.between(0, 3); more > 0; --more) {
               if (d.percent(60)) shape[dim] = d.size();
               d.shaped(shape, d.partner(x.dtype));
             }
           },
       .signed_zero = true},
      {.name = "stack",
       .max_operands = Op::kMany,
       .parameters = {with_default("dim", Type::integer, 0)},
       .forms = kWithOut,
       .dtypes = kAnyDType,
       .rule = stack_rule,
       .formula = join,
       .propose =
           [](Draft& d) {
             const Tensor& x = d.any(0, 4);
             d.dim("dim", x.rank() + 1);
             for (std::int64_t more = d.between(0, 3); more > 0; --more) {
               d.shaped(x.shape, d.partner(x.dtype));
             }
           },
       .signed_zero = true},
      {.name = "flip",
       .parameters = {required("dims", Type::ints)},
       .dtypes = kAnyDType,
       .rule =
           [](const Line& line, Plan& plan) {
             const std::vector<bool> flipped = dim_set(line.args.ints("dims"), line[0].rank());
             like_input(line, plan);
             if (!line.contract.flips_as_view) return;
             plan.aliasing = Aliasing::view;
             for_each_index(line[0].shape, [&](std::int64_t, Ints index) {
               mirror(index, line[0].shape, flipped);
               plan.results[0].positions.push_back(
                   line[0].positions[flat_index(index, line[0].shape)]);
             });
           },
       .formula =
           [](Evaluation& e) {
             const Shape& shape = e.line[0].shape;
             const std::vector<bool> flipped = dim_set(e.line.args.ints("dims"), std::ssize(shape));
             rearrange(e, [&](Ints& index) { mirror(index, shape, flipped); });
           },
       .propose = [](Draft& d) { d.set("dims", list_of(d.dims(d.any().rank()))); },
       .signed_zero = true},
      {.name = "roll",
       .parameters = {required("shifts", Type::ints), optional("dims", Type::ints)},
       .dtypes = kAnyDType,
       .rule = roll_rule,
       .formula = roll_formula,
       .propose = propose_roll,
       .signed_zero = true},
      triangle("tril", false),
      triangle("triu", true),
  };
}

}  // namespace strain::fuzz
