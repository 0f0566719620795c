#pragma once

// Kernels that slide a window over images. They take and give contiguous arrays of f32 or f64,
// with one image plane in each entry of the first dim. Each `_gradient` kernel is its partner's
// transpose, and gives [planes, height, width].

#include <cstdint>
#include <vector>

#include "kernels/bands.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

/// How a window moves along one axis. The padded size and the window's span fit in 64 bits.
struct Slide {
  std::int64_t size;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation;
  std::int64_t positions;
};

struct Window {
  Slide down;
  Slide across;
};

/// Moves elements between dense planes and their patches at some rows of the window's positions.
/// The patches are [planes, kernel height, kernel width, rows, positions across].
class Patches {
 public:
  explicit Patches(const Window& window);

  /// Writes the patches, with 0 for padding.
  template <class T>
  void unfold(T* patches, const T* images, std::int64_t planes, Range rows) const;

  /// Adds each element of the patches to the pixel that it stands for.
  template <class T>
  void fold(T* images, const T* patches, std::int64_t planes, Range rows) const;

 private:
  template <class T, class Body>
  void for_each_run(T* cleared, std::int64_t planes, Range rows, const Body& body) const;

  Window window_;
  /// For each tap, the positions at which it falls inside the image.
  std::vector<Range> down_;
  std::vector<Range> across_;
};

/// These give [planes, positions down, positions across]. The first of equal maxima wins.
Tensor window_max(const Tensor& images, const Window& window);
Tensor window_max_gradient(const Tensor& grad, const Tensor& images, const Window& window);
Tensor window_mean(const Tensor& images, const Window& window, bool count_padding);
Tensor window_mean_gradient(const Tensor& grad, const Window& window, bool count_padding);

}  // namespace strain::detail
