#pragma once

// Finds the elements that changed though no line was meant to write them.

#include <optional>
#include <string_view>

#include "fuzz/ops/scope.h"

namespace strain::fuzz {

struct StrayWrite {
  /// A tensor over that storage.
  std::string_view name;
  const Tensor* tensor;
  /// In the storage, or -1 for the margin before it.
  std::int64_t position;
};

/// The bytes that a run may still compare. Checking every storage after every line takes quadratic
/// time, so a long program with much memory gets that only as often as its lines pay for it.
class CheckAllowance {
 public:
  /// Takes in a line of `work` element steps, and gives whether every storage may be checked now.
  bool has_room_after(std::int64_t work) {
    bytes_ += kBytesForALine + kBytesForAStep * work;
    return bytes_ >= 0;
  }
  void spend(std::int64_t bytes) { bytes_ -= bytes; }

 private:
  static constexpr std::int64_t kBytesForALine = 64 << 10;
  static constexpr std::int64_t kBytesForAStep = 64;

  /// No generated program uses this up.
  std::int64_t bytes_ = 256 << 20;
};

/// In the storage of one tensor.
std::optional<StrayWrite> find_stray_write(std::string_view name, const Tensor& tensor);

/// In every storage. An `allowance` pays for that.
std::optional<StrayWrite> find_stray_write(const Scope::Tensors& tensors,
                                           CheckAllowance* allowance = nullptr);

/// In the storages that the line names, where it costs no more than the line or is the last chance.
std::optional<StrayWrite> find_stray_write_near(const Instruction& instruction,
                                                const Scope::Tensors& tensors);

}  // namespace strain::fuzz
