// The nn ops that slide a window over the last dims of [N,C,...] or [C,...].

#include <algorithm>

#include "fuzz/ops/products.h"
#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// How a window moves along one dim. A transposed convolution moves it over its result.
struct Axis {
  std::int64_t size;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
  std::int64_t steps = 0;

  /// Where a tap of the window falls. Outside [0, size) it is in the padding.
  Wide at(std::int64_t step, std::int64_t tap) const {
    return Wide{step} * stride - padding + Wide{tap} * dilation;
  }
};

struct Window {
  std::vector<Axis> axes;
  /// The products of the axes' kernels, sizes and steps.
  std::int64_t taps = 0;
  std::int64_t plane = 0;
  std::int64_t steps = 0;

  Shape all(std::int64_t Axis::* field) const {
    Shape values(axes.size());
    std::ranges::transform(axes, values.begin(), field);
    return values;
  }

  /// Some attribute is larger than any tensor can be.
  bool is_huge() const {
    return std::ranges::any_of(axes, [](const Axis& axis) {
      return std::max({axis.kernel, axis.stride, axis.dilation}) > kMaxElements;
    });
  }

  /// Calls `visit(tap, element of the plane)` for each tap that falls inside the plane.
  template <typename Visit>
  void each_tap(std::int64_t step, const Visit& visit) const {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      std::int64_t element = 0;
      std::int64_t scale = 1;
      std::int64_t steps_left = step;
      std::int64_t taps_left = tap;
      for (auto axis = axes.rbegin(); axis != axes.rend() && element >= 0; ++axis) {
        const Wide at = axis->at(steps_left % axis->steps, taps_left % axis->kernel);
        element = at >= 0 && at < axis->size ? element + static_cast<std::int64_t>(at) * scale : -1;
        scale *= axis->size;
        steps_left /= axis->steps;
        taps_left /= axis->kernel;
      }
      if (element >= 0) visit(tap, element);
    }
  }
};

/// One integer stands for all dims.
Ints per_dim(const Arguments& args, std::string_view key, std::size_t dims, const Ints& fallback) {
  if (!args.has(key)) return fallback;
  const Ints given = args.ints(key);
  return given.size() == 1 ? Ints(dims, given[0]) : given;
}

void count_steps(Axis& axis, bool ceil_mode) {
  const Wide room = axis.size + 2 * axis.padding - Wide{axis.dilation} * (axis.kernel - 1) - 1;
  undecided_unless(room >= 0 || !ceil_mode, "ceil_mode has to make room for the window");
  refuse_unless(room >= 0, "the window is larger than the padded input");
  axis.steps =
      static_cast<std::int64_t>((room + (ceil_mode ? axis.stride - 1 : 0)) / axis.stride + 1);
  // A window that ceil_mode adds must start inside the input or its left padding.
  if (ceil_mode && axis.at(axis.steps - 1, 0) >= axis.size) --axis.steps;
}

void turn_around(Axis& axis, std::int64_t extra) {
  refuse_unless(extra >= 0 && extra < std::max(axis.stride, axis.dilation),
                "the output padding is not less than the stride or the dilation");
  axis.steps = axis.size;
  const Wide size = axis.at(axis.steps - 1, axis.kernel - 1) + 1 - axis.padding + extra;
  undecided_unless(size > 0, "the padding leaves no result");
  limit_elements(size);
  axis.size = static_cast<std::int64_t>(size);
}

Window window_of(const Line& line, std::size_t dims, const Ints& kernel,
                 const Ints& default_stride) {
  const Arguments& args = line.args;
  const Shape& shape = line[0].shape;
  refuse_unless(shape.size() == dims + 1 || shape.size() == dims + 2,
                dims == 2 ? "the input is not [N,C,H,W] or [C,H,W]"
                          : "the input has not the window's dims after [N,C] or [C]");
  const auto first = shape.end() - static_cast<std::ptrdiff_t>(dims);
  undecided_unless(count(Shape(first - 1, shape.end())) > 0, "an image is empty");
  const Ints stride = per_dim(args, "stride", dims, default_stride);
  const Ints padding = per_dim(args, "padding", dims, {});
  const Ints dilation = per_dim(args, "dilation", dims, Ints(dims, 1));
  const Ints extra = per_dim(args, "output_padding", dims, Ints(dims, 0));
  for (const Ints* each : {&kernel, &stride, &padding, &dilation, &extra}) {
    undecided_unless(each->size() == dims,
                     "a window's attribute has neither one value nor one for each dim");
    for (const std::int64_t value : *each)
      refuse_unless(value >= (each == &padding || each == &extra ? 0 : 1),
                    "a window's attribute is too small");
  }
  // An engine may well make the padded input.
  if (std::ranges::max(padding) > kMaxElements)
    throw Illegal{Legality::off_limits, "the padding is huge"};
  Window window;
  for (std::size_t k = 0; k < dims; ++k) {
    Axis& axis = window.axes.emplace_back(
        Axis{shape[shape.size() - dims + k], kernel[k], stride[k], padding[k], dilation[k]});
    args.has("output_padding") ? turn_around(axis, extra[k])
                               : count_steps(axis, args.has("ceil_mode") && args.flag("ceil_mode"));
  }
  limit_elements(wide_count(kernel));
  window.taps = count(kernel);
  window.plane = count(window.all(&Axis::size));
  window.steps = count(window.all(&Axis::steps));
  return window;
}

std::int64_t channels_of(const Line& line, const Window& window) {
  return line[0].shape[line[0].shape.size() - window.axes.size() - 1];
}

void add_windowed(const Line& line, Plan& plan, const Window& window, std::int64_t channels,
                  std::int64_t channels_read) {
  Shape shape(line[0].shape.begin(), line[0].shape.end() - std::ssize(window.axes) - 1);
  shape.push_back(channels);
  for (const Axis& axis : window.axes)
    shape.push_back(line.args.has("output_padding") ? axis.size : axis.steps);
  plan.add(line[0].dtype, shape);
  if (window.is_huge()) {
    // Engines keep a window's attributes in 32 bits, and multiply them.
    plan.allow_refusal("a window's attribute is huge");
    plan.backward_is_partial = true;
  }
  plan.work = count(shape) * window.taps * channels_read;
}

Window conv_window(const Line& line, std::size_t dims) {
  const Shape& weight = line[1].shape;
  refuse_unless(weight.size() == dims + 2, dims == 2
                                               ? "the weight is not [out,in,H,W]"
                                               : "the weight has not two dims before the window's");
  return window_of(line, dims, Ints(weight.begin() + 2, weight.end()), {});
}

void conv_rule(const Line& line, Plan& plan, std::size_t dims, bool is_transposed) {
  leave_open_unless_one_dtype(line, plan);
  undecided_unless(line[1].count() > 0, "the weight is empty");
  const Window window = conv_window(line, dims);
  const Shape& weight = line[1].shape;
  const std::int64_t groups = line.args.integer("groups");
  refuse_unless(
      groups > 0 && weight[0] % groups == 0 &&
          (is_transposed ? weight[0] : Wide{weight[1]} * groups) == channels_of(line, window),
      "the channels do not fit the weight and the groups");
  const std::int64_t outputs = is_transposed ? weight[1] * groups : weight[0];
  refuse_unless(line.operands.size() < 3 || line[2].shape == Shape{outputs},
                "there must be one bias for each output channel");
  add_windowed(line, plan, window, outputs, is_transposed ? weight[0] / groups : weight[1]);
}

// An engine may multiply the zeros of the padding, or those between the inputs of a transposed
// convolution, by the weights. Or it may skip them.
Number conv_sum(const Evaluation& e, Numbers& terms, std::int64_t full_count, std::int64_t output,
                bool finite_weights) {
  const bool is_open = std::ssize(terms) < full_count && !finite_weights;
  const Number total = sum_with_bias(e.math, terms, e.in.size() == 3 ? &e.in[2][output] : nullptr);
  return is_open ? Number::unknown() : total;
}

void conv_formula(Evaluation& e, const Window& window) {
  const std::int64_t outputs = e.line[1].shape[0];
  const std::int64_t inputs = e.line[1].shape[1];
  const std::int64_t groups = e.line.args.integer("groups");
  const bool finite_weights = std::ranges::all_of(e.in[1], &Number::is_finite);
  const Products products(e, 0, inputs * window.taps);
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    const std::int64_t image = at / window.steps / outputs;
    const std::int64_t output = at / window.steps % outputs;
    const std::int64_t first_plane = (image * groups + output / (outputs / groups)) * inputs;
    terms.clear();
    window.each_tap(at % window.steps, [&](std::int64_t tap, std::int64_t element) {
      products.append(terms, {first_plane * window.plane + element, window.plane},
                      {output * inputs * window.taps + tap, window.taps}, inputs);
    });
    e.out[0][at] = conv_sum(e, terms, inputs * window.taps, output, finite_weights);
  }
}

// Engines multiply the matrices first, and then add up the taps in the tensor's own dtype.
void transposed_conv_formula(Evaluation& e, const Window& window) {
  const Math wide = e.math.wide();
  const std::int64_t groups = e.line.args.integer("groups");
  const std::int64_t inputs = e.line[1].shape[0] / groups;
  const std::int64_t outputs = e.line[1].shape[1];
  const bool finite_weights = std::ranges::all_of(e.in[1], &Number::is_finite);
  const Products products(e, 0, inputs * window.taps);
  const std::int64_t per_tap = products.terms_for(inputs);
  for (std::int64_t plane = 0; plane * window.plane < std::ssize(e.out[0]); ++plane) {
    const std::int64_t first_input = plane / outputs % groups * inputs;
    std::vector<Numbers> terms(window.plane);
    for (std::int64_t step = 0; step < window.steps; ++step) {
      window.each_tap(step, [&](std::int64_t tap, std::int64_t element) {
        products.append(
            terms[element], {plane / outputs * inputs * window.steps + step, window.steps},
            {(first_input * outputs + plane % outputs) * window.taps + tap, outputs * window.taps},
            inputs);
      });
    }
    for (std::int64_t element = 0; element < window.plane; ++element) {
      Numbers& all = terms[element];
      Numbers by_taps;
      for (auto first = all.begin(); first != all.end(); first += per_tap)
        by_taps.push_back(e.math.round(wide.sum(std::span(first, per_tap))).untracked());
      const std::int64_t output = plane % (outputs * groups);
      if (e.in.size() == 3) by_taps.push_back(e.in[2][output].untracked());
      e.out[0][plane * window.plane + element] = either(
          conv_sum(e, all, inputs * window.taps, output, finite_weights), e.math.sum(by_taps));
    }
  }
}

Window pool_window(const Line& line) {
  const Ints kernel = line.args.pair("kernel_size");
  return window_of(line, 2, kernel, kernel);
}

void pool_rule(const Line& line, Plan& plan) {
  const Window window = pool_window(line);
  for (const Axis& axis : window.axes) {
    plan.leave_open_unless(axis.padding <= axis.kernel / 2, Settled::dtype,
                           "the padding is over half the kernel");
  }
  add_windowed(line, plan, window, channels_of(line, window), 1);
}

void pool(Evaluation& e,
          const std::function<Number(const Window&, std::int64_t, const Numbers&)>& fold) {
  const Window window = pool_window(e.line);
  Numbers items;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    items.clear();
    window.each_tap(at % window.steps, [&](std::int64_t, std::int64_t element) {
      items.push_back(e.in[0][at / window.steps * window.plane + element]);
    });
    e.out[0][at] = fold(window, at % window.steps, items);
  }
}

void avg_pool_formula(Evaluation& e) {
  const bool counts_padding = e.line.args.flag("count_include_pad");
  const Math wide = e.math.wide();
  pool(e, [&](const Window& window, std::int64_t step, const Numbers& items) {
    // What ceil_mode adds beyond the padding is never counted.
    const auto covered = [](const Axis& axis, std::int64_t along) {
      return std::min(axis.kernel,
                      static_cast<std::int64_t>(axis.size + axis.padding - axis.at(along, 0)));
    };
    const std::int64_t columns = window.axes[1].steps;
    const std::int64_t divisor = counts_padding ? covered(window.axes[0], step / columns) *
                                                      covered(window.axes[1], step % columns)
                                                : std::ssize(items);
    const Number mean = wide.scale_down(wide.sum(items), {static_cast<Real>(divisor)});
    if (!e.math.contract().divides_by_reciprocal || !mean.is_finite()) return mean;
    // Each element may be scaled before it is added.
    Numbers terms;
    for (const Number& x : items)
      terms.push_back(wide.scale_down(x.untracked(), {static_cast<Real>(divisor)}));
    return widened(mean, wide.sum(terms).radius);
  });
}

enum class Slides : std::uint8_t { conv, transposed_conv, max_pool, avg_pool };

/// Sets a window's attributes for the last `dims` of `shape`, and gives its kernel.
Ints propose_window(Draft& d, const Shape& shape, int dims, Slides what) {
  const bool dilates = what != Slides::avg_pool;
  const bool pools = what >= Slides::max_pool;
  Ints kernel;
  Ints stride;
  Ints padding;
  Ints dilation;
  Ints extra;
  for (const std::int64_t size : std::span(shape).last(dims)) {
    // Now and then the window is wider than the image, and fits only with the padding.
    const std::int64_t overhang = d.percent(15) ? d.between(1, 2) : 0;
    const std::int64_t room = size + 2 * overhang;
    dilation.push_back(dilates && room > 2 && d.percent(overhang > 0 ? 50 : 25) ? d.between(2, 3)
                                                                                : 1);
    const std::int64_t widest = std::max<std::int64_t>((room - 1) / dilation.back() + 1, 1);
    kernel.push_back(std::min(widest, d.between(1, d.percent(80) ? 3 : 7)));
    padding.push_back(overhang > 0    ? overhang
                      : d.percent(50) ? 0
                                      : d.between(0, pools ? kernel.back() / 2 : 2));
    stride.push_back(d.percent(50) ? 1 : d.between(1, 3));
    extra.push_back(d.random().below(stride.back()));
    if (what == Slides::transposed_conv) continue;
    stride.back() = d.or_extreme(stride.back());
    if (dilates && kernel.back() == 1) dilation.back() = d.or_extreme(dilation.back());
  }
  // An upsampling layer mostly has one stride, and nothing else.
  if (what == Slides::transposed_conv && d.percent(30)) {
    d.set("stride", stride[0]);
    return kernel;
  }
  const auto set = [&](std::string_view key, const Ints& values) {
    const bool is_one = std::ranges::count(values, values[0]) == dims;
    d.set(key, is_one && d.percent(50) ? Value(values[0]) : Value(list_of(values)));
  };
  if (d.percent(70)) {
    set("stride", stride);
    if (what == Slides::transposed_conv && d.percent(50)) set("output_padding", extra);
  }
  set("padding", padding);
  if (dilates) set("dilation", dilation);
  if (pools) {
    set("kernel_size", kernel);
    d.toss("ceil_mode");
  }
  return kernel;
}

void propose_conv(Draft& d, int dims, bool is_transposed) {
  const Tensor& x = d.any(dims + 1, dims + 2);
  Shape weight =
      propose_window(d, x.shape, dims, is_transposed ? Slides::transposed_conv : Slides::conv);
  const std::int64_t channels = x.shape[x.rank() - dims - 1];
  std::int64_t groups = d.percent(60) ? 1 : d.random().pick<std::int64_t>({2, 3, channels});
  if (groups == 0 || channels % groups != 0) groups = 1;
  if (groups > 1) d.set("groups", groups);
  const std::int64_t outputs = groups * (groups > 1 ? d.between(1, 2) : d.size());
  weight.insert(weight.begin(), {is_transposed ? channels : outputs,
                                 (is_transposed ? outputs : channels) / groups});
  d.shaped(weight, x.dtype);
  if (d.percent(50)) d.shaped({outputs}, x.dtype);
}

Op conv(std::string_view name, int dims, bool is_transposed) {
  Op op = {
      .name = name,
      .min_operands = 2,
      .max_operands = 3,
      .parameters = {with_default("stride", Type::ints, 1), with_default("padding", Type::ints, 0),
                     with_default("dilation", Type::ints, 1),
                     with_default("groups", Type::integer, 1)},
      .dtypes = kFloats,
      .note = "The input, the weight, the bias",
      .rule = [=](const Line& line, Plan& plan) { conv_rule(line, plan, dims, is_transposed); },
      .formula =
          [=](Evaluation& e) {
            (is_transposed ? transposed_conv_formula : conv_formula)(e, conv_window(e.line, dims));
          },
      .propose = [=](Draft& d) { propose_conv(d, dims, is_transposed); },
      .multiplies = true};
  if (is_transposed) op.parameters.push_back(with_default("output_padding", Type::ints, 0));
  return op;
}

}  // namespace

std::vector<Op> window_ops() {
  const Parameter kernel = required("kernel_size", Type::ints);
  const Parameter stride = optional("stride", Type::ints);
  const Parameter padding = with_default("padding", Type::ints, 0);
  const Parameter dilation = with_default("dilation", Type::ints, 1);
  return {
      conv("conv1d", 1, false),
      conv("conv2d", 2, false),
      conv("conv3d", 3, false),
      conv("conv_transpose1d", 1, true),
      conv("conv_transpose2d", 2, true),
      conv("conv_transpose3d", 3, true),
      {.name = "max_pool2d",
       .parameters = {kernel, stride, padding, dilation, flag("ceil_mode", false)},
       .dtypes = kFloats,
       .rule = pool_rule,
       .formula =
           [](Evaluation& e) {
             pool(e, [&](const Window&, std::int64_t, const Numbers& items) {
               // PyTorch documents the padding as -inf, and a dilated window may hold nothing else.
               return items.empty() ? Number{-HUGE_VALL} : e.math.extreme(items, true, Ties::first);
             });
           },
       .propose = [](Draft& d) { propose_window(d, d.any(3, 4).shape, 2, Slides::max_pool); },
       .arithmetic = Arithmetic::none},
      {.name = "avg_pool2d",
       .parameters = {kernel, stride, padding, flag("ceil_mode", false),
                      flag("count_include_pad", true)},
       .dtypes = kFloats,
       .rule = pool_rule,
       .formula = avg_pool_formula,
       .propose =
           [](Draft& d) {
             propose_window(d, d.any(3, 4).shape, 2, Slides::avg_pool);
             d.toss("count_include_pad");
           },
       .is_linear = true},
  };
}

}  // namespace strain::fuzz
