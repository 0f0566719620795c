#pragma once

// Eigen's types and ranks are fixed at compile time, so each expression is a kernel that is
// compiled for a few dtypes. This header names them without Eigen's own, which take seconds to
// parse.

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "strain/fuzz/arguments.h"

namespace Eigen {
struct ThreadPoolDevice;
}

namespace strain::fuzz::eigen {

using Device = Eigen::ThreadPoolDevice;

/// The rank of the kernels that move elements. A lower one is padded with leading dims of size 1.
constexpr int kRank = 4;

/// What a TensorMap covers: elements in row-major order, at any alignment.
struct Dense {
  /// It owns nothing if the memory is the harness's.
  std::shared_ptr<void> data;
  DType dtype;
  Ints shape;
};

/// One assignment. Shapes, lists and dims are in row-major order, and of the kernel's own rank.
struct Job {
  Dense out;
  std::vector<Dense> in = {};
  std::vector<Ints> lists = {};
  List scalars = {};
};

using Kernel = void (*)(const Device&, const Job&);
/// By dtype. It is null where the kernel is not compiled.
using Kernels = std::array<Kernel, 8>;

struct Parts;

/// One expression: its kernels, and its text for reproducers.
struct Row {
  enum Kind : std::uint8_t {
    shaped = 0,
    /// Every tensor is seen as a vector.
    flat = 1,
    /// The dtypes of one size share an element type.
    by_size = 2,
    /// The text is the destination, to which the operand is assigned.
    into = 4,
    /// The row is also the op of its name, with that many operands. Both are flat.
    unary = 8 | flat,
    binary = 16 | flat,
  };

  Kernels kernels;
  /// In it `x`, `y` and `z` are the operands, `out` is the destination, `a` and `b` are the
  /// scalars, `T` is the element type, and `dims` or `$` is what `arguments` gives.
  std::string_view text;
  unsigned kind = flat;
  std::string (*arguments)(const Parts&) = nullptr;
};
using KernelTable = std::map<std::string_view, Row>;

/// The values of Row::arguments. Each spells lists of the job as its kernels pass them.
namespace spell {
std::string first_list(const Parts& parts);
std::string first_order(const Parts& parts);
std::string result_shape(const Parts& parts);
std::string one_axis(const Parts& parts);
std::string slice(const Parts& parts);
std::string into_slice(const Parts& parts);
std::string strided_slice(const Parts& parts);
std::string chip(const Parts& parts);
std::string reverse(const Parts& parts);
std::string view(const Parts& parts);
std::string reduced(const Parts& parts);
std::string contract(const Parts& parts);
std::string convolve(const Parts& parts);
std::string image_patches(const Parts& parts);
}  // namespace spell

KernelTable unary_kernels();
KernelTable binary_kernels();
KernelTable move_kernels();
KernelTable reduction_kernels();
KernelTable product_kernels();

/// A device over a new pool of `threads`, which lives as long as it does.
std::shared_ptr<const Device> make_device(int threads);
std::string version();
/// The flags for the instruction sets that the kernels were compiled for.
std::string_view instruction_sets();

}  // namespace strain::fuzz::eigen
