#include "strain/memory/device_memory.h"

#include <fmt/core.h>

#include "memory/dispatcher.h"
#include "memory/host_memory.h"

namespace strain {

using detail::Dispatcher;

MemoryStats memory_stats(Device device) {
  Dispatcher& dispatcher = Dispatcher::get();
  dispatcher.release_finished();
  return dispatcher.context(device, "memory_stats")->allocator.stats();
}

void empty_cache(Device device) {
  if (device.is_cpu()) return detail::empty_page_cache();
  Dispatcher& dispatcher = Dispatcher::get();
  const auto context = dispatcher.context(device, "empty_cache");
  dispatcher.drain(context.get());
  context->allocator.release_empty_segments();
}

std::string describe_address(Device device, const void* address) {
  const auto context = Dispatcher::get().context(device, "describe_address");
  std::string text;
  for (const Detail& detail : context->explain(static_cast<const std::byte*>(address))) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : "\n", detail.label, detail.text);
  }
  return text;
}

void* device_malloc(Device device, std::size_t size, Site site) {
  const auto context = Dispatcher::get().context(device, "device_malloc");
  if (size == 0) return nullptr;
  if (void* address = context->raw_allocate(size, site)) return address;
  empty_cache(device);
  if (void* address = context->raw_allocate(size, site)) return address;
  throw OutOfMemory("device_malloc", "out of memory",
                    {{"wanted", fmt::format("{} bytes on {}", size, to_string(device))},
                     {"at", to_string(site)}});
}

void device_free(Device device, void* address, Site site) {
  Dispatcher& dispatcher = Dispatcher::get();
  const auto context = dispatcher.context(device, "device_free");
  if (!address) return;
  // Queued work may hold the last handle to a buffer that borrows this memory.
  dispatcher.drain(context.get());
  context->raw_free(static_cast<std::byte*>(address), site);
}

}  // namespace strain
