// The nn ops that slide a window over the last two dims of [N,C,H,W] or [C,H,W].

#include <algorithm>
#include <array>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// How a window moves along one dim.
struct Axis {
  std::int64_t size;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
  std::int64_t steps = 0;

  /// Where a tap of the window falls. Outside [0, size) it is in the padding.
  std::int64_t at(std::int64_t step, std::int64_t tap) const {
    return step * stride - padding + tap * dilation;
  }
};

struct Window {
  std::array<Axis, 2> axes;

  std::int64_t taps() const { return axes[0].kernel * axes[1].kernel; }
  std::int64_t plane() const { return axes[0].size * axes[1].size; }
  std::int64_t steps() const { return axes[0].steps * axes[1].steps; }
  /// Some attribute is larger than any tensor can be.
  bool is_huge() const {
    return std::ranges::any_of(axes, [](const Axis& axis) {
      return std::max({axis.kernel, axis.stride, axis.dilation}) > kMaxElements;
    });
  }

  /// Calls `visit(tap, element of the plane)` for each tap that falls inside the plane.
  template <typename Visit>
  void each_tap(std::int64_t step, const Visit& visit) const {
    for (std::int64_t tap = 0; tap < taps(); ++tap) {
      const std::int64_t y = axes[0].at(step / axes[1].steps, tap / axes[1].kernel);
      const std::int64_t x = axes[1].at(step % axes[1].steps, tap % axes[1].kernel);
      if (y >= 0 && y < axes[0].size && x >= 0 && x < axes[1].size)
        visit(tap, y * axes[1].size + x);
    }
  }
};

Window window_of(const Line& line, const Ints& kernel, const Ints& default_stride) {
  const Arguments& args = line.args;
  const Tensor& x = line[0];
  refuse_unless(x.rank() == 3 || x.rank() == 4, "the input is not [N,C,H,W] or [C,H,W]");
  undecided_unless(count(Shape(x.shape.end() - 3, x.shape.end())) > 0, "an image is empty");
  const Ints stride = args.has("stride") ? args.pair("stride") : default_stride;
  const Ints padding = args.pair("padding");
  const Ints dilation = args.has("dilation") ? args.pair("dilation") : Ints{1, 1};
  const bool ceil_mode = args.has("ceil_mode") && args.flag("ceil_mode");
  for (const Ints* pair : {&kernel, &stride, &padding, &dilation}) {
    undecided_unless(pair->size() == 2, "a window's attribute has neither one value nor two");
    for (const std::int64_t value : *pair) {
      refuse_unless(value >= (pair == &padding ? 0 : 1), "a window's attribute is too small");
    }
  }
  // An engine may well make the padded input.
  if (std::ranges::max(padding) > kMaxElements)
    throw Illegal{Legality::off_limits, "the padding is huge"};
  Window window{};
  for (std::size_t k = 0; k < 2; ++k) {
    Axis& axis =
        window.axes[k] = {x.shape[x.rank() - 2 + k], kernel[k], stride[k], padding[k], dilation[k]};
    const Wide room = axis.size + 2 * axis.padding - Wide{axis.dilation} * (axis.kernel - 1) - 1;
    undecided_unless(room >= 0 || !ceil_mode, "ceil_mode has to make room for the window");
    refuse_unless(room >= 0, "the window is larger than the padded input");
    axis.steps =
        static_cast<std::int64_t>((room + (ceil_mode ? axis.stride - 1 : 0)) / axis.stride + 1);
    // A window that ceil_mode adds must start inside the input or its left padding.
    if (ceil_mode && axis.at(axis.steps - 1, 0) >= axis.size) --axis.steps;
  }
  limit_elements(window.taps());
  return window;
}

void add_windowed(const Line& line, Plan& plan, const Window& window, std::int64_t channels,
                  std::int64_t channels_read) {
  Shape shape(line[0].shape.begin(), line[0].shape.end() - 3);
  shape.insert(shape.end(), {channels, window.axes[0].steps, window.axes[1].steps});
  plan.add(line[0].dtype, shape);
  if (window.is_huge()) {
    // Engines keep a window's attributes in 32 bits, and multiply them.
    plan.allow_refusal("a window's attribute is huge");
    plan.backward_is_partial = true;
  }
  plan.work = count(shape) * window.taps() * channels_read;
}

Window conv_window(const Line& line) {
  refuse_unless(line[1].rank() == 4, "the weight is not [out,in,H,W]");
  return window_of(line, {line[1].shape[2], line[1].shape[3]}, {});
}

void conv_rule(const Line& line, Plan& plan) {
  leave_open_unless_one_dtype(line, plan);
  undecided_unless(line[1].count() > 0, "the weight is empty");
  const Window window = conv_window(line);
  const Shape& weight = line[1].shape;
  const std::int64_t groups = line.args.integer("groups");
  refuse_unless(groups > 0 && weight[0] % groups == 0 &&
                    Wide{weight[1]} * groups == line[0].shape[line[0].rank() - 3],
                "the channels do not fit the weight and the groups");
  refuse_unless(line.operands.size() < 3 || line[2].shape == Shape{weight[0]},
                "there must be one bias for each output channel");
  add_windowed(line, plan, window, weight[0], weight[1]);
}

void conv_formula(Evaluation& e) {
  const Window window = conv_window(e.line);
  const Math wide = e.math.wide();
  const std::int64_t outputs = e.line[1].shape[0];
  const std::int64_t inputs = e.line[1].shape[1];
  const std::int64_t groups = e.line.args.integer("groups");
  const bool finite_weights = std::all_of(e.in[1].begin(), e.in[1].end(),
                                          [](const Number& weight) { return weight.is_finite(); });
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    const std::int64_t image = at / window.steps() / outputs;
    const std::int64_t output = at / window.steps() % outputs;
    const std::int64_t first_plane = (image * groups + output / (outputs / groups)) * inputs;
    terms.clear();
    for (std::int64_t input = 0; input < inputs; ++input) {
      window.each_tap(at % window.steps(), [&](std::int64_t tap, std::int64_t element) {
        terms.push_back(wide.mul(e.in[0][(first_plane + input) * window.plane() + element],
                                 e.in[1][(output * inputs + input) * window.taps() + tap]));
      });
    }
    // An engine may multiply the padding's zeros by the weights, or skip them.
    const bool padded = std::ssize(terms) < inputs * window.taps();
    Number total = wide.sum(terms);
    if (e.in.size() == 3) {
      // The bias may be added to the rounded sum, or be where the sum starts.
      total = e.math.add(e.math.round(total), e.in[2][output]);
      terms.push_back(e.in[2][output]);
      total.radius = std::max(total.radius, wide.sum(terms).radius);
    }
    e.out[0][at] = padded && !finite_weights ? Number::unknown() : total;
  }
}

Window pool_window(const Line& line) {
  const Ints kernel = line.args.pair("kernel_size");
  return window_of(line, kernel, kernel);
}

void pool_rule(const Line& line, Plan& plan) {
  const Window window = pool_window(line);
  for (const Axis& axis : window.axes) {
    plan.leave_open_unless(axis.padding <= axis.kernel / 2, Settled::dtype,
                           "the padding is over half the kernel");
  }
  add_windowed(line, plan, window, line[0].shape[line[0].rank() - 3], 1);
}

void pool(Evaluation& e,
          const std::function<Number(const Window&, std::int64_t, const Numbers&)>& fold) {
  const Window window = pool_window(e.line);
  Numbers items;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    items.clear();
    window.each_tap(at % window.steps(), [&](std::int64_t, std::int64_t element) {
      items.push_back(e.in[0][at / window.steps() * window.plane() + element]);
    });
    e.out[0][at] = fold(window, at % window.steps(), items);
  }
}

void avg_pool_formula(Evaluation& e) {
  const bool counts_padding = e.line.args.flag("count_include_pad");
  const Math wide = e.math.wide();
  pool(e, [&](const Window& window, std::int64_t step, const Numbers& items) {
    // What ceil_mode adds beyond the padding is never counted.
    const auto covered = [](const Axis& axis, std::int64_t along) {
      return std::min(axis.kernel, axis.size + axis.padding - axis.at(along, 0));
    };
    const std::int64_t columns = window.axes[1].steps;
    const std::int64_t divisor = counts_padding ? covered(window.axes[0], step / columns) *
                                                      covered(window.axes[1], step % columns)
                                                : std::ssize(items);
    return wide.scale_down(wide.sum(items), {static_cast<Real>(divisor)});
  });
}

/// Sets a window's attributes for `x`, and gives its kernel.
Ints propose_window(Draft& d, const Tensor& x, bool dilates, bool pools) {
  Ints kernel;
  Ints stride;
  Ints padding;
  Ints dilation;
  for (const std::int64_t size : {x.shape[x.rank() - 2], x.shape.back()}) {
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
    stride.push_back(d.or_extreme(d.percent(50) ? 1 : d.between(1, 3)));
    if (dilates && kernel.back() == 1) dilation.back() = d.or_extreme(dilation.back());
  }
  const auto set_pair = [&](std::string_view key, const Ints& pair) {
    d.set(key, pair[0] == pair[1] && d.percent(50) ? Value(pair[0]) : Value(list_of(pair)));
  };
  if (d.percent(70)) set_pair("stride", stride);
  set_pair("padding", padding);
  if (dilates) set_pair("dilation", dilation);
  if (pools) {
    set_pair("kernel_size", kernel);
    d.toss("ceil_mode");
  }
  return kernel;
}

void propose_conv(Draft& d) {
  const Tensor& x = d.any(3, 4);
  const Ints kernel = propose_window(d, x, true, false);
  const std::int64_t channels = x.shape[x.rank() - 3];
  std::int64_t groups = d.percent(60) ? 1 : d.random().pick<std::int64_t>({2, 3, channels});
  if (groups == 0 || channels % groups != 0) groups = 1;
  if (groups > 1) d.set("groups", groups);
  const std::int64_t outputs = groups * (groups > 1 ? d.between(1, 2) : d.size());
  d.shaped({outputs, channels / groups, kernel[0], kernel[1]}, x.dtype);
  if (d.percent(50)) d.shaped({outputs}, x.dtype);
}

}  // namespace

std::vector<Op> window_ops() {
  const Parameter kernel = required("kernel_size", Type::ints);
  const Parameter stride = optional("stride", Type::ints);
  const Parameter padding = with_default("padding", Type::ints, 0);
  const Parameter dilation = with_default("dilation", Type::ints, 1);
  return {
      {.name = "conv2d",
       .min_operands = 2,
       .max_operands = 3,
       .parameters = {with_default("stride", Type::ints, 1), padding, dilation,
                      with_default("groups", Type::integer, 1)},
       .dtypes = kFloats,
       .note = "The input, the weight, the bias",
       .rule = conv_rule,
       .formula = conv_formula,
       .propose = propose_conv},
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
       .propose = [](Draft& d) { propose_window(d, d.any(3, 4), true, true); },
       .arithmetic = Arithmetic::none},
      {.name = "avg_pool2d",
       .parameters = {kernel, stride, padding, flag("ceil_mode", false),
                      flag("count_include_pad", true)},
       .dtypes = kFloats,
       .rule = pool_rule,
       .formula = avg_pool_formula,
       .propose =
           [](Draft& d) {
             propose_window(d, d.any(3, 4), false, true);
             d.toss("count_include_pad");
           },
       .is_linear = true},
  };
}

}  // namespace strain::fuzz
