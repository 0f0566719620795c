#pragma once

#include <sys/types.h>

#include "fuzz/checking/caller.h"
#include "fuzz/checking/problem.h"

namespace strain::fuzz::checking {

/// The reference, for one signature.
struct Trace {
  /// A program in which each input is a `tensor` line of its own name.
  std::string text = {};
  /// By default, the tensors that no line reads.
  std::optional<std::vector<std::string>> results = {};
  /// What the user's own function gave, if the reference is one.
  std::vector<Returned> returned = {};
  /// What that threw, if it did.
  std::string refusal = {};
};

/// The user's two functions, in either language.
class Subject {
 public:
  virtual ~Subject() = default;

  /// `inputs` are contiguous. Throws SpecError for a reference that cannot be traced. With
  /// `is_careful`, it also gives the results of the user's own function, in Trace::returned.
  virtual Trace trace(const Signature& signature, const std::vector<Passed>& inputs,
                      bool is_careful) = 0;
  /// Starts a process that runs Caller::serve.
  virtual pid_t launch(int socket, int log) = 0;
  /// For Spec::in_process.
  virtual Kernel kernel() { throw std::logic_error("this kernel needs a process of its own"); }
  /// Called ten times a second while the kernel runs. It throws to end the check.
  virtual void tick() {}
};

}  // namespace strain::fuzz::checking
