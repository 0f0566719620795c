#pragma once

#include <map>
#include <memory>

#include "fuzz/model/tape.h"
#include "fuzz/ops/plan.h"

namespace strain::fuzz {

/// Follows a program's differentiable lines on a tape, and keeps what each leaf's gradient must be.
class Gradients {
 public:
  explicit Gradients(const Contract& contract = {})
      : contract_(contract), tape_(contract.keeps_gradients_in_f32) {}

  /// For a whole run.
  void expect_all_results_at_once() { tape_.sweep_every_singular_line(); }

  /// Each line may add this relative error to a gradient that passes it. The caller widens operands
  /// itself for a backward that takes its slopes in a narrower dtype.
  void allow_error(double error) {
    passing_ = Number::around(1, error);
    tape_.keep_slopes_precise();
  }

  void add_leaf(const Tensor& leaf);

  /// Starts the record of a differentiable line, and gives the tape for its formula.
  Tape& begin_line(const Line& line, const Plan& plan, const std::vector<Numbers>& inputs);
  /// Says that no gradient through that line can be judged.
  void mark_singular() { tape_.mark_singular(); }
  /// Says that `tensor` now holds `results`, from the line that was last begun.
  void assign(const Tensor& tensor, const Numbers& results);

  /// Adds to the leaves' gradients. `cotangent` is null for a root of one element.
  /// If it `is_concurrent`, the engine may add that before what other such calls give.
  void backward(const Tensor& root, const Tensor* cotangent, bool is_concurrent = false);
  /// In row-major order. It is zero where no backward has reached.
  const Numbers& of(const Tensor& leaf) const {
    return leaves_.at(leaf.lineage->last_line).gradient;
  }

 private:
  struct Leaf {
    DType dtype;
    std::shared_ptr<const Lineage> lineage;
    Numbers gradient;
    /// The terms that concurrent calls have added, and for each element a bound on any partial sum.
    int unordered = 0;
    std::vector<Real> sizes = {};

    void allow_any_order(const Numbers& more);
  };

  Contract contract_;
  Tape tape_;
  Number passing_ = {1};
  /// By their lines on the tape.
  std::map<std::int32_t, Leaf> leaves_;
};

}  // namespace strain::fuzz
