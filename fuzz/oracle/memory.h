#pragma once

// The model keeps a shadow of every storage: what it held after the last line. Inputs are read from
// the shadow, and a line may change nothing but its destination's elements.

#include <map>
#include <memory>

#include "fuzz/model/number.h"
#include "fuzz/ops/scope.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz {

/// Ties a new tensor's storage to the engine's memory, and takes its first shadow.
void attach(const Tensor& tensor, const void* memory);

/// The tensor of a `tensor` line, with its data, in new memory from the arena.
Tensor declare(const Line& line, const Plan& plan, Arena& arena);

/// Gives a new, contiguous tensor a copy of the elements that the engine has at `positions` of
/// `memory`. The engine's memory is not looked at again.
void attach_copy(const Tensor& tensor, const void* memory, const Positions& positions);

/// What stands for a gradient that the engine does not have. It has a shadow and no memory.
Tensor zeros_like(const Tensor& tensor);

/// The tensor's elements before the current line, each with its node on the tape if it has one.
Numbers read_shadow(const Tensor& tensor);

/// Takes what the engine has written to the tensor's elements into the shadow.
void accept_writes(const Tensor& tensor);

/// The storages of a run by where they lie in the engine's memory, so that no line has to look at
/// every tensor. It keeps none of them alive.
class StorageIndex {
 public:
  /// For a storage that has been attached.
  void add(const std::shared_ptr<Storage>& storage);
  /// The storage that holds `address`, or null.
  std::shared_ptr<Storage> at(const void* address) const;

 private:
  std::map<const std::byte*, std::weak_ptr<Storage>> storages_;
};

}  // namespace strain::fuzz
