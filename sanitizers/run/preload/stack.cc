#include "sanitizers/run/preload/stack.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <climits>
#include <new>

#include "sanitizers/run/preload/channel.h"
#include "sanitizers/run/preload/memory.h"

namespace strain::preload {
namespace {

constexpr std::size_t kMostFrames = 64;
constexpr std::size_t kMostStacks = 1 << 20;

constinit std::array<std::atomic<const Stack*>, 1 << 16> buckets = {};
constinit std::atomic<std::size_t> stacks_kept = 0;
constinit std::array<char, PATH_MAX> executable = {};
constinit const link_map* own_object = nullptr;

struct Walk {
  /// Frames below this are the walk's own.
  const std::uintptr_t* base;
  std::size_t most;
  std::size_t depth = 0;
  std::uintptr_t frames[kMostFrames] = {};
  std::uint32_t slots[kMostFrames] = {};
};

_Unwind_Reason_Code visit(_Unwind_Context* context, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const std::uintptr_t frame = _Unwind_GetIP(context);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* top = reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(context));
  if (frame == 0) return _URC_END_OF_STACK;
  if (top <= walk.base) return _URC_NO_REASON;
  // On x86-64 the return address is the callee's topmost word. Slot 0 stands for "not found".
  std::ptrdiff_t slot = top - walk.base - 1;
  const std::ptrdiff_t lowest = walk.depth == 0 ? 0 : walk.slots[walk.depth - 1];
  const bool is_near = slot - lowest < 1 << 16;
  for (int tries = 0; is_near && tries < 64 && slot > lowest; ++tries, --slot) {
    if (walk.base[slot] != frame) continue;
    walk.slots[walk.depth] = slot;
    break;
  }
  walk.frames[walk.depth++] = frame;
  const bool can_go_on = walk.most == kMostFrames || walk.slots[walk.depth - 1] != 0;
  return can_go_on && walk.depth < walk.most ? _URC_NO_REASON : _URC_END_OF_STACK;
}

const link_map* object_at(const void* address) {
#if __GLIBC_PREREQ(2, 35)
  // Unlike dladdr, this does not wait for a dlopen that may be waiting for the caller.
  dl_find_object found;
  return _dl_find_object(const_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
#else
  Dl_info info;
  void* object = nullptr;
  dladdr1(address, &info, &object, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(object);
#endif
}

}  // namespace

const Stack* keep_stack(std::span<const std::uintptr_t> frames) {
  std::uint64_t hash = 0;
  for (const std::uintptr_t frame : frames) hash = mix(hash, frame);
  std::atomic<const Stack*>& bucket = buckets[hash % buckets.size()];
  const Stack* first = bucket.load();
  for (const Stack* each = first; each != nullptr; each = each->next_in_bucket)
    if (each->hash == hash) return each;

  if (stacks_kept++ >= kMostStacks) return nullptr;
  void* memory = allocate(sizeof(Stack) + frames.size_bytes());
  if (memory == nullptr) return nullptr;
  auto* copy = reinterpret_cast<std::uintptr_t*>(static_cast<Stack*>(memory) + 1);
  std::ranges::copy(frames, copy);
  auto* stack = new (memory) Stack{first, hash, {copy, frames.size()}};
  while (!bucket.compare_exchange_weak(stack->next_in_bucket, stack)) {
  }
  return stack;
}

const Stack* capture_stack() {
  Walk walk{static_cast<const std::uintptr_t*>(__builtin_frame_address(0)), kMostFrames};
  _Unwind_Backtrace(visit, &walk);
  return keep_stack({walk.frames, walk.depth});
}

const Stack* StackCache::capture(const void* caller) {
  const auto* base = static_cast<const std::uintptr_t*>(__builtin_frame_address(0));
  const std::size_t set =
      mix(reinterpret_cast<std::uintptr_t>(base), reinterpret_cast<std::uintptr_t>(caller)) % kSets;
  for (const Entry& entry : entries_[set]) {
    if (entry.base != base || entry.epoch != epoch_) continue;
    const std::span<const std::uintptr_t> frames = entry.stack->frames;
    const std::size_t known = frames.size() - (entry.slots[frames.size() - 1] == 0 ? 1 : 0);
    std::size_t same = 0;
    while (same < known && base[entry.slots[same]] == frames[same]) ++same;
    if (same == known) return entry.stack;
  }

  Walk walk{base, kDepth};
  _Unwind_Backtrace(visit, &walk);
  const Stack* stack = keep_stack({walk.frames, walk.depth});
  if (stack == nullptr || walk.depth == 0) return stack;
  Entry& entry = entries_[set][next_way_[set]++ % kWays];
  entry = {base, stack, epoch_, {}};
  std::copy_n(walk.slots, walk.depth, entry.slots);
  return stack;
}

Code locate(const void* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  const link_map* object = object_at(address);
  if (object == nullptr) return {nullptr, number, false};
  return {object->l_name[0] == 0 ? executable.data() : object->l_name, number - object->l_addr,
          object == own_object};
}

Code locate_call(std::uintptr_t frame) {
  return locate(reinterpret_cast<const void*>(frame - 1));  // NOLINT(performance-no-int-to-ptr)
}

const char* executable_path() { return executable.data(); }

void prepare_stacks() {
  syscall(SYS_readlinkat, 0L, "/proc/self/exe", executable.data(), executable.size() - 1);
  own_object = object_at(&executable);
  // The unwinder's first walk runs pthread_once.
  capture_stack();
}

}  // namespace strain::preload
