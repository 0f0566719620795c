#include "strain/memory/stream.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "memory/dispatcher.h"

namespace strain {
namespace {

using detail::Dispatcher;
using detail::modes;
using detail::StreamChoice;
using detail::Work;

constexpr const char* kCopy = "copy_bytes";

[[noreturn]] void refuse_kernel(Device device, const char* op, const Site& site) {
  throw DeviceError(op, "this device holds and copies memory, but runs no kernels",
                    {{"device", to_string(device)},
                     {"at", to_string(site)},
                     {"fix", "move the data to the CPU or the simulated device first"}});
}

void check_range(const char* side, const Buffer& buffer, std::size_t offset, std::size_t size,
                 const Site& site) {
  if (offset <= buffer.size() && size <= buffer.size() - offset) return;
  throw ValueError(
      kCopy, "the range lies outside its buffer",
      {{side, fmt::format("{} bytes at offset {}, in a buffer of {}", size, offset, buffer.size())},
       {"at", to_string(site)}});
}

// One side at least is on a device, both are on the same one if so, and the ranges are apart.
Event queue_copy(const Buffer& to, std::size_t to_offset, const Buffer& from,
                 std::size_t from_offset, std::size_t size) {
  const bool to_host = to.device().is_cpu();
  const CopyKind kind = to_host                  ? CopyKind::kDeviceToHost
                        : from.device().is_cpu() ? CopyKind::kHostToDevice
                                                 : CopyKind::kDeviceToDevice;
  return Dispatcher::get().submit(
      current_stream(to_host ? from.device() : to.device()), {{from}, {to}, {}, {}}, kCopy,
      [&](DriverStream& stream, const Work&) {
        stream.copy(to.data() + to_offset, from.data() + from_offset, size, kind);
      });
}

bool is_borrowed_host(const Buffer& buffer) {
  return buffer.device().is_cpu() && buffer.is_borrowed();
}

}  // namespace

bool Event::ready() const {
  if (!event_) return true;
  detail::refuse_inherited(*context_, "ready");
  return event_->ready();
}

void Event::synchronize() const {
  if (!event_) return;
  detail::refuse_inherited(*context_, "synchronize");
  Dispatcher& dispatcher = Dispatcher::get();
  event_->synchronize();
  dispatcher.release_finished();
  context_->rethrow_error();
}

Stream::Stream(Device device) : lane_(Dispatcher::get().new_lane(device)) {}

Device Stream::device() const noexcept { return lane_->context->device; }

Event Stream::launch(const char* op, std::vector<Buffer> reads, std::vector<Buffer> writes,
                     std::function<void()> kernel, Site site) const {
  if (!kernel) throw ValueError(op, "the kernel is empty", {{"at", to_string(site)}});
  if (!lane_->context->driver->runs_kernels()) refuse_kernel(device(), op, site);
  for (const auto* buffers : {&reads, &writes}) {
    for (const Buffer& buffer : *buffers) {
      if (buffer.device() == device() || buffer == Buffer()) continue;
      throw DeviceError(op, "a kernel cannot use another device's memory",
                        {{"stream", "on " + to_string(device())},
                         {"buffer", "on " + to_string(buffer.device())},
                         {"at", to_string(site)},
                         {"fix", "copy it to the stream's device first"}});
    }
  }
  return Dispatcher::get().launch(*this,
                                  {std::move(reads), std::move(writes), std::move(kernel), {}}, op);
}

Event Stream::record() const {
  return Dispatcher::get().submit(*this, {}, "record", [](DriverStream&, const Work&) {});
}

void Stream::wait(const Event& event) const { Dispatcher::get().wait(*this, event); }

void Stream::synchronize() const { record().synchronize(); }

Stream default_stream(Device device) {
  return Dispatcher::get().default_stream(device, "default_stream");
}

Stream current_stream(Device device) {
  for (const StreamChoice* choice = modes().streams; choice; choice = choice->outer) {
    if (choice->stream->device() == device) return *choice->stream;
  }
  return Dispatcher::get().default_stream(device, "current_stream");
}

StreamScope::StreamScope(Stream stream)
    : choice_{std::make_shared<Stream>(std::move(stream)),
              std::exchange(modes().streams, &choice_)} {}

StreamScope::~StreamScope() {
  // Scopes held in members or optionals can end out of order.
  for (StreamChoice** link = &modes().streams; *link; link = &(*link)->outer) {
    if (*link != &choice_) continue;
    *link = choice_.outer;
    return;
  }
  detail::fatal(SyncError("~StreamScope", "the scope ends in a thread or task other than its own"));
}

void synchronize(Device device) {
  if (device.is_cpu()) return;
  Dispatcher& dispatcher = Dispatcher::get();
  const auto context = dispatcher.context(device, "synchronize");
  dispatcher.drain(context.get());
  context->rethrow_error();
}

void synchronize(const Buffer& buffer) {
  detail::DeviceContext* const context = detail::DeviceContext::of(buffer);
  if (context) detail::refuse_inherited(*context, "synchronize");
  Dispatcher::get().synchronize(buffer);
  if (context) context->rethrow_error();
}

void require_kernels(Device device, const char* op, Site site) {
  if (device.is_cpu()) return;
  if (!Dispatcher::get().context(device, op)->driver->runs_kernels()) {
    refuse_kernel(device, op, site);
  }
}

void copy_bytes(const Buffer& to, std::size_t to_offset, const Buffer& from,
                std::size_t from_offset, std::size_t size, Site site) {
  const Event done = copy_bytes_async(to, to_offset, from, from_offset, size, site);
  if (to.device().is_cpu() || from.device().is_cpu()) done.synchronize();
}

Event copy_bytes_async(const Buffer& to, std::size_t to_offset, const Buffer& from,
                       std::size_t from_offset, std::size_t size, Site site) {
  check_range("to", to, to_offset, size, site);
  check_range("from", from, from_offset, size, site);
  if (size == 0) return {};
  std::byte* const target = to.data() + to_offset;
  const std::byte* const source = from.data() + from_offset;

  if (to.device().is_cpu() && from.device().is_cpu()) {
    std::memmove(target, source, size);
    return {};
  }
  if (to.device().is_cpu() || from.device().is_cpu()) {
    Event done = queue_copy(to, to_offset, from, from_offset, size);
    if (is_borrowed_host(to) || is_borrowed_host(from)) done.synchronize();
    return done;
  }
  const bool same_device = to.device() == from.device();
  const std::less<> before;
  if (same_device && !(before(target, source + size) && before(source, target + size))) {
    return queue_copy(to, to_offset, from, from_offset, size);
  }
  // A driver copies neither between overlapping ranges nor to another driver's memory.
  const Buffer stage =
      Buffer::allocate(same_device ? to.device() : Device::cpu(), size, kCopy, site);
  queue_copy(stage, 0, from, from_offset, size);
  return queue_copy(to, to_offset, stage, 0, size);
}

}  // namespace strain
