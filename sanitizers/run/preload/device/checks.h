#pragma once

// What each kind of call does to the ledger, and when it is at fault. `before` and `after` run on
// either side of the runtime's function, under a Guard.
//
// The ledger is incomplete, since the driver's API and other runtimes allocate and free unseen. So
// it only raises a suspicion, which the runtime must then bear out.

#include "sanitizers/run/preload/device/runtime.h"

namespace strain::preload::device {

/// The bytes from `pointer + offset`, which belong in the allocation that holds `pointer`.
struct Range {
  Address pointer = 0;
  Size offset = 0;
  Size size = 0;
};

Range bytes(const void* pointer, Size size);
/// From the first byte of the first row to the last of the last.
Range rows(const void* pointer, Size pitch, Size width, Size height);
Range slices(const Volume& volume, const Extent& extent);

struct Operation {
  void before(const Call& /*call*/) {}
};

class Allocate : public Operation {
 public:
  Allocate(void** result, Size size, Memory memory, Handle stream = nullptr)
      : result_(result), count_(size), memory_(memory), stream_(stream) {}
  Allocate(void** result, const Size* pitch, Size height)
      : result_(result), pitch_(pitch), count_(height) {}
  Allocate(Pitched* result, const Extent& extent)
      : result_(result == nullptr ? nullptr : &result->pointer),
        pitch_(result == nullptr ? nullptr : &result->pitch),
        count_(extent.height * extent.depth) {}

  void after(const Call& call, Status status) const;

 private:
  void** result_;
  const Size* pitch_ = nullptr;
  /// Of rows, if there is a pitch, and otherwise of bytes.
  Size count_;
  Memory memory_ = Memory::device;
  Handle stream_ = nullptr;
};

/// An allocation whose free may go unseen.
class Forget : public Operation {
 public:
  Forget(void** result, Size size) : result_(result), size_(size) {}
  void after(const Call& call, Status status) const;

 private:
  void** result_;
  Size size_;
};

class Free {
 public:
  /// `memory` is the kind that the function is meant for.
  Free(const void* pointer, Memory memory, Handle stream = nullptr)
      : address_(reinterpret_cast<Address>(pointer)), memory_(memory), stream_(stream) {}

  void before(const Call& call);
  void after(const Call& call, Status status) const;

 private:
  Address address_;
  Memory memory_;
  Handle stream_;
  Event event_;
  std::optional<Block> block_;
  bool is_reported_ = false;
};

struct Reset : Operation {
  static void after(const Call& call, Status status);
};

struct DestroyPool : Operation {
  static void after(const Call& call, Status status);
};

/// From now on the runtime is asked about a pool's freed memory too, as about any other.
void distrust_pools();

/// A copy, or a set, which has nothing to read.
class Copy {
 public:
  Copy(Range to, Range from, Direction direction = Direction::device_to_device);
  explicit Copy(const Copy3D* copy);
  explicit Copy(const PeerCopy3D* copy);

  void before(const Call& call);
  void after(const Call& call, Status status) const;

  /// What the direction says of one end.
  enum class Side : std::uint8_t { host, device, either };
  struct End {
    Range range;
    Side side = Side::either;
    bool is_written = false;
  };

 private:
  std::array<End, 2> ends_ = {};
  bool is_reported_ = false;
};

class Batch {
 public:
  Batch(void* const* to, const void* const* from, const Size* sizes, Size count)
      : to_(to),
        from_(from),
        sizes_(sizes),
        count_(to == nullptr || from == nullptr || sizes == nullptr ? 0 : count) {}

  void before(const Call& call) const;
  static void after(const Call& /*call*/, Status /*status*/) {}

 private:
  void* const* to_;
  const void* const* from_;
  const Size* sizes_;
  Size count_;
};

}  // namespace strain::preload::device
