#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "strain/explore/explore.h"

namespace strain::explore {

/// A forked child's way to tell its parent how it failed. It lies in memory that both see.
class ChildProcess {
 public:
  /// Forks, and waits while the child runs `body`. A failure has a kind and a message only. Throws
  /// std::system_error if there can be no child.
  static std::optional<Failure> run(FunctionRef<void(ChildProcess&)> body);

  /// Ends the child.
  [[noreturn]] void fail(FailureKind kind, std::string_view message);

 private:
  bool has_finished_ = false;
  std::optional<FailureKind> kind_;
  std::array<char, 16384> message_{};
};

}  // namespace strain::explore
