#include "sanitizers/run/preload/message.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/session.h"
#include "sanitizers/run/preload/turns/turns.h"

namespace strain::preload {
namespace {

constexpr std::size_t kMessageBytes = 256 << 10;
constexpr std::size_t kValueBytes = 1024;

constinit std::array<std::atomic<std::uint64_t>, 4096> reports_sent = {};

const char* name_of(Checker checker) { return kCheckerNames[static_cast<std::size_t>(checker)]; }

void remark(const char* type, Checker checker, const char* format, std::va_list arguments) {
  Message(type).add("checker", "%s", name_of(checker)).add_list("text", format, arguments).send();
}

}  // namespace

Message::Message(const char* type) : bytes_(static_cast<char*>(map_pages(kMessageBytes))) {
  add(type, "%d", getpid());
}

Message::~Message() {
  if (bytes_ != nullptr) unmap_pages(bytes_, kMessageBytes);
}

Message& Message::add(const char* key, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  add_list(key, format, arguments);
  va_end(arguments);
  return *this;
}

Message& Message::add_list(const char* key, const char* format, std::va_list arguments) {
  if (bytes_ == nullptr || size_ + (2 * kValueBytes) > kMessageBytes) return *this;
  // TSan sees what vsnprintf writes, and would take two threads' reuse of these pages for a race.
  char value[kValueBytes];
  std::vsnprintf(value, sizeof value, format, arguments);
  for (const char* text : {key, static_cast<const char*>(value)}) {
    while (*text != 0) bytes_[size_++] = *text++;
    ++size_;
  }
  return *this;
}

Message& Message::add_frames(const Stack* stack) {
  if (stack == nullptr) return *this;
  for (const std::uintptr_t frame : stack->frames) {
    const Code code = locate_call(frame);
    if (code.is_own) continue;
    // Nor may it see a read of the loader's string, which another thread may have allocated.
    char path[1000] = {};
    for (std::size_t i = 0; code.path != nullptr && code.path[i] != 0 && i + 1 < sizeof path; ++i)
      path[i] = code.path[i];
    add("frame", "%zx %s", code.offset, path);
  }
  return *this;
}

void Message::send() {
  Channel& shared = *channel();
  // With no memory for the message, the log is marked as having lost one.
  const std::size_t room = bytes_ == nullptr ? Channel::kLogBytes + 1 : room_for_message(size_);
  const std::uint64_t start = shared.log_used.fetch_add(room);
  if (start + room > Channel::kLogBytes) return;
  auto* envelope = reinterpret_cast<Envelope*>(&shared.log[start]);
  envelope->size = size_;
  std::copy_n(bytes_, size_, &shared.log[start + sizeof(Envelope)]);
  envelope->is_complete = true;
}

Report::Report(Checker checker, const char* kind, const char* title)
    : message_("report"), kind_(kind), identity_(code_key(kind, 0)) {
  message_.add("checker", "%s", name_of(checker)).add("kind", "%s", kind).add("title", "%s", title);
}

Report& Report::detail(const char* label, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  message_.add("label", "%s", label).add_list("detail", format, arguments);
  va_end(arguments);
  return *this;
}

Report& Report::stack(const Stack* stack, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  message_.add_list("stack", format, arguments).add_frames(stack);
  va_end(arguments);
  identity_ = mix(identity_, stack == nullptr ? 0 : stack->hash);
  return *this;
}

Report& Report::stuck() { return field("stuck", "yes"); }

Report& Report::field(const char* key, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  message_.add_list(key, format, arguments);
  va_end(arguments);
  return *this;
}

void Report::send() {
  if (is_alone()) {
    dprintf(STDERR_FILENO, "strain: the thread checker reports: %s\n", kind_);
    std::abort();
  }
  if (reports_sent[identity_ % reports_sent.size()].exchange(identity_) != identity_)
    message_.send();
}

void note(Checker checker, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  remark("note", checker, format, arguments);
  va_end(arguments);
}

void cannot_see(Checker checker, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  remark("blind", checker, format, arguments);
  va_end(arguments);
}

void sees_in_part(Checker checker, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  remark("partly-blind", checker, format, arguments);
  va_end(arguments);
}

void end_run() {
  turns::freeze();
  Message("end-run").send();
  for (int tenths = 0; tenths < 50; ++tenths) pause_for(100'000);
}

}  // namespace strain::preload
