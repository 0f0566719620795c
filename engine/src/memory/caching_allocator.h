#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "strain/base/error.h"
#include "strain/memory/buffer.h"
#include "strain/memory/device_memory.h"
#include "strain/memory/driver.h"
#include "strain/sync/function_ref.h"
#include "strain/sync/mutex.h"

namespace strain::detail {

/// Who holds a piece of device memory.
struct Owner {
  Allocation* buffer = nullptr;
  std::size_t size = 0;
  const char* op = "";
  Site site;

  /// "a buffer of 512 bytes from zeros at model.cc:12".
  std::string describe() const;
};

/// Cuts a driver's segments into blocks, caches the free ones, and knows the owner of every other.
/// It knows nothing of streams: a block is released only once no stream needs it.
class CachingAllocator {
 public:
  explicit CachingAllocator(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}
  ~CachingAllocator();

  /// Points the owner's buffer at a block, unless the driver has no room. The size is not 0.
  bool allocate(const Owner& owner);
  void release(std::byte* data) noexcept;
  void release_empty_segments();

  MemoryStats stats() const { return state_.lock()->stats; }

  /// Whose the address is and who its neighbours are, or nothing if it is in no segment.
  std::vector<Detail> explain(const std::byte* address) const;

  /// Calls `visit`, under the lock, with the owner of the block around `address` if there is one.
  void with_owner(const std::byte* address, FunctionRef<void(const Owner&)> visit) const;

 private:
  /// Best fit first. Ties go to the older segment, so placement does not depend on the addresses
  /// that the driver happens to return.
  using FreeKey = std::tuple<bool /*large*/, std::size_t, std::uint64_t /*segment*/, std::byte*>;
  using FreeSet = std::set<FreeKey>;

  struct Block {
    std::size_t size = 0;
    std::uint64_t segment = 0;
    std::size_t segment_size = 0;
    bool large = false;
    /// The last owner, while the block is cached.
    Owner owner;
    /// Its node of the free set, held here while it is in use so that `release` need not allocate.
    FreeSet::node_type entry;

    bool in_use() const { return !entry.empty(); }
  };
  using Blocks = std::map<std::byte*, Block, std::less<>>;

  struct State {
    Blocks blocks;
    FreeSet free;
    MemoryStats stats;
    std::uint64_t segments_made = 0;
  };

  static FreeKey key_of(const Blocks::value_type& block);
  static Blocks::iterator add_free_block(State& state, std::byte* start, Block block);
  static Blocks::const_iterator block_around(const Blocks& blocks, const std::byte* address);
  Blocks::iterator add_segment(State& state, std::size_t size, bool large);

  std::shared_ptr<Driver> driver_;
  Guarded<State> state_;
};

}  // namespace strain::detail
