#include "fuzz/checking/isolation.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "fuzz/finding/crash_report.h"
#include "fuzz/process/spawn.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

constexpr double kStartSeconds = 300;
/// For the first call of all, in multiples of the timeout.
constexpr double kFirstCallFactor = 6;
/// For a sanitizer or Python to print a stack.
constexpr double kDyingSeconds = 20;
constexpr off_t kMostOutput = 64 << 10;

}  // namespace

Isolation::Isolation(Subject& subject, bool in_process) : subject_(subject) {
  if (in_process) in_process_.emplace(subject.kernel());
}

void Isolation::start() {
  log_ = Descriptor(memfd_create("strain", MFD_CLOEXEC), "cannot make a log");
  check_errno(fcntl(log_.get(), F_SETFL, O_APPEND) == 0, "cannot make a log");
  {
    auto [ours, theirs] = make_socket_pair();
    socket_ = std::move(ours);
    child_ = subject_.launch(theirs.get(), log_.get());
  }
  is_first_call_ = true;
  Reply greeting;
  if (wait_for_reply(kStartSeconds) && receive(socket_.get(), greeting)) return;
  const std::string ending = reap(1);
  throw check::SpecError(
      fmt::format("the process for the kernel did not start ({}):\n{}", ending, take_output()));
}

void Isolation::stop() {
  if (child_ != 0) reap(0);
}

void Isolation::begin(const Request& request) {
  request_ = &request;
  if (in_process_) return;
  if (child_ == 0) start();
  // If it has died, `finish` says so.
  send(socket_.get(), request);
}

// It counts ticks and not the clock, so that a suspended machine is not taken for a hang.
bool Isolation::wait_for_reply(double seconds) {
  constexpr int kTickMilliseconds = 100;
  for (double waited = 0; waited < seconds;) {
    pollfd wanted = {socket_.get(), POLLIN, 0};
    const int ready = poll(&wanted, 1, kTickMilliseconds);
    if (ready > 0) return true;
    check_errno(ready == 0 || errno == EINTR, "cannot wait for the kernel");
    if (ready == 0) waited += kTickMilliseconds / 1000.0;
    subject_.tick();
    // A process that the kernel has started may hold the socket open after its death.
    siginfo_t ended = {};
    if (waitid(P_PID, child_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0) {
      shutdown(socket_.get(), SHUT_RD);
      return true;
    }
  }
  return false;
}

std::string Isolation::reap(double seconds) {
  const pid_t child = std::exchange(child_, 0);
  std::optional<ChildExit> exit;
  for (int left = static_cast<int>(seconds * 1000); left > 0 && !exit; --left) {
    exit = reap_child(child, WNOHANG);
    if (!exit) usleep(1000);
  }
  if (!exit && kill(child, SIGKILL) == 0) exit = reap_child(child);
  if (!exit) return "an unknown cause";
  return exit->by_signal ? signal_name(exit->code) : fmt::format("exit status {}", exit->code);
}

std::string Isolation::take_output() const {
  const off_t end = lseek(log_.get(), 0, SEEK_END);
  if (end <= 0) return {};
  std::string text(std::min(end, kMostOutput), '\0');
  const ssize_t got = pread(log_.get(), text.data(), text.size(), end - std::ssize(text));
  check_errno(got >= 0 && ftruncate(log_.get(), 0) == 0, "cannot read the kernel's output");
  text.resize(got);
  return text;
}

Reply Isolation::finish(double seconds) {
  if (in_process_) return in_process_->call(*request_);
  const bool is_first = std::exchange(is_first_call_, false);
  if (is_first)
    seconds = first_seconds_ ? seconds + 3 * *first_seconds_ : seconds * kFirstCallFactor;
  Reply reply;
  if (!wait_for_reply(seconds)) {
    reply.status = {.ending = Ending::hung, .seconds = seconds};
    stop();
  } else if (!receive(socket_.get(), reply)) {
    reply = {.status = {.ending = Ending::died}, .text = reap(kDyingSeconds)};
  } else if (reply.status.further_bytes == 0) {
    reap(kDyingSeconds);
  } else if (is_first) {
    first_seconds_ = std::max(first_seconds_.value_or(0), reply.status.seconds);
  }
  reply.output = take_output();
  const Ending ending = reply.status.ending;
  if (ending != Ending::strayed && !reply.output.empty() &&
      std::ranges::any_of(split(reply.output, '\n'), starts_sanitizer_report) &&
      !read_crash_report(reply.output).error.empty())
    reply.status.ending = Ending::sanitizer;
  // After these, its memory or its device is not to be trusted. A sanitizer reports a place once.
  if (reply.status.ending != Ending::returned &&
      (reply.status.ending != Ending::refused || request_->is_for_device))
    stop();
  return reply;
}

}  // namespace strain::fuzz::checking
