#include "fuzz/checking/caller.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "fuzz/oracle/heap_filler.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/worker/faults.h"

// The user's test may be built with a sanitizer, and this library is not.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const void* start, std::size_t bytes);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const void* start, std::size_t bytes);
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace strain::fuzz::checking {
namespace {

constexpr std::size_t kLeastMargin = 256;
/// A block of a GPU kernel may reach this far, or as far again as the tensor is long.
constexpr std::size_t kLeastDeviceMargin = 16 << 10;
constexpr std::size_t kPageBytes = 4096;

std::array<std::span<std::byte>, 2> margins_of(const Placed& placed, const Passed& tensor) {
  const auto before = static_cast<std::size_t>(placed.storage - placed.region.data());
  return {placed.region.first(before), placed.region.subspan(before + tensor.storage.size())};
}

/// The first byte of a margin that no longer holds the sentinel, or null.
const std::byte* first_change(std::span<const std::byte> margin, const Bytes& sentinel) {
  const std::size_t step = sentinel.size();
  // It is intact if it starts right, and equals itself shifted by one element.
  if (margin.empty() ||
      (std::memcmp(margin.data(), sentinel.data(), step) == 0 &&
       std::memcmp(margin.data(), margin.data() + step, margin.size() - step) == 0))
    return nullptr;
  std::size_t at = 0;
  while (margin[at] == sentinel[at % step]) ++at;
  return &margin[at];
}

}  // namespace

Placed Caller::place(const Passed& tensor, const Request& request) {
  const std::size_t bytes = tensor.storage.size();
  const auto alignment = static_cast<std::size_t>(tensor.alignment);
  const std::size_t zone = (std::max(bytes, kLeastDeviceMargin) / kPageBytes + 1) * kPageBytes;
  std::span<std::byte> region =
      arena_.pages(bytes + (request.is_for_device ? 2 * zone : kLeastMargin + alignment));
  std::size_t start = request.guards_start ? 0 : (region.size() - bytes) / alignment * alignment;
  if (request.is_for_device) start = zone;
  std::ranges::copy(tensor.sentinel, region.begin());
  for (std::size_t done = tensor.sentinel.size(); done < region.size(); done *= 2)
    std::memcpy(region.data() + done, region.data(), done);
  std::ranges::copy(tensor.storage, region.data() + start);
  return {region.data() + start, region};
}

Reply Caller::call(const Request& request) {
  arena_.reset();
  placed_.clear();
  for (const Passed& tensor : request.tensors) placed_.push_back(place(tensor, request));
  const auto mark_margins = [&](void (*mark)(const void*, std::size_t)) {
    for (std::size_t k = 0; mark != nullptr && k < placed_.size(); ++k) {
      for (const std::span<std::byte> margin : margins_of(placed_[k], request.tensors[k]))
        mark(margin.data(), margin.size());
    }
  };

  Reply reply;
  mark_margins(__asan_poison_memory_region);
  request_ = &request;
  const Stopwatch watch;
  try {
    kernel_(request, placed_, reply);
  } catch (const std::exception& error) {
    reply.status.ending = Ending::refused;
    reply.text = error.what();
  }
  reply.status.seconds = watch.seconds();
  request_ = nullptr;
  mark_margins(__asan_unpoison_memory_region);

  for (std::size_t k = 0; k < placed_.size(); ++k) {
    const Passed& tensor = request.tensors[k];
    const std::span<const std::byte> now(placed_[k].storage, tensor.storage.size());
    Bytes& changed = reply.storages.emplace_back();
    if (!now.empty() && std::memcmp(now.data(), tensor.storage.data(), now.size()) != 0)
      changed.assign(now.begin(), now.end());
    for (const std::span<std::byte> margin : margins_of(placed_[k], tensor)) {
      if (const std::byte* stray = first_change(margin, tensor.sentinel))
        reply.status = {Ending::strayed, true, static_cast<std::int32_t>(k), stray - now.data()};
    }
  }
  return reply;
}

void Caller::report_faults(int socket) {
  static struct {
    const Caller* caller;
    int socket;
    struct sigaction earlier;
  } state = {};
  state = {this, socket, {}};
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int number, siginfo_t* info, void* context) {
    const Caller& caller = *state.caller;
    const auto address = reinterpret_cast<std::intptr_t>(info->si_addr);
    for (std::size_t k = 0; caller.request_ != nullptr && k < caller.placed_.size(); ++k) {
      const Placed& placed = caller.placed_[k];
      const std::intptr_t into = address - reinterpret_cast<std::intptr_t>(placed.region.data());
      const auto page = static_cast<std::intptr_t>(kPageBytes);
      if (info->si_code != SEGV_ACCERR || into < -page || into >= std::ssize(placed.region) + page)
        continue;
      const Status status = {Ending::strayed, is_write(*static_cast<const ucontext_t*>(context)),
                             static_cast<std::int32_t>(k),
                             address - reinterpret_cast<std::intptr_t>(placed.storage)};
      if (write(state.socket, &status, sizeof status) < 0 || caller.request_->is_quiet) _exit(1);
      break;
    }
    // The fault comes again, for a sanitizer or Python to print the stack.
    sigaction(number, &state.earlier, nullptr);
    if (info->si_code <= 0) kill(getpid(), number);
  };
  sigaction(SIGSEGV, &action, &state.earlier);
}

void Caller::serve(int socket, int log) {
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  prctl(PR_SET_PDEATHSIG, long{SIGKILL});
  // Ctrl-C is for the check, which then ends this process.
  struct sigaction ignore = {};
  ignore.sa_handler = SIG_IGN;
  sigaction(SIGINT, &ignore, nullptr);
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  report_faults(socket);
  Request request;
  for (bool is_open = send(socket, Reply()); is_open && receive(socket, request);) {
    fill_new_heap_with(request.filler);
    const Reply reply = call(request);
    is_open = std::fflush(nullptr) == 0 && send(socket, reply);
  }
  _exit(0);
}

void Caller::serve_on_new_thread(int socket, int log) {
  // TSan allows no new thread after a fork from several.
  if (__tsan_acquire != nullptr) serve(socket, log);
  std::thread([&] { serve(socket, log); }).join();
  _exit(1);
}

}  // namespace strain::fuzz::checking
