// The lines that are not computations: making and dropping tensors, gradients, threads and caches.

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/model/fill.h"
#include "fuzz/ops/huge.h"
#include "fuzz/ops/rules.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

void check_data(const Arguments& args, DType dtype, std::int64_t elements) {
  const bool has_values = args.has("values");
  const bool has_value = args.has("value");
  const int sources = int{has_values} + int{has_value} + int{args.has("fill")};
  always_refuse_unless(sources == 1 || (sources == 0 && elements == 0),
                       "a tensor takes its data from exactly one of values=, value= and fill=");
  const auto check = [&](const Scalar& scalar) {
    const Real value = real_of(scalar);
    always_refuse_unless(
        fits(value, dtype) || (is_floating(dtype) && std::isfinite(rounded(value, dtype))),
        "a value does not fit the dtype");
  };
  if (has_value) check(args.scalar("value"));
  if (has_values) {
    always_refuse_unless(std::ssize(args.list("values")) == elements,
                         "the number of values is not the number of elements in the shape");
    std::for_each(args.list("values").begin(), args.list("values").end(), check);
  }
  if (args.has("high")) {
    always_refuse_unless(args.has("fill") && args.word("fill") == "ints",
                         "high= goes with fill=ints");
    always_refuse_unless(args.integer("high") > 0, "high= must be positive");
    check(args.integer("high") - 1);
  }
}

/// For a layout whose shape is within the limits.
void place(const Arguments& args, Layout& layout) {
  layout.strides = args.has("strides") ? args.ints("strides") : contiguous_strides(layout.shape);
  layout.offset = args.integer("offset");
}

void tensor_rule(const Line& line, Plan& plan) {
  const Arguments& args = line.args;
  const DType dtype = args.dtype("dtype");
  Layout& layout = plan.declared = {dtype, args.ints("shape"), {}, 0};
  const Shape& shape = layout.shape;
  if (std::all_of(shape.begin(), shape.end(), [](std::int64_t size) { return size >= 0; })) {
    limit_elements(wide_count(shape));
  }
  plan.add(dtype, shape);
  place(args, layout);
  always_refuse_unless(layout.strides.size() == shape.size(),
                       "there must be one stride for each dim");
  for (const std::int64_t stride : layout.strides)
    always_refuse_unless(stride >= 0, "a stride is negative");
  always_refuse_unless(layout.offset >= 0, "the offset is negative");
  const Wide storage = extent(shape, layout.strides, layout.offset);
  limit_elements(storage);
  always_refuse_unless(is_floating(dtype) || !args.flag("requires_grad"),
                       "only a floating tensor can require grad");
  always_refuse_unless(!is_f8(dtype) || !args.flag("requires_grad"), "an f8 cannot require grad");
  check_data(args, dtype, count(shape));
  judge_huge_declaration(args, layout);
  plan.work = std::max<std::int64_t>(static_cast<std::int64_t>(storage) - count(shape), 0);
}

void backward_rule(const Line& line, Plan& /*plan*/) {
  always_refuse_unless(line[0].requires_grad(), "the root does not require grad");
  if (line.operands.size() == 1) {
    return always_refuse_unless(line[0].count() == 1,
                                "a root of several elements needs a cotangent");
  }
  undecided_unless(line[0].dtype == line[1].dtype, "the dtypes differ");
  undecided_unless(line[0].shape == line[1].shape, "the cotangent's shape is not the root's");
  undecided_unless(!line[1].requires_grad(), "the cotangent requires grad");
}

void threads_rule(const Line& line, Plan& /*plan*/) {
  const std::int64_t threads = line.args.integer("n");
  if (threads < 1 || threads > kMaxThreads) {
    throw OverLimit{fmt::format("the thread count must be from 1 to {}", kMaxThreads)};
  }
}

}  // namespace

Layout declared_layout(const Arguments& args) {
  Layout layout{args.dtype("dtype"), args.ints("shape"), {}, 0};
  place(args, layout);
  return layout;
}

void store_declared_data(const Arguments& args, const Tensor& tensor, std::byte* storage) {
  const auto store_each = [&](const auto& value_at) {
    for (std::int64_t index = 0; index < tensor.count(); ++index) {
      store(value_at(index), storage, tensor.positions[index], tensor.dtype);
    }
  };
  Random random(static_cast<std::uint64_t>(args.integer("seed")));
  if (args.has("values")) {
    store_each(
        [&values = args.list("values")](std::int64_t index) { return real_of(values[index]); });
  } else if (args.has("value")) {
    store_each([value = PackedReal(real_of(args.scalar("value")))](std::int64_t) { return value; });
  } else if (args.has("high")) {
    store_each([&, high = args.integer("high")](std::int64_t) { return random.below(high); });
  } else if (args.has("fill")) {
    store_each([&, fill = fill_named(args.word("fill"))](std::int64_t index) {
      return fill(random, tensor.dtype, {tensor.shape, index});
    });
  }
}

std::vector<Op> statement_ops() {
  return {
      {.name = "tensor",
       .role = Role::create,
       .min_operands = 0,
       .parameters = {{"dtype", Type::dtype, false, "f32"},
                      required("shape", Type::ints),
                      optional("strides", Type::ints),
                      with_default("offset", Type::integer, 0),
                      optional("values", Type::list),
                      optional("value", Type::number),
                      {"fill", Type::word, false, std::nullopt, fill_names()},
                      with_default("seed", Type::integer, 0),
                      optional("high", Type::integer),
                      flag("requires_grad", false),
                      with_default("gap", Type::integer, 0),
                      with_default("lead", Type::integer, 0)},
       .dtypes = kAnyDType,
       .rule = tensor_rule},
      {.name = "backward",
       .role = Role::backward,
       .max_operands = 2,
       .parameters = {flag("retain_graph", false)},
       .max_results = 0,
       .dtypes = kAnyDType,
       .rule = backward_rule,
       .propose =
           [](Draft& d) {
             d.differentiable();
             const Tensor& root = d.operand(0);
             if (root.count() != 1 || d.percent(30)) d.shaped(root.shape, root.dtype);
             if (d.percent(50)) d.set("retain_graph", true);
           }},
      {.name = "grad",
       .role = Role::grad,
       .dtypes = kAnyDType,
       .rule =
           [](const Line& line, Plan& plan) {
             if (!line[0].is_leaf) {
               throw Illegal{Legality::off_limits,
                             "only a tensor made with requires_grad=true has a grad"};
             }
             like_input(line, plan);
             plan.detaches = true;
           }},
      {.name = "drop",
       .role = Role::drop,
       .max_results = 0,
       .dtypes = kAnyDType,
       .rule = [](const Line&, Plan&) {},
       .propose = [](Draft& d) { d.any(); }},
      {.name = "set_num_threads",
       .role = Role::threads,
       .min_operands = 0,
       .parameters = {required("n", Type::integer)},
       .max_results = 0,
       .dtypes = kAnyDType,
       .rule = threads_rule,
       .propose = [](Draft& d) { d.set("n", d.between(1, 4)); }},
      {.name = "clear_cache",
       .role = Role::cache,
       .min_operands = 0,
       .max_results = 0,
       .dtypes = kAnyDType,
       .rule = [](const Line&, Plan&) {},
       .propose = [](Draft&) {}},
  };
}

}  // namespace strain::fuzz
