#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "strain/memory/stream.h"

namespace strain::fuzz {

/// The model of one allocation: who keeps it alive, and what it must hold. Regions run to tens of
/// megabytes, so only the bytes that a script has written are recorded.
struct Region {
  /// Who frees it: the engine, the deleter given to `wrap`, or a `release` line.
  enum class Owner { kEngine, kDeleter, kScript };

  Owner owner;
  Device device;
  std::byte* data;
  std::int64_t size;

  /// The script's buffers and views that lie in it.
  int handles = 0;
  /// How often its deleter or a `release` has freed it.
  int frees = 0;
  std::map<std::int64_t, std::byte> known = {};
  /// Copies that the host must wait for before it touches the region.
  std::vector<Event> pending = {};

  bool must_be_live() const { return owner == Owner::kScript ? frees == 0 : handles > 0; }

  bool overlaps(const Region& other) const {
    const std::less<> before;
    return size > 0 && other.size > 0 && before(data, other.data + other.size) &&
           before(other.data, data + size);
  }

  /// As memmove.
  void copy(std::int64_t to_offset, const Region& from, std::int64_t offset, std::int64_t count) {
    const std::map moved(from.known.lower_bound(offset), from.known.lower_bound(offset + count));
    known.erase(known.lower_bound(to_offset), known.lower_bound(to_offset + count));
    for (const auto& [at, value] : moved) known[at - offset + to_offset] = value;
  }
};

}  // namespace strain::fuzz
