#include "kernels/windows.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/fold.h"
#include "kernels/launch.h"
#include "kernels/map.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// The taps [first, last) of one window position that fall inside the image. A kernel can be far
/// larger than the image, so nothing ever loops over the others.
struct Taps {
  Taps(const Slide& slide, std::int64_t position)
      : start(position * slide.stride - slide.padding),
        first(start < 0 ? ceil_div(-start, slide.dilation) : 0),
        last(start < slide.size
                 ? std::min(slide.kernel, ceil_div(slide.size - start, slide.dilation))
                 : 0),
        with_padding(std::min(slide.kernel, slide.size + slide.padding - start)) {}

  std::int64_t start;
  std::int64_t first;
  std::int64_t last;
  std::int64_t with_padding;
};

/// One position of the window on one plane.
struct Place {
  const Window& window;
  std::int64_t plane;
  std::int64_t position;
  Taps down;
  Taps across;

  std::int64_t positions() const { return window.down.positions * window.across.positions; }
  std::int64_t result() const { return plane * positions() + position; }

  double divisor(bool count_padding) const {
    const auto count = [&](const Taps& taps) {
      return static_cast<double>(count_padding ? taps.with_padding : taps.last - taps.first);
    };
    return count(down) * count(across);
  }

  /// Calls `body(pixel)` for each tap inside the image.
  template <class Body>
  void for_each_tap(const Body& body) const {
    for (std::int64_t y = down.first; y < down.last; ++y) {
      const std::int64_t row = plane * window.down.size + (down.start + y * window.down.dilation);
      for (std::int64_t x = across.first; x < across.last; ++x) {
        body(row * window.across.size + (across.start + x * window.across.dilation));
      }
    }
  }

  /// The pixel that holds the maximum, or -1 if a dilated window misses the image.
  template <class T>
  std::int64_t winner(const T* images) const {
    std::int64_t best = -1;
    for_each_tap([&](std::int64_t pixel) {
      if (best < 0 || images[pixel] > images[best] || kIsNan(images[pixel])) best = pixel;
    });
    return best;
  }
};

/// Calls `body(place, out, a, b)` at every place, with a new zeroed result of [planes, shape...].
template <class Body>
Tensor slide_over(const Tensor& a, const Tensor& b, const Window& window, const Dims& shape,
                  Body body) {
  const std::int64_t planes = a.shape()[0];
  Tensor out = filled(shape.inserted(0, planes), 0, a.dtype(), a.device());
  const std::int64_t cost =
      saturating_mul(saturating_mul(window.down.positions, window.across.positions),
                     saturating_mul(window.down.kernel, window.across.kernel));
  with_float_type(a.dtype(), [&]<class T>(T) {
    launch_each(out, {&a, &b}, planes, cost,
                [=, to = elements<T>(out), x = elements<const T>(a),
                 y = elements<const T>(b)](std::int64_t plane) {
                  std::int64_t position = 0;
                  for (std::int64_t r = 0; r < window.down.positions; ++r) {
                    const Taps down(window.down, r);
                    for (std::int64_t c = 0; c < window.across.positions; ++c) {
                      body(Place{window, plane, position++, down, {window.across, c}}, to, x, y);
                    }
                  }
                });
  });
  return out;
}

Dims image_shape(const Window& window) { return {window.down.size, window.across.size}; }
Dims pooled_shape(const Window& window) { return {window.down.positions, window.across.positions}; }

std::vector<Range> positions_inside(const Slide& slide) {
  std::vector<Range> ranges(slide.kernel);
  for (std::int64_t position = 0; position < slide.positions; ++position) {
    const Taps taps(slide, position);
    for (std::int64_t tap = taps.first; tap < taps.last; ++tap) {
      if (ranges[tap].count++ == 0) ranges[tap].first = position;
    }
  }
  return ranges;
}

std::int64_t pixel_at(const Slide& slide, std::int64_t position, std::int64_t tap) {
  return position * slide.stride - slide.padding + tap * slide.dilation;
}

/// Sets `count` elements of `to` to `f` of themselves and those of `from`. It asks for as many at
/// `next`, since the processor cannot foresee a jump to the next plane.
template <int Bytes, class T, class F>
STRAIN_INLINE inline void combine(Width<Bytes> /*width*/, T* to, std::int64_t to_step,
                                  const T* from, std::int64_t from_step, const T* next,
                                  std::int64_t count, F f) {
  constexpr int kLanes = Bytes / sizeof(T);
  if (to_step != 1 || from_step != 1 || count < kLanes) {
    for (std::int64_t i = 0; i < count; ++i)
      to[i * to_step] = f(to[i * to_step], from[i * from_step]);
    return;
  }
  // The last vector may overlap the one before, so it is read before that is written.
  const std::int64_t last = count - kLanes;
  const auto tail = f(load<kLanes>(to + last), load<kLanes>(from + last));
  for (std::int64_t i = 0; i < last; i += kLanes) {
    store(to + i, f(load<kLanes>(to + i), load<kLanes>(from + i)));
    __builtin_prefetch(next + i);
  }
  store(to + last, tail);
}

}  // namespace

Patches::Patches(const Window& window)
    : window_(window),
      down_(positions_inside(window.down)),
      across_(positions_inside(window.across)) {}

/// Calls `body(width, at, pixel, next, count)` for each run of the patches that lies inside its
/// image. The run's pixels are a stride apart, and `next` is a pixel that will be needed soon.
/// Unless it is null, `cleared` gets zeros just ahead of the runs.
template <class T, class Body>
void Patches::for_each_run(T* cleared, std::int64_t planes, Range rows, const Body& body) const {
  const std::int64_t size =
      window_.down.kernel * window_.across.kernel * rows.count * window_.across.positions;
  const auto walk = [=, down = window_.down, across = window_.across, downs = down_.data(),
                     acrosses = across_.data()](auto width, std::int64_t together) STRAIN_INLINE {
    const std::int64_t pixels = down.size * across.size;
    for (std::int64_t begin = 0; begin < planes; begin += together) {
      const std::int64_t end = begin + std::min(together, planes - begin);
      const std::int64_t ahead = std::min(together, planes - end) * pixels;
      if (cleared != nullptr) std::fill(cleared + begin * size, cleared + end * size, T{0});
      for (std::int64_t y = 0; y < down.kernel; ++y) {
        const std::int64_t top = std::max(downs[y].first, rows.first);
        const std::int64_t bottom =
            std::min(downs[y].first + downs[y].count, rows.first + rows.count);
        for (std::int64_t x = 0; x < across.kernel; ++x) {
          const auto [first, count] = acrosses[x];
          for (std::int64_t r = top; r < bottom && count > 0; ++r) {
            const std::int64_t at =
                ((y * across.kernel + x) * rows.count + r - rows.first) * across.positions + first;
            const std::int64_t pixel =
                pixel_at(down, r, y) * across.size + pixel_at(across, first, x);
            for (std::int64_t p = begin; p < end; ++p)
              body(width, p * size + at, p * pixels + pixel, p * pixels + pixel + ahead, count);
          }
        }
      }
    }
  };
  const auto kernel = [&](auto width) STRAIN_INLINE {
    const auto own = walk;  // No store can change this copy, so its numbers stay in registers.
    // Small planes are taken many at a time, so that they share the finding of each run.
    size < 256 ? own(width, 16) : own(width, 1);
  };
  vectorised(kernel, true);
}

template <class T>
void Patches::unfold(T* patches, const T* images, std::int64_t planes, Range rows) const {
  const auto copy = [=, stride = window_.across.stride](auto width, auto at, auto pixel, auto next,
                                                        auto count) STRAIN_INLINE {
    combine(width, patches + at, 1, images + pixel, stride, images + next, count,
            [](auto, auto x) STRAIN_INLINE { return x; });
  };
  const bool is_padded = window_.down.padding > 0 || window_.across.padding > 0;
  for_each_run(is_padded ? patches : nullptr, planes, rows, copy);
}

template <class T>
void Patches::fold(T* images, const T* patches, std::int64_t planes, Range rows) const {
  const auto add = [=, stride = window_.across.stride](auto width, auto at, auto pixel, auto next,
                                                       auto count) STRAIN_INLINE {
    combine(width, images + pixel, stride, patches + at, 1, images + next, count, kPlus);
  };
  for_each_run<T>(nullptr, planes, rows, add);
}

template void Patches::unfold(float*, const float*, std::int64_t, Range) const;
template void Patches::unfold(double*, const double*, std::int64_t, Range) const;
template void Patches::fold(float*, const float*, std::int64_t, Range) const;
template void Patches::fold(double*, const double*, std::int64_t, Range) const;

Tensor window_max(const Tensor& images, const Window& window) {
  return slide_over(images, images, window, pooled_shape(window),
                    []<class T>(const Place& at, T* out, const T* in, const T*) {
                      const std::int64_t best = at.winner(in);
                      out[at.result()] = best < 0 ? -std::numeric_limits<T>::infinity() : in[best];
                    });
}

Tensor window_max_gradient(const Tensor& grad, const Tensor& images, const Window& window) {
  return slide_over(grad, images, window, image_shape(window),
                    [](const Place& at, auto* out, auto* g, auto* in) {
                      const std::int64_t best = at.winner(in);
                      if (best >= 0) out[best] += g[at.result()];
                    });
}

Tensor window_mean(const Tensor& images, const Window& window, bool count_padding) {
  return slide_over(images, images, window, pooled_shape(window),
                    [=]<class T>(const Place& at, T* out, const T* in, const T*) {
                      double total = 0;
                      at.for_each_tap([&](auto pixel) { total += in[pixel]; });
                      out[at.result()] = static_cast<T>(total / at.divisor(count_padding));
                    });
}

Tensor window_mean_gradient(const Tensor& grad, const Window& window, bool count_padding) {
  return slide_over(grad, grad, window, image_shape(window),
                    [=]<class T>(const Place& at, T* out, const T* g, const T*) {
                      const auto share = static_cast<T>(g[at.result()] / at.divisor(count_padding));
                      at.for_each_tap([&](auto pixel) { out[pixel] += share; });
                    });
}

}  // namespace strain::detail
