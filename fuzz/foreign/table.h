#pragma once

// Reads and checks what an engine fills in for the C interface.

#include "strain/fuzz/adapter.h"
#include "strain/fuzz/c_adapter.h"

namespace strain::fuzz {

/// A status other than STRAIN_OK, with the engine's message.
struct StatusError : std::runtime_error {
  StatusError(Failure::Kind meaning, const std::string& message)
      : std::runtime_error(message), kind(meaning) {}
  Failure::Kind kind;
};

/// A copy of the engine's table, in which the fields that it does not know of are zero.
struct Table : StrainAdapter {
  /// Throws std::runtime_error if `given` is null, is of a newer Strain, or lacks a function.
  explicit Table(const StrainAdapter* given);

  /// Throws StatusError unless `status` is STRAIN_OK.
  void check(StrainStatus status) const;
  /// Calls `load`. Throws std::runtime_error if that fails.
  Loaded load_engine() const;
  /// Calls `info`, and checks the answer as the table was checked. No string in it is null.
  StrainInfo read_info() const;
};

}  // namespace strain::fuzz
