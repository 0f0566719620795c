#include "memory/dispatcher.h"

#include <algorithm>
#include <utility>

#include "memory/cuda_driver.h"
#include "strain/sync/state.h"
#include "sync/inherited.h"

namespace strain::detail {
namespace {

/// How far a caller may run ahead of a stream. It bounds the memory that queued work holds.
constexpr std::size_t kQueueDepth = 1024;

struct Current {
  std::atomic<Dispatcher*> dispatcher{new Dispatcher};

  ~Current() { delete dispatcher.load(); }

  // No kernel may still be running when the statics that it uses are destroyed.
  void drain() {
    Dispatcher* const last = dispatcher.load();
    if (last->inherited() || modes().in_kernel) return;
    try {
      last->drain(nullptr);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the runtime has unloaded.
    }
  }
};

bool overlap(const std::vector<Buffer>& some, const std::vector<Buffer>& others) {
  const std::less<> before;
  for (const Buffer& a : some) {
    for (const Buffer& b : others) {
      if (a.device() == b.device() && before(a.data(), b.data() + b.size()) &&
          before(b.data(), a.data() + a.size())) {
        return true;
      }
    }
  }
  return false;
}

// A stream runs in order, so its last conflict stands for all the earlier ones.
const Work* last_conflict(const std::list<Work>& queued, const Work& work) {
  const auto found = std::find_if(queued.rbegin(), queued.rend(), [&](const Work& earlier) {
    return overlap(earlier.writes, work.writes) || overlap(earlier.writes, work.reads) ||
           overlap(earlier.reads, work.writes);
  });
  return found == queued.rend() ? nullptr : &*found;
}

[[noreturn]] void refuse_replaced(const char* op, const char* what, Device device) {
  throw DeviceError(op, "the buffer or stream belongs to a driver that has been replaced",
                    {{what, "on " + to_string(device)}});
}

}  // namespace

void refuse_inherited(const DeviceContext& context, const char* op) {
  if (!context.inherited()) return;
  throw DeviceError(
      op, "device state belongs to the parent of this forked process",
      {{"device", to_string(context.device)}, {"fix", "copy the data to the CPU before the fork"}});
}

Dispatcher& Dispatcher::get() {
  if (modes().in_kernel) {
    throw DeviceError("launch", "a kernel cannot allocate, queue or wait on a device");
  }
  auto& slot = process_state<Current>().dispatcher;
  Dispatcher* current = slot.load(std::memory_order_acquire);
  if (!current->inherited()) return *current;
  auto fresh = std::make_unique<Dispatcher>();
  if (!slot.compare_exchange_strong(current, fresh.get())) return *current;
  keep_inherited(std::shared_ptr<Dispatcher>(current));
  return *fresh.release();
}

Dispatcher::Queue Dispatcher::make_queue(const std::shared_ptr<DeviceContext>& context) {
  return {std::make_shared<Lane>(Lane{context}), context->driver->create_stream(), {}};
}

Dispatcher::Queue& Dispatcher::default_queue(Queues& queues, Device device, const char* op) {
  for (Queue& queue : queues) {
    if (queue.lane->context->device == device) return queue;
  }
  if (device.is_cpu()) throw DeviceError(op, "the CPU has no streams, driver or cache");
  if (const std::string why = why_unavailable(device); !why.empty()) {
    throw DeviceError(op, "the device is not available",
                      {{"device", to_string(device)}, {"cause", why}});
  }
  const std::shared_ptr<Driver> driver = device.kind() == DeviceKind::kCuda
                                             ? make_cuda_driver(device.index())
                                             : make_simulated_driver();
  return queues.emplace_front(make_queue(std::make_shared<DeviceContext>(device, driver)));
}

Dispatcher::Queue& Dispatcher::queue_of(Queues& queues, const Stream& stream, const char* op) {
  refuse_inherited(*stream.lane_->context, op);
  for (Queue& queue : queues) {
    if (queue.lane == stream.lane_) return queue;
  }
  refuse_replaced(op, "stream", stream.device());
}

std::shared_ptr<DeviceContext> Dispatcher::context(Device device, const char* op) {
  const auto queues = queues_.lock();
  return default_queue(*queues, device, op).lane->context;
}

Stream Dispatcher::default_stream(Device device, const char* op) {
  const auto queues = queues_.lock();
  return Stream(default_queue(*queues, device, op).lane);
}

std::shared_ptr<Lane> Dispatcher::new_lane(Device device) {
  release_finished();
  const auto queues = queues_.lock();
  const Queue& first = default_queue(*queues, device, "Stream");
  for (const Queue& queue : *queues) {
    const bool dropped = &queue != &first && queue.lane.use_count() == 1 && queue.work.empty();
    if (dropped && queue.lane->context == first.lane->context) return queue.lane;
  }
  return queues->emplace_back(make_queue(first.lane->context)).lane;
}

std::shared_ptr<DeviceContext> Dispatcher::attach(Device device,
                                                  const std::shared_ptr<Driver>& driver) {
  Queue queue = make_queue(std::make_shared<DeviceContext>(device, driver));
  return queues_.lock()->emplace_front(std::move(queue)).lane->context;
}

void Dispatcher::detach(const DeviceContext* context) {
  drain(context);
  Queues ended;
  {
    const auto queues = queues_.lock();
    for (auto next = queues->begin(); next != queues->end();) {
      const auto queue = next++;
      if (queue->lane->context.get() == context) ended.splice(ended.end(), *queues, queue);
    }
  }
  // Another thread may have queued more since the drain, and its buffers must outlast it.
  for (Queue& queue : ended) queue.stream.reset();
}

void Dispatcher::collect_finished(Queues& queues, std::list<Work>& finished) {
  for (Queue& queue : queues) {
    while (!queue.work.empty() && queue.work.front().done->ready()) {
      finished.splice(finished.end(), queue.work, queue.work.begin());
    }
  }
}

void Dispatcher::release_finished() {
  // Declared first, so that deleters run after the lock is released.
  std::list<Work> finished;
  const auto queues = queues_.lock();
  collect_finished(*queues, finished);
}

Event Dispatcher::submit(const Stream& stream, Work work, const char* op,
                         FunctionRef<void(DriverStream&, const Work&)> issue) {
  Event event;
  event.context_ = stream.lane_->context;
  for (const auto* buffers : {&work.reads, &work.writes}) {
    for (const Buffer& buffer : *buffers) {
      const DeviceContext* const context = DeviceContext::of(buffer);
      if (!context || context == event.context_.get()) continue;
      refuse_inherited(*context, op);
      refuse_inherited(*event.context_, op);
      refuse_replaced(op, "buffer", buffer.device());
    }
  }
  std::list<Work> pending;
  Work& mine = pending.emplace_back(std::move(work));

  for (std::shared_ptr<DriverEvent> blocker;; std::exchange(blocker, nullptr)->synchronize()) {
    std::list<Work> finished;
    const auto queues = queues_.lock();
    collect_finished(*queues, finished);
    Queue& queue = queue_of(*queues, stream, op);
    if (queue.work.size() >= kQueueDepth) blocker = queue.work.front().done;
    for (const Queue& other : *queues) {
      const Work* const conflict = &other == &queue ? nullptr : last_conflict(other.work, mine);
      if (!conflict) continue;
      // Only the caller can wait for another driver's event.
      if (other.lane->context == event.context_) {
        queue.stream->wait(conflict->done);
      } else {
        blocker = conflict->done;
      }
    }
    if (blocker) continue;

    issue(*queue.stream, mine);
    try {
      event.event_ = mine.done = queue.stream->record();
    } catch (const std::bad_alloc&) {
      // The work cannot be taken back, so it must not be reported as failed. With no event to hold
      // them by, the buffers can be let go only once it has run.
      queue.stream->synchronize();
      return event;
    } catch (...) {
      queue.stream->synchronize();
      throw;
    }
    queue.work.splice(queue.work.end(), pending);
    return event;
  }
}

Event Dispatcher::launch(const Stream& stream, Work work, const char* op) {
  DeviceContext* const context = stream.lane_->context.get();
  work.modes.emplace();
  return submit(stream, std::move(work), op, [&](DriverStream& to, const Work& queued) {
    to.launch([context, &queued] {
      const ModesScope launchers(*queued.modes);
      modes().in_kernel = true;
      try {
        queued.kernel();
      } catch (...) {
        context->keep_error();
      }
    });
  });
}

void Dispatcher::wait(const Stream& stream, const Event& event) {
  if (!event.event_) return;
  refuse_inherited(*event.context_, "wait");
  if (event.context_ != stream.lane_->context) return event.event_->synchronize();
  submit(stream, {}, "wait", [&](DriverStream& to, const Work&) { to.wait(event.event_); });
}

void Dispatcher::drain(const DeviceContext* context) {
  std::vector<std::shared_ptr<DriverEvent>> ends;
  {
    const auto queues = queues_.lock();
    for (const Queue& queue : *queues) {
      if (context && queue.lane->context.get() != context) continue;
      if (!queue.work.empty()) ends.push_back(queue.work.back().done);
    }
  }
  for (const auto& end : ends) end->synchronize();
  release_finished();
}

void Dispatcher::synchronize(const Buffer& buffer) {
  const Work probe{{}, {buffer}, {}, {}};
  std::vector<Event> uses;
  {
    const auto queues = queues_.lock();
    for (const Queue& queue : *queues) {
      if (const Work* use = last_conflict(queue.work, probe)) {
        uses.emplace_back().context_ = queue.lane->context;
        uses.back().event_ = use->done;
      }
    }
  }
  for (const Event& use : uses) use.event_->synchronize();
  release_finished();
  for (const Event& use : uses) use.context_->rethrow_error();
}

}  // namespace strain::detail
