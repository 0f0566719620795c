#pragma once

#include "fuzz/ops/scope.h"

namespace strain::fuzz {

/// An estimate, from shapes alone, of the memory that it takes to judge a program: what the model
/// holds, and what a correct engine does. It mostly errs on the high side.
class MemoryNeed {
 public:
  explicit MemoryNeed(const EngineInfo& engine) : runs_whole_(engine.runs_whole) {}

  /// Takes in a line that is about to run, and that `scope` has yet to take in.
  void add(const Scope& scope, const Line& line, const Plan& plan);

  /// At the peak so far, and the number of the line that reached it.
  std::int64_t bytes() const { return peak_; }
  int line() const { return line_; }

 private:
  std::int64_t bytes_of_storage(std::int64_t elements, DType dtype) const;
  void add_results(const Line& line, const Plan& plan);
  void add_gradient_steps(const Line& line, const Plan& plan, std::int64_t elements);
  void release(const Tensor* tensor, const Line& line, const Plan& plan);

  bool runs_whole_;
  /// From one line to the next.
  std::int64_t held_ = 0;
  /// The tape's nodes for the elements of tensors, and the most that one line has besides.
  std::int64_t stored_nodes_ = 0;
  std::int64_t most_inner_nodes_ = 0;
  /// The model keeps the operands of the latest line that computes.
  std::int64_t inputs_ = 0;
  std::int64_t peak_ = 0;
  int line_ = 0;
};

}  // namespace strain::fuzz
