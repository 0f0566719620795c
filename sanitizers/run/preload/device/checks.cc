#include "sanitizers/run/preload/device/checks.h"

#include "sanitizers/run/preload/device/reports.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

using Side = Copy::Side;

/// A pointer this far past an allocation's end is taken to have come from it.
constexpr Size kNearBytes = 4096;

constinit std::atomic<std::uint32_t> pools_destroyed = 0;
constinit std::atomic<bool> are_pools_trusted = true;

/// `count * step + rest`, or the largest size.
Size reach(Size count, Size step, Size rest) {
  Size total = 0;
  const bool overflows =
      __builtin_mul_overflow(count, step, &total) || __builtin_add_overflow(total, rest, &total);
  return overflows ? SIZE_MAX : total;
}

/// Any other failure is that of earlier work, or of the runtime itself.
bool is_rejection(Status status) {
  return status == Status::invalid_value || status == Status::invalid_device_pointer;
}

/// A pool keeps what is freed into it, so the runtime may go on accepting the address. Nothing but
/// that pool can give it out again, and its allocations are seen.
bool is_in_pool(const Block& block) {
  return block.memory == Memory::pooled && block.pools_destroyed == pools_destroyed &&
         are_pools_trusted;
}

bool may_be_readable(Address address) {
  char byte = 0;
  return try_read(address, &byte, 1).value_or(true);
}

/// Reports what is sure before the call, which may crash.
bool check(const Call& call, const Copy::End& end) {
  const Range& range = end.range;
  const auto block = range.size == 0 ? std::nullopt : ledger::block_at(range.pointer);
  if (!block) return false;
  if (!block->is_freed()) {
    const Size room = block->base + block->size - range.pointer;
    if (reach(1, range.offset, range.size) <= room) return false;
    if (call.has_replaced(*block)) {
      ledger::forget(*block, range.pointer);
      return false;
    }
    report_overrun(call.event(), end, *block);
    return true;
  }
  if (!is_in_pool(*block)) {
    if (call.knows(range.pointer)) {
      ledger::forget(*block, range.pointer);
      return false;
    }
    // malloc or mmap may have the address now.
    if (end.side != Side::device && may_be_readable(range.pointer)) return false;
  }
  report_use_after_free(call.event(), end, *block);
  return true;
}

/// Reports what was in doubt until the runtime rejected the call.
bool check_rejected(const Call& call, const Copy::End& end) {
  const Address pointer = end.range.pointer;
  if (end.range.size == 0 || end.side == Side::host) return false;
  if (const auto block = ledger::block_at(pointer)) {
    if (block->is_freed()) report_use_after_free(call.event(), end, *block);
    return block->is_freed();
  }
  const auto below = ledger::block_below(pointer);
  if (end.side != Side::device || !below || below->is_freed() ||
      pointer - (below->base + below->size) >= kNearBytes || call.knows(pointer)) {
    return false;
  }
  report_overrun(call.event(), end, *below);
  return true;
}

}  // namespace

Range bytes(const void* pointer, Size size) {
  return {reinterpret_cast<Address>(pointer), 0, size};
}

Range rows(const void* pointer, Size pitch, Size width, Size height) {
  return bytes(pointer, width == 0 || height == 0 ? 0 : reach(height - 1, pitch, width));
}

// With an array at the other end the width counts its elements, so the range may be too short.
Range slices(const Volume& volume, const Extent& extent) {
  const Pitched& memory = volume.memory;
  const Position& at = volume.position;
  Range range = rows(memory.pointer, memory.pitch, extent.width, extent.height);
  if (volume.array != nullptr || range.size == 0 || extent.depth == 0) return {};
  const Size slice = reach(memory.pitch, memory.height, 0);
  range.offset = reach(at.z, slice, reach(at.y, memory.pitch, at.x));
  range.size = reach(extent.depth - 1, slice, range.size);
  return range;
}

void Allocate::after(const Call& call, Status status) const {
  if (status != Status::success || result_ == nullptr || *result_ == nullptr) return;
  const auto base = reinterpret_cast<Address>(*result_);
  const Size size = pitch_ == nullptr ? count_ : *pitch_ * count_;
  if (size == 0) return;
  // A graph's memory comes and goes each time that the graph is launched.
  if (memory_ == Memory::pooled && call.is_capturing(stream_)) return ledger::forget(base, size);
  if (!ledger::record({base, size, memory_, call.current_device(), pools_destroyed, call.event()}))
    cannot_see(Checker::device, "the checker ran out of memory for its record of allocations");
}

void Forget::after(const Call& /*call*/, Status status) const {
  if (status == Status::success && result_ != nullptr && *result_ != nullptr && size_ > 0)
    ledger::forget(reinterpret_cast<Address>(*result_), size_);
}

void Free::before(const Call& call) {
  if (address_ == 0) return;
  event_ = call.event();
  block_ = ledger::mark_freed(address_, event_);
  is_reported_ = block_ && block_->is_freed() && is_in_pool(*block_);
  if (is_reported_) report_double_free(event_, address_, *block_);
}

void Free::after(const Call& call, Status status) const {
  if (address_ == 0 || is_reported_) return;
  const bool was_marked = block_ && !block_->is_freed() && block_->base == address_;
  if (status == Status::success) {
    if (block_ && !was_marked) ledger::forget(*block_, address_);
    return;
  }
  if (was_marked) ledger::revive(*block_);
  // Within a capture the runtime rejects all but a graph's memory, and says so.
  if (!is_rejection(status) || (memory_ == Memory::pooled && call.is_capturing(stream_))) return;

  if (was_marked) {
    if ((memory_ == Memory::pinned) != (block_->memory == Memory::pinned))
      report_wrong_function(event_, *block_);
  } else if (block_ && !block_->is_freed()) {
    report_interior_free(event_, address_, *block_);
  } else if (const bool is_known = call.knows(address_); block_ && !is_known) {
    report_double_free(event_, address_, *block_);
  } else {
    report_unknown_free(event_, address_, is_known);
  }
}

void Reset::after(const Call& call, Status status) {
  if (status == Status::success) ledger::reset(call.current_device(), call.event());
}

void DestroyPool::after(const Call& /*call*/, Status status) {
  if (status == Status::success) ++pools_destroyed;
}

void distrust_pools() {
  if (are_pools_trusted.exchange(false))
    note(Checker::device, "a pool's allocations go unseen, so its freed memory is not checked");
}

Copy::Copy(Range to, Range from, Direction direction) {
  const auto side = [&](Direction one_way) {
    if (direction == one_way || direction == Direction::device_to_device) return Side::device;
    return direction == Direction::inferred ? Side::either : Side::host;
  };
  ends_ = {{{from, side(Direction::device_to_host), false},
            {to, side(Direction::host_to_device), true}}};
}

Copy::Copy(const Copy3D* copy) {
  if (copy != nullptr)
    *this = Copy(slices(copy->to, copy->extent), slices(copy->from, copy->extent), copy->direction);
}

Copy::Copy(const PeerCopy3D* copy) {
  if (copy != nullptr)
    *this = Copy(slices(copy->to, copy->extent), slices(copy->from, copy->extent));
}

void Copy::before(const Call& call) {
  for (const End& end : ends_) is_reported_ |= check(call, end);
}

void Copy::after(const Call& call, Status status) const {
  if (is_reported_ || !is_rejection(status)) return;
  for (const End& end : ends_)
    if (check_rejected(call, end)) return;
}

void Batch::before(const Call& call) const {
  for (Size i = 0; i < count_; ++i)
    Copy(bytes(to_[i], sizes_[i]), bytes(from_[i], sizes_[i]), Direction::inferred).before(call);
}

}  // namespace strain::preload::device
