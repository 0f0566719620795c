#pragma once

#include <optional>
#include <string_view>

#include "strain/explore/explore.h"

namespace strain::explore {

/// A forked child's way to tell its parent how it failed.
class ChildProcess {
 public:
  /// Forks, and waits while the child runs `body`. A failure has a kind and a message only. Throws
  /// std::system_error if there can be no child.
  static std::optional<Failure> run(FunctionRef<void(const ChildProcess&)> body);

  /// Ends the child.
  [[noreturn]] void fail(FailureKind kind, std::string_view message) const;

 private:
  struct Report;

  explicit ChildProcess(Report& report) : report_(report) {}

  Report& report_;
};

}  // namespace strain::explore
