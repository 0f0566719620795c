#pragma once

// The reference as a program, and what it allows a kernel to give.

#include "fuzz/checking/allowance.h"
#include "fuzz/checking/subject.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz::checking {

/// A tensor that the kernel is given.
struct Slot {
  std::string name;
  Use use;
  /// Of its input, or for an output or a cotangent, of its result.
  std::size_t index;
  DType dtype;
  Shape shape;

  bool has_data() const { return use != Use::output && use != Use::gradient; }
};

/// In row-major order. A list is empty where nothing is expected.
struct Expectation {
  std::vector<Numbers> results;
  /// For each input: what the reference leaves in it if it writes it, and its gradient.
  std::vector<Numbers> written;
  std::vector<Numbers> gradients;
};

/// The reference has no result for some sizes or values. `what` says why.
struct NoResult : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Reference {
 public:
  /// It borrows `problem` and `info`. Throws NoResult, OverLimit or SpecError.
  Reference(const Problem& problem, const EngineInfo& info, Signature signature,
            const Trace& trace);

  const Signature& signature() const { return signature_; }
  /// The inputs come first.
  const std::vector<Slot>& slots() const { return slots_; }
  const std::vector<Result>& results() const { return results_; }
  bool writes(std::size_t input) const { return writes_[input]; }
  /// In the units of kMaxWork.
  std::int64_t work() const { return work_; }
  /// The dtype that the kernel may give in place of a result's own, which is wider.
  DType narrowed(DType dtype) const;

  /// `elements` has those of each slot that has data, in row-major order. Throws NoResult.
  Expectation expect(const std::vector<Bytes>& elements, Algebra algebra, Arena& arena) const;

 private:
  class Run;

  void survey(const Trace& trace);
  void add_slots();
  void add_gradients();

  const Problem& problem_;
  const EngineInfo& info_;
  Signature signature_;
  Program program_;
  /// The lines of the forward pass. The rest are for gradients.
  std::size_t forward_lines_ = 0;
  /// For each line, the slot whose data it declares.
  std::map<std::size_t, std::size_t> declares_;
  std::vector<std::string> result_names_;
  std::vector<Result> results_;
  std::vector<bool> is_differentiable_;
  std::vector<bool> writes_;
  std::vector<Slot> slots_;
  std::int64_t work_ = 0;
};

}  // namespace strain::fuzz::checking
