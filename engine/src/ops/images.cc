// The ops that slide a window over images: convolution and pooling.

#include <fmt/core.h>

#include "autograd/call.h"
#include "base/arithmetic.h"
#include "kernels/bands.h"
#include "kernels/convolution.h"
#include "kernels/copy.h"
#include "kernels/reduce.h"
#include "kernels/windows.h"
#include "strain/ops/network.h"

namespace strain {

using namespace detail;

namespace {

/// Entry `axis` of an argument that holds one number for both axes, or one for each.
std::int64_t for_axis(const char* name, const Dims& values, std::size_t axis, std::int64_t least) {
  if (values.empty() || values.size() > 2) {
    refuse<ValueError>("a window's argument takes 1 or 2 numbers", {{name, to_string(values)}});
  }
  const std::int64_t value = values[values.size() == 1 ? 0 : axis];
  if (value < least) {
    refuse<ValueError>("a window's argument is too small",
                       {{name, fmt::format("{}, expected at least {}", to_string(values), least)}});
  }
  return value;
}

Window window_over(const Tensor& input, const Dims& kernel, const Dims& stride, const Dims& padding,
                   const Dims& dilation, bool ceil_mode) {
  require_float(input);
  if (input.dim() != 3 && input.dim() != 4) {
    refuse<ShapeError>("the input must be [N,C,H,W] or [C,H,W]", {about("input", input)});
  }
  const auto slide = [&](std::size_t axis) {
    Slide s{input.shape()[input.shape().size() - 2 + axis],
            for_axis("kernel", kernel, axis, 1),
            for_axis("stride", stride, axis, 1),
            for_axis("padding", padding, axis, 0),
            for_axis("dilation", dilation, axis, 1),
            0};
    const std::int64_t padded = saturating_add(s.size, saturating_mul(s.padding, 2));
    const std::int64_t span = saturating_add(saturating_mul(s.kernel - 1, s.dilation), 1);
    if (padded == kSaturated || span == kSaturated) {
      refuse<ValueError>("the padded size or the window's span overflows");
    }
    const std::int64_t room = padded - span;
    s.positions = room < 0 ? 0 : room / s.stride + 1;
    // In ceil mode one more window may hang over the end, unless it would start in the padding.
    if (ceil_mode && room > -s.stride && room % s.stride != 0) ++s.positions;
    if (ceil_mode && s.positions > ceil_div(s.size + s.padding, s.stride)) --s.positions;
    if (s.positions < 1) {
      refuse<ShapeError>(
          "the window is larger than the padded image",
          {about("input", input), {"window", fmt::format("spans {} of {}", span, padded)}});
    }
    return s;
  };
  return {slide(0), slide(1)};
}

Window pooling_window(const Tensor& input, const Dims& kernel, const Dims& stride,
                      const Dims& padding, const Dims& dilation, bool ceil_mode) {
  const Window window =
      window_over(input, kernel, stride.empty() ? kernel : stride, padding, dilation, ceil_mode);
  for (const Slide& slide : {window.down, window.across}) {
    if (slide.size == 0) refuse<ShapeError>("the image has no pixels", {about("input", input)});
    if (slide.padding > slide.kernel / 2) {
      refuse<ValueError>("the padding must be at most half the kernel size",
                         {{"padding", to_string(padding)}, {"kernel", to_string(kernel)}});
    }
  }
  return window;
}

/// [planes, height, width], in the compute dtype.
Tensor planes_of(const Tensor& images) {
  const std::size_t lead = images.shape().size() - 2;
  return reshaped(widened(images), {count_of(images.shape(), only(lead) - 1), images.shape()[lead],
                                    images.shape()[lead + 1]});
}

Dims result_shape(Dims shape, const Window& window) {
  shape[shape.size() - 2] = window.down.positions;
  shape.back() = window.across.positions;
  return shape;
}

/// The last `count` dims of a tensor.
DimSet last_dims(const Tensor& tensor, std::size_t count) {
  return ~DimSet{0} << (tensor.shape().size() - count);
}

/// `kernel` takes some planes in the form of `planes_of`.
Tensor pooled(const Tensor& input, const Window& window,
              FunctionRef<Tensor(const Tensor&)> kernel) {
  return by_rows(
      input, last_dims(input, 2), result_shape(input.shape(), window), input.dtype(),
      [&](const Tensor& rows) {
        return kernel(reshaped(rows, {rows.size(0), window.down.size, window.across.size}));
      });
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              const Dims& stride, const Dims& padding, const Dims& dilation, std::int64_t groups,
              Site site) {
  Call call("conv2d", site, {&input, &weight, bias ? &*bias : nullptr});
  require_same_dtype(input, weight);
  require_rank("weight", weight, 4);
  const Window window =
      window_over(input, weight.shape().slice(2, 4), stride, padding, dilation, false);
  const std::int64_t channels = input.size(-3);
  const std::int64_t filters = weight.size(0);
  if (groups < 1 || filters % groups != 0 || channels % groups != 0 ||
      channels / groups != weight.size(1)) {
    refuse<ShapeError>(
        "the channels do not fit the weight and the groups",
        {about("input", input), about("weight", weight), {"groups", std::to_string(groups)}});
  }
  if (bias) {
    require_same_dtype(input, *bias);
    if (bias->shape() != Dims(filters)) {
      refuse<ShapeError>("the bias must have one entry for each output channel",
                         {about("weight", weight), about("bias", *bias)});
    }
  }

  const Dims shape =
      result_shape(input.shape().replaced(input.shape().size() - 3, filters), window);
  checked_numel(shape);
  const Convolution conv{window, groups, channels / groups, filters / groups};
  const DimSet image = last_dims(input, 3);
  if (call.records()) {
    call.record([=, x = call.save_for(1, input), w = call.save_for(0, weight),
                 shapes = std::array{input.shape(), weight.shape(), Dims(filters)}](
                    const Tensor& grad, std::size_t i) {
      if (i == 2) return reshaped(sum_to(grad, {filters, 1, 1}, grad.dtype()), shapes[i]);
      const Tensor g = to_rows(grad, image);
      return reshaped(i == 0 ? gradient_of_images(conv, g, w.get())
                             : gradient_of_weight(conv, g, to_rows(x.get(), image)),
                      shapes[i]);
    });
  }
  return call.finish(by_rows(input, image, shape, input.dtype(), [&](const Tensor& rows) {
    return convolve(conv, rows, weight, bias);
  }));
}

Tensor max_pool2d(const Tensor& input, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode, Site site) {
  Call call("max_pool2d", site, {&input});
  const Window window = pooling_window(input, kernel_size, stride, padding, dilation, ceil_mode);
  if (call.records()) {
    call.record([window, x = call.save(input)](const Tensor& g, std::size_t) {
      return reshaped(window_max_gradient(planes_of(g), planes_of(x.get()), window),
                      x.get().shape());
    });
  }
  return call.finish(
      pooled(input, window, [&](const Tensor& planes) { return window_max(planes, window); }));
}

Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad, Site site) {
  Call call("avg_pool2d", site, {&input});
  const Window window = pooling_window(input, kernel_size, stride, padding, 1, ceil_mode);
  if (call.records()) {
    call.record([=, shape = input.shape()](const Tensor& g, std::size_t) {
      return reshaped(window_mean_gradient(planes_of(g), window, count_include_pad), shape);
    });
  }
  return call.finish(pooled(input, window, [&](const Tensor& planes) {
    return window_mean(planes, window, count_include_pad);
  }));
}

}  // namespace strain
