#pragma once

// A stock engine's own tensors lie in the C library's heap, where a stray access leaves no trace.
// So while a failing program is probed, each new block gets a margin of known bytes on both sides,
// and no block is used twice. Until then every call goes straight to the C library.
//
// These functions are null unless the executable links fenced_heap.cc, which replaces malloc.

#include <cstdint>
#include <string>

namespace strain::fuzz {

struct Fillers {
  /// What a new block holds.
  std::uint8_t fresh = 0;
  /// What lies around the blocks, and in those that were freed.
  std::uint8_t around = 0;
};

/// For the rest of the process, on all its threads.
[[gnu::weak]] void fence_the_heap(Fillers fillers);

/// "to byte 20 of a block of 16 bytes", for the first byte that has changed outside every live
/// block. Empty if none has.
[[gnu::weak]] std::string find_write_past_fence();

}  // namespace strain::fuzz
