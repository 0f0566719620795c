#include "fuzz/worker/programs/mirrored_adapter.h"

#include <algorithm>
#include <span>

#include "fuzz/model/format.h"
#include "fuzz/model/shape.h"

namespace strain::fuzz {
namespace {

bool is_empty(const Layout& layout) { return std::ranges::count(layout.shape, 0) > 0; }

bool fits(const Layout& layout, std::size_t bytes) {
  Wide last = layout.offset;
  for (std::size_t dim = 0; dim < std::min(layout.shape.size(), layout.strides.size()); ++dim)
    last += std::max<Wide>(Wide{layout.shape[dim] - 1} * layout.strides[dim], 0);
  return last < static_cast<Wide>(bytes / format_of(layout.dtype).bytes);
}

}  // namespace

/// The host's copy of one storage. It belongs to the handles, and not to the storage, which
/// autograd may keep after the harness has taken its buffer back.
struct MirroredAdapter::Mirror {
  std::span<std::byte> host;
  /// As `describe` gives it. A wrapped buffer's is unknown up to the first refresh.
  std::optional<const void*> device = {};
  std::vector<std::byte> owned = {};
};

struct MirroredAdapter::Held {
  Handle inner;
  /// Null up to the first refresh, and for an empty result, which need not keep a storage alive.
  std::shared_ptr<Mirror> mirror;
};

MirroredAdapter::Held& MirroredAdapter::held_in(const Handle& handle) {
  return *std::any_cast<const std::shared_ptr<Held>&>(handle);
}

Handle MirroredAdapter::hold(Handle inner, std::shared_ptr<Mirror> mirror) {
  auto held = std::make_shared<Held>(Held{std::move(inner), std::move(mirror)});
  tensors_.push_back(held);
  return held;
}

template <typename Work>
void MirroredAdapter::refreshing(const Work& work) {
  try {
    work();
  } catch (...) {
    refresh();
    throw;
  }
  refresh();
}

std::optional<Description> MirroredAdapter::try_describe(const Held& held) try {
  return CheckedAdapter::describe(held.inner);
} catch (const std::exception&) {
  // An unjudged line may give a dtype that programs lack. If the oracle asks, it gets the error.
  return std::nullopt;
}

// A fault in a device's kernel fails all later calls in the process. So a download that throws ends
// the process, as a crash on the CPU does.
void MirroredAdapter::refresh() noexcept {
  if (is_deferring_) return;
  std::erase_if(tensors_, [](const std::weak_ptr<Held>& held) { return held.expired(); });
  std::map<const void*, std::shared_ptr<Mirror>> fresh;
  for (const std::weak_ptr<Held>& weak : tensors_) {
    Held& held = *weak.lock();
    const std::optional<Description> given = try_describe(held);
    if (!given || (!held.mirror && is_empty(given->layout))) continue;
    const std::size_t bytes = storage_bytes(held.inner);
    if (bytes == 0) continue;
    if (const auto known = fresh.find(given->storage); known != fresh.end()) {
      if (!held.mirror) held.mirror = known->second;
      continue;
    }
    if (!held.mirror) {
      held.mirror = std::make_shared<Mirror>();
      held.mirror->owned.resize(bytes);
      held.mirror->host = held.mirror->owned;
    }
    Mirror& mirror = *held.mirror;
    if (!mirror.device) mirror.device = given->storage;
    if (mirror.device != given->storage) continue;
    download(held.inner, mirror.host.data(), std::min(mirror.host.size(), bytes));
    fresh.emplace(given->storage, held.mirror);
  }
}

Handle MirroredAdapter::wrap(const Buffer& buffer) {
  const std::span host(static_cast<std::byte*>(buffer.storage),
                       buffer.elements * format_of(buffer.layout.dtype).bytes);
  Handle result;
  refreshing([&] { result = hold(CheckedAdapter::wrap(buffer), std::make_shared<Mirror>(host)); });
  return result;
}

std::vector<Handle> MirroredAdapter::apply(const Call& call) {
  Call inner = call;
  for (const Handle*& operand : inner.operands) operand = &held_in(*operand).inner;
  if (inner.out != nullptr) inner.out = &held_in(*inner.out).inner;
  std::vector<Handle> results;
  refreshing([&] {
    for (Handle& result : CheckedAdapter::apply(inner)) {
      if (call.form == Form::plain) results.push_back(hold(std::move(result)));
    }
  });
  return results;
}

Description MirroredAdapter::describe(const Handle& tensor) {
  const Held& held = held_in(tensor);
  Description given = CheckedAdapter::describe(held.inner);
  const Mirror* mirror = held.mirror.get();
  // An op may have given its destination another storage, which has no mirror.
  const bool has_moved = mirror != nullptr && mirror->device && mirror->device != given.storage;
  const bool is_shown = mirror != nullptr && !has_moved;
  if (!has_moved && !is_empty(given.layout) &&
      !(is_shown && mirror->device && fits(given.layout, mirror->host.size()))) {
    throw std::runtime_error("describe gives a tensor that reaches past its storage_bytes");
  }
  given.storage = is_shown ? mirror->host.data() : nullptr;
  return given;
}

void MirroredAdapter::backward(const Handle& root, const Handle* cotangent, bool retain_graph) {
  refreshing([&] {
    CheckedAdapter::backward(held_in(root).inner,
                             cotangent != nullptr ? &held_in(*cotangent).inner : nullptr,
                             retain_graph);
  });
}

std::optional<Handle> MirroredAdapter::grad(const Handle& leaf) {
  std::optional<Handle> result;
  refreshing([&] {
    if (auto gradient = CheckedAdapter::grad(held_in(leaf).inner))
      result.emplace(hold(*std::move(gradient)));
  });
  return result;
}

void MirroredAdapter::defer() {
  is_deferring_ = true;
  CheckedAdapter::defer();
}

void MirroredAdapter::evaluate(const std::vector<Handle*>& outputs) {
  is_deferring_ = false;
  std::vector<Handle*> inner;
  for (const Handle* output : outputs) {
    // Two names may share a handle.
    Handle* const handle = &held_in(*output).inner;
    if (std::ranges::count(inner, handle) == 0) inner.push_back(handle);
  }
  // After a failure, the outputs may have no storage, and nothing is read.
  CheckedAdapter::evaluate(inner);
  refresh();
}

std::unique_ptr<Adapter> open_adapter(std::unique_ptr<Adapter> adapter,
                                      const std::map<std::string, std::string>& settings) {
  for (const auto& [key, value] : settings) adapter->configure(key, value);
  if (adapter->info().has_device_memory)
    return std::make_unique<MirroredAdapter>(std::move(adapter));
  return std::make_unique<CheckedAdapter>(std::move(adapter));
}

}  // namespace strain::fuzz
