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
using KernelTable = std::map<std::string_view, Kernels>;

KernelTable unary_kernels();
KernelTable binary_kernels();
KernelTable move_kernels();
KernelTable reduction_kernels();
KernelTable product_kernels();

/// A device over a new pool of `threads`, which lives as long as it does.
std::shared_ptr<const Device> make_device(int threads);
std::string version();

}  // namespace strain::fuzz::eigen
