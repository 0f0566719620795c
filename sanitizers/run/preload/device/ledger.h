#pragma once

// The allocations that the checker has seen. A freed one stays until its addresses are used again.

#include <optional>

#include "sanitizers/run/preload/device/cuda_abi.h"
#include "sanitizers/run/preload/stack.h"

namespace strain::preload::device {

using Address = std::uintptr_t;

enum class Memory : std::uint8_t { device, managed, pinned, pooled };

/// A call that the program made.
struct Event {
  const char* function = nullptr;
  /// The exported function that it came in by, or null.
  const void* entry = nullptr;
  const Stack* stack = nullptr;
  std::uint32_t thread = 0;
};

struct Block {
  Address base;
  Size size;
  Memory memory;
  int device;
  /// How many pools had been destroyed when it was allocated.
  std::uint32_t pools_destroyed;
  Event allocated;
  Event freed = {};
  /// Tells it from a later block at the same address. `record` sets it.
  std::uint64_t serial = 0;

  bool is_freed() const { return freed.function != nullptr; }
};

namespace ledger {

/// Takes the block's addresses from whatever had them. False if there is no memory for it.
bool record(Block block);
/// Drops what is known of these addresses. A live block that has one of them goes whole.
void forget(Address start, Size size);
/// Drops this block, or the part of it that holds `address`, unless another has taken its place.
void forget(const Block& block, Address address);

std::optional<Block> block_at(Address address);
/// The nearest block that lies wholly below the address.
std::optional<Block> block_below(Address address);

/// The block at the address as it was. If the address is the base of a live block, that is marked
/// as freed in the same step, since another thread may be given it as soon as the runtime has it.
std::optional<Block> mark_freed(Address address, const Event& event);
/// Takes that back, for a free that failed.
void revive(const Block& block);
/// Frees every block of the device but those from pools.
void reset(int device, const Event& event);

}  // namespace ledger
}  // namespace strain::preload::device
