#pragma once

// What a process tells the command. All of it needs a channel, and a Guard.

#include <cstdarg>

#include "sanitizers/run/preload/channel.h"
#include "sanitizers/run/preload/stack.h"

namespace strain::preload {

/// Pairs of a key and a value. The first has the message's type for its key and the process's id
/// for its value. sanitizers/run/listener.cc reads them.
class Message {
 public:
  explicit Message(const char* type);
  ~Message();
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  [[gnu::format(printf, 3, 4)]] Message& add(const char* key, const char* format, ...);
  Message& add_list(const char* key, const char* format, std::va_list arguments);
  /// A "frame" for each that is not this library's.
  Message& add_frames(const Stack* stack);
  void send();

 private:
  char* bytes_;
  std::size_t size_ = 0;
};

/// One finding. Of those with the same kind and stacks, a process sends only the first. In a title
/// or a detail, `{1}` becomes the program's own function and line in the first stack, and so on.
class Report {
 public:
  /// `kind` is a word such as "double-free". `title` holds no address or size.
  Report(Checker checker, const char* kind, const char* title);

  [[gnu::format(printf, 3, 4)]] Report& detail(const char* label, const char* format, ...);
  /// The format gives its heading: "freed by thread %u". A null stack is shown as unknown.
  [[gnu::format(printf, 3, 4)]] Report& stack(const Stack* stack, const char* format, ...);
  /// Says that the program can never go on, so that the command ends the run.
  Report& stuck();
  /// Adds a pair that is for the command, and is not shown.
  [[gnu::format(printf, 3, 4)]] Report& field(const char* key, const char* format, ...);
  void send();
  /// Sends it even if it is not the first of its kind and stacks.
  void send_again() { message_.send(); }

 private:
  Message message_;
  const char* kind_;
  std::uint64_t identity_;
};

/// A remark for the summary, which changes no verdict.
[[gnu::format(printf, 2, 3)]] void note(Checker checker, const char* format, ...);

/// Says why the checker is blind to what this process does. The run then cannot come out clean.
[[gnu::format(printf, 2, 3)]] void cannot_see(Checker checker, const char* format, ...);

/// Says what the checker misses. That rules out a clean run only if it saw no call at all.
[[gnu::format(printf, 2, 3)]] void sees_in_part(Checker checker, const char* format, ...);

/// Has the command end the run after a finding, and waits some seconds for that. For a program
/// that would otherwise hang.
void end_run();

}  // namespace strain::preload
