#pragma once

#include "fuzz/checking/failure.h"
#include "fuzz/checking/isolation.h"

namespace strain::fuzz::checking {

struct Verdict {
  std::optional<Failure> failure = {};
  /// A failure that is only marginal, and does not count.
  std::optional<Failure> slight = {};
  /// The user's reference was itself outside the bounds, so the kernel was not judged. Says how.
  std::string distrust = {};
  /// For each tensor that was compared, whether most of its elements had a narrow bound.
  std::vector<std::pair<std::string, bool>> judged = {};
  std::int64_t elements = 0;
  std::int64_t narrow_elements = 0;
  bool has_odd_layout = false;
  bool has_non_finite = false;
  double kernel_seconds = 0;
};

struct Manner {
  /// Calls the kernel twice, with other bytes in its outputs and in new memory.
  bool repeats = false;
  bool is_quiet = true;
  /// Zero for the spec's.
  double timeout = 0;
};

/// Runs cases on the kernel, and holds the results against the reference. It borrows its arguments.
class Judge {
 public:
  Judge(const Problem& problem, Subject& subject)
      : problem_(problem),
        subject_(subject),
        info_(promised_by(problem.spec)),
        isolation_(subject, problem.spec.in_process) {}

  const Problem& problem() const { return problem_; }
  /// It is valid until another signature is asked for. Throws NoResult, OverLimit or SpecError.
  const Reference& reference_for(const Signature& signature);
  /// Throws the same.
  Verdict judge(const Case& call, Manner manner);
  void guard_allocations(bool is_on) { guards_allocations_ = is_on; }
  bool guards_allocations() const { return guards_allocations_; }
  /// The next call is the first of a new process.
  void restart() { isolation_.stop(); }

 private:
  class Trial;

  Trace trace(const Signature& signature, const std::vector<Bytes>* elements);

  const Problem& problem_;
  Subject& subject_;
  EngineInfo info_;
  Isolation isolation_;
  Arena arena_;
  std::optional<Reference> reference_;
  bool has_traced_ = false;
  bool guards_allocations_ = true;
};

}  // namespace strain::fuzz::checking
