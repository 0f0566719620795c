#include "strain/memory/buffer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <vector>

#include "memory/device_context.h"
#include "memory/dispatcher.h"
#include "memory/host_memory.h"
#include "memory/poison.h"
#include "strain/sync/state.h"
#include "sync/fork.h"

namespace strain {
namespace {

using detail::Allocation;

/// More than any machine has, and far enough below SIZE_MAX that rounding up cannot wrap.
constexpr std::size_t kLargestSize = std::size_t{1} << 46;

struct Gates {
  struct Open {
    std::function<bool(Device, std::size_t)>* admit;
    std::uint64_t thread;
  };

  std::atomic<bool> any{false};
  /// Held while a gate is asked, which a fork cannot wait for: the gate may wait for the forker.
  detail::ProcessMutex mutex;
  std::vector<Open> open;
};

bool gates_admit(Device device, std::size_t size) {
  Gates& gates = process_state<Gates>();
  if (!gates.any.load(std::memory_order_relaxed)) return true;
  const detail::ProcessLock lock(gates.mutex);
  return std::all_of(gates.open.begin(), gates.open.end(), [&](const Gates::Open& gate) {
    // A child reuses the stacks of the threads that it lacks, and their gates may lie there.
    return detail::is_left_behind(gate.thread) || (*gate.admit)(device, size);
  });
}

struct CachedHostMemory : Allocation {
  detail::HostMemory memory;
};

Allocation* allocate_from_cache(std::size_t size) {
  std::unique_ptr<CachedHostMemory> allocation(new (std::nothrow) CachedHostMemory);
  if (allocation) allocation->memory = detail::allocate_host_memory(size, Buffer::kAlignment);
  if (!allocation || !allocation->memory) return nullptr;
  allocation->data = allocation->memory.get();
  allocation->size = size;
  allocation->destroy = [](Allocation* self) noexcept {
    delete static_cast<CachedHostMemory*>(self);
  };
  return allocation.release();
}

// The record and the data share one malloc, with poisoned slack on both sides of the data.
Allocation* allocate_from_heap(std::size_t size) {
  constexpr std::size_t kGap = 16;
  constexpr std::size_t kSlack = kGap + Buffer::kAlignment;
  void* const memory = std::malloc(sizeof(Allocation) + kSlack + size);
  if (!memory) return nullptr;
  auto* const allocation = new (memory) Allocation;
  auto* const after = reinterpret_cast<std::byte*>(allocation + 1);
  const std::size_t lead =
      kGap + -(reinterpret_cast<std::uintptr_t>(after) + kGap) % Buffer::kAlignment;
  allocation->data = after + lead;
  allocation->size = size;
  allocation->destroy = [](Allocation* self) noexcept { std::free(self); };
  detail::poison(after, lead);
  detail::poison(allocation->data + size, kSlack - lead);
  return allocation;
}

Allocation* allocate_on_host(std::size_t size) {
  if (detail::is_for_page_cache(size)) return allocate_from_cache(size);
  if (Allocation* const allocation = allocate_from_heap(size)) return allocation;
  detail::empty_page_cache();
  return allocate_from_heap(size);
}

struct OutsideHostMemory : Allocation {
  std::function<void(void*)> deleter;
};

Allocation* refer_to(Device device, void* data, std::size_t size,
                     std::function<void(void*)> deleter, const char* op, const Site& site) {
  if ((!data && size != 0) || size > kLargestSize) {
    throw ValueError(
        op, "the pointer is null or the size is impossible",
        {{"memory", fmt::format("{} bytes at {}", size, data)}, {"at", to_string(site)}});
  }
  if (!device.is_cpu()) {
    return detail::Dispatcher::get()
        .context(device, op)
        ->refer_to(static_cast<std::byte*>(data), size, std::move(deleter), op, site);
  }
  auto* const allocation = new OutsideHostMemory;
  allocation->data = static_cast<std::byte*>(data);
  allocation->size = size;
  allocation->borrowed = !deleter;
  allocation->deleter = std::move(deleter);
  allocation->destroy = [](Allocation* self) noexcept {
    const std::unique_ptr<OutsideHostMemory> outside(static_cast<OutsideHostMemory*>(self));
    if (outside->deleter) outside->deleter(outside->data);
  };
  return allocation;
}

// Memory that only finished work still holds, and then cached memory, is given up before failing.
Allocation* allocate_on_device(Device device, std::size_t size, const char* op, const Site& site) {
  detail::Dispatcher& dispatcher = detail::Dispatcher::get();
  const auto context = dispatcher.context(device, op);
  dispatcher.release_finished();
  if (Allocation* allocation = context->allocate(size, op, site)) return allocation;
  dispatcher.drain(context.get());
  context->allocator.release_empty_segments();
  return context->allocate(size, op, site);
}

}  // namespace

Buffer Buffer::allocate(Device device, std::size_t size, const char* op, Site site) {
  const bool possible = size <= kLargestSize;
  const bool admitted = possible && gates_admit(device, size);
  if (admitted) {
    Allocation* const allocation =
        device.is_cpu() ? allocate_on_host(size) : allocate_on_device(device, size, op, site);
    if (allocation) return Buffer(allocation);
  }
  std::vector<Detail> details = {
      {"wanted", fmt::format("{} bytes on {}", size, to_string(device))}};
  if (possible && !admitted) details.push_back({"cause", "an AllocationGate refused it"});
  if (admitted && !device.is_cpu()) {
    const MemoryStats stats = memory_stats(device);
    details.push_back(
        {"in use", fmt::format("{} bytes in {} buffers, within {} reserved", stats.buffer_bytes,
                               stats.buffers, stats.segment_bytes)});
  }
  details.push_back({"at", to_string(site)});
  throw OutOfMemory(op, "out of memory", details);
}

Buffer Buffer::wrap(Device device, void* data, std::size_t size, std::function<void(void*)> deleter,
                    Site site) {
  if (!deleter) {
    throw ValueError("wrap", "the deleter is empty",
                     {{"at", to_string(site)}, {"fix", "call borrow if you keep the memory"}});
  }
  return Buffer(refer_to(device, data, size, std::move(deleter), "wrap", site));
}

Buffer Buffer::borrow(Device device, void* data, std::size_t size, Site site) {
  return Buffer(refer_to(device, data, size, nullptr, "borrow", site));
}

AllocationGate::AllocationGate(std::function<bool(Device, std::size_t)> admit)
    : admit_(std::move(admit)) {
  if (!admit_) throw ValueError("AllocationGate", "the function is empty");
  Gates& gates = process_state<Gates>();
  const detail::ProcessLock lock(gates.mutex);
  const detail::NoFork no_fork;
  gates.open.push_back({&admit_, detail::this_thread()});
  gates.any = true;
}

AllocationGate::~AllocationGate() {
  Gates& gates = process_state<Gates>();
  const detail::ProcessLock lock(gates.mutex);
  const detail::NoFork no_fork;
  std::erase_if(gates.open, [&](const Gates::Open& gate) { return gate.admit == &admit_; });
  gates.any = !gates.open.empty();
}

}  // namespace strain
