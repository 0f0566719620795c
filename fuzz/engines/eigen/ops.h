#pragma once

// Each op of a program, as kernels.

#include "fuzz/engines/eigen/runner.h"

namespace strain::fuzz::eigen {

/// One valid line, and the memory for its results.
struct Line {
  const Runner& runner;
  const Call& call;
  std::vector<Dense> results;

  const Arguments& args() const { return call.arguments; }
  const Dense& out() const { return results[0]; }
  const Layout& layout(std::size_t index) const { return call.operand<Tensor>(index).layout; }
  /// In the dtype that the line computes in.
  Dense operand(std::size_t index) const {
    return runner.read(call.operand<Tensor>(index), layout(index).shape, call.compute);
  }
};

struct Op {
  /// The op computes in the dtypes for which this is compiled.
  std::string_view kernel;
  void (*run)(const Line&);

  /// For an in-place or `out=` form. Throws Unsupported unless `destination` has the result's
  /// shape.
  void run_into(const Runner& runner, const Call& call, const Tensor& destination) const;
};

/// Null if Eigen has no such op.
const Op* find_op(std::string_view name);

}  // namespace strain::fuzz::eigen
