#include "memory/device_context.h"

#include <fmt/core.h>

#include <utility>

#include "sync/inherited.h"

namespace strain::detail {
namespace {

bool contains(const std::byte* start, std::size_t length, const std::byte* data, std::size_t size) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(start);
  return offset < length && size <= length - offset;
}

// A buffer whose last handle has gone is about to leave the registry, and cannot be revived.
bool try_share(Allocation& buffer) {
  std::size_t handles = buffer.handles.load();
  while (handles != 0 && !buffer.handles.compare_exchange_weak(handles, handles + 1)) {
  }
  return handles != 0;
}

}  // namespace

struct DeviceContext::Block : Allocation {
  std::shared_ptr<DeviceContext> keeper;

  static void end(Allocation* allocation) noexcept {
    std::unique_ptr<Block> self(static_cast<Block*>(allocation));
    if (self->context->inherited()) return keep_inherited(std::move(self));
    if (self->data) self->context->allocator.release(self->data);
  }
};

struct DeviceContext::Reference : Allocation {
  std::shared_ptr<DeviceContext> keeper;
  std::function<void(void*)> deleter;
  /// The buffer that the memory belongs to, if any.
  Buffer parent;
  std::list<Owner>::iterator entry;

  static void end(Allocation* allocation) noexcept {
    std::unique_ptr<Reference> self(static_cast<Reference*>(allocation));
    if (self->context->inherited()) return keep_inherited(std::move(self));
    self->context->outside_.lock()->references.erase(self->entry);
    try {
      if (self->deleter) self->deleter(self->data);
    } catch (const std::exception& error) {
      fatal(error);
    }
  }
};

Allocation* DeviceContext::allocate(std::size_t size, const char* op, const Site& site) {
  auto block = std::make_unique<Block>();
  block->size = size;
  block->device = device;
  block->context = this;
  block->destroy = Block::end;
  block->keeper = shared_from_this();
  if (size != 0 && !allocator.allocate({block.get(), size, op, site})) return nullptr;
  return block.release();
}

Buffer DeviceContext::owner_of(const std::byte* data, std::size_t size) {
  Allocation* found = nullptr;
  const auto consider = [&](const Owner& owner) {
    Allocation& buffer = *owner.buffer;
    if (!found && !buffer.borrowed && contains(buffer.data, buffer.size, data, size) &&
        try_share(buffer)) {
      found = &buffer;
    }
  };
  allocator.with_owner(data, consider);
  const auto outside = outside_.lock();
  for (const Owner& reference : outside->references) consider(reference);
  return Buffer(found);
}

Allocation* DeviceContext::refer_to(std::byte* data, std::size_t size,
                                    std::function<void(void*)> deleter, const char* op,
                                    const Site& site) {
  // Whoever produced the memory may still be writing it, on a stream that the engine never sees.
  driver->wait_for_outside_work();
  auto reference = std::make_unique<Reference>();
  reference->parent = owner_of(data, size);
  if (size != 0 && reference->parent == Buffer() &&
      (!allocator.explain(data).empty() || !driver->may_hold(data, size))) {
    std::vector<Detail> details = explain(data);
    details.insert(details.begin(),
                   {"memory", fmt::format("{} bytes on {}", size, to_string(device))});
    details.push_back({"at", to_string(site)});
    throw DeviceError(op, "the range is not inside live device memory", details);
  }
  reference->data = data;
  reference->size = size;
  reference->device = device;
  reference->borrowed = !deleter;
  reference->context = this;
  reference->destroy = Reference::end;
  reference->keeper = shared_from_this();
  reference->deleter = std::move(deleter);
  const auto outside = outside_.lock();
  reference->entry =
      outside->references.insert(outside->references.end(), {reference.get(), size, op, site});
  return reference.release();
}

void* DeviceContext::raw_allocate(std::size_t size, const Site& site) {
  auto* const address = static_cast<std::byte*>(driver->allocate(size));
  if (!address) return nullptr;
  try {
    outside_.lock()->raw[address] = {nullptr, size, "device_malloc", site};
  } catch (...) {
    driver->free(address);
    throw;
  }
  return address;
}

void DeviceContext::raw_free(std::byte* address, const Site& site) {
  const auto refuse = [&](const char* reason, std::vector<Detail> details, const char* fix) {
    details.push_back({"at", to_string(site)});
    details.push_back({"fix", fix});
    throw DeviceError("device_free", reason, details);
  };
  if (std::vector<Detail> owned = allocator.explain(address); !owned.empty()) {
    refuse("the address belongs to the allocator", std::move(owned),
           "remove this call: a buffer lends its pointer, and frees it itself");
  }
  bool known = false;
  {
    const auto outside = outside_.lock();
    if (const auto raw = outside->raw.find(address); raw != outside->raw.end()) {
      for (const Owner& reference : outside->references) {
        if (!contains(address, raw->second.size, reference.buffer->data, 0)) continue;
        refuse("a buffer still refers to the memory",
               {{"owner", raw->second.describe()}, {"user", reference.describe()}},
               "drop the buffer first, or wrap the memory with a deleter");
      }
      outside->raw.erase(raw);
      known = true;
    }
  }
  if (!known) {
    refuse("the address did not come from device_malloc, or is already free", explain(address),
           "free each address once, exactly as it was returned");
  }
  driver->free(address);
}

std::vector<Detail> DeviceContext::explain(const std::byte* address) const {
  std::vector<Detail> details = allocator.explain(address);
  const auto outside = outside_.lock();
  for (const auto& [start, owner] : outside->raw) {
    if (contains(start, owner.size, address, 0)) details.push_back({"owner", owner.describe()});
  }
  for (const Owner& reference : outside->references) {
    if (contains(reference.buffer->data, reference.size, address, 0)) {
      details.push_back({"user", reference.describe()});
    }
  }
  if (details.empty()) details.push_back({"owner", "nobody known on " + to_string(device)});
  return details;
}

void DeviceContext::keep_error() noexcept {
  const auto error = error_.lock();
  if (!*error) *error = std::current_exception();
}

void DeviceContext::rethrow_error() {
  const auto error = error_.with([](auto& kept) { return std::exchange(kept, nullptr); });
  if (error) std::rethrow_exception(error);
}

}  // namespace strain::detail
