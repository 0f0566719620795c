#pragma once

// Runs kernels by name, and carries elements between the harness's layouts and Dense memory.

#include "fuzz/engines/eigen/kernels.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz::eigen {

/// What a Handle holds.
struct Tensor {
  std::shared_ptr<void> storage;
  Layout layout;
};

std::int64_t count(const Ints& shape);
/// With `filler` before its items, up to kRank of them. Throws Unsupported if it has more.
Ints padded(Ints items, std::int64_t filler = 1);

Dense allocate(DType dtype, Ints shape);
/// The same memory.
Dense reshaped(Dense dense, Ints shape);
/// The elements of `dense` from `first` on, as many as `shape` has.
Dense part(const Dense& dense, std::int64_t first, Ints shape);
Tensor tensor_of(const Dense& dense);
bool is_dense(const Layout& layout);

/// Those that this version of Eigen has.
const KernelTable& all_kernels();
/// Whether the kernel is compiled for `dtype`.
bool has_kernel(std::string_view name, DType dtype);

struct Launch {
  const Row* row;
  Job job;
};

/// Each method throws Unsupported for a kernel that is not compiled, or a layout that no expression
/// describes.
class Runner {
 public:
  explicit Runner(const Device& device) : device_(&device) {}
  /// It computes nothing, and adds each job to `launches`.
  explicit Runner(std::vector<Launch>& launches) : launches_(&launches) {}

  /// The kernel is that for the dtype of the last operand, or of the result if there is none.
  void run(std::string_view name, const Job& job) const;
  /// The same, with every shape padded to kRank.
  void move(std::string_view name, Job job) const;

  /// The elements of `tensor`, broadcast to `shape` and converted to `dtype`. They are its own
  /// memory if that needs no evaluation.
  Dense read(const Tensor& tensor, const Ints& shape, DType dtype) const;
  /// Converts `elements`, and assigns them to a tensor of their shape.
  void write(const Tensor& destination, const Dense& elements) const;
  /// Converts `elements` into `out`, which may have their dtype.
  void cast(const Dense& out, const Dense& elements) const;

 private:
  Dense converted(const Dense& elements, DType dtype) const;

  const Device* device_ = nullptr;
  std::vector<Launch>* launches_ = nullptr;
};

}  // namespace strain::fuzz::eigen
