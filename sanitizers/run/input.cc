#include "sanitizers/run/input.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <optional>

namespace strain::fuzz::run {
namespace {

constexpr const char* kUnreadable = "cannot read standard input";
constexpr std::size_t kMostPeeked = 1 << 16;

/// What is waiting in the input, which stays there. It is empty at the end, and null if more may
/// come.
std::optional<std::string> peek() {
  std::string bytes(kMostPeeked, 0);
  ssize_t size = recv(STDIN_FILENO, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  if (size < 0 && errno == ENOTSOCK) {
    const auto [from, to] = make_pipe();
    size = tee(STDIN_FILENO, to.get(), bytes.size(), SPLICE_F_NONBLOCK);
    if (size > 0) size = read(from.get(), bytes.data(), size);
  }
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  check_errno(size >= 0, kUnreadable);
  bytes.resize(size);
  return bytes;
}

}  // namespace

RepeatedInput::RepeatedInput(bool is_repeated) : is_repeated_(is_repeated) {
  struct stat status = {};
  if (fstat(STDIN_FILENO, &status) != 0 || (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY)
    return;
  if (S_ISREG(status.st_mode)) start_ = lseek(STDIN_FILENO, 0, SEEK_CUR);
  sockaddr_storage peer = {};
  socklen_t size = sizeof peer;
  is_stream_ = S_ISFIFO(status.st_mode) ||
               getpeername(STDIN_FILENO, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
  if (is_stream_) seen_ = peek().value_or("");
}

Descriptor RepeatedInput::start_run() {
  if (!is_repeated_) return {};
  if (start_ >= 0) check_errno(lseek(STDIN_FILENO, start_, SEEK_SET) >= 0, kUnreadable);
  if (!is_stream_) return {};
  auto [from, to] = make_pipe();
  pipe_ = std::move(to);
  check_errno(fcntl(pipe_.get(), F_SETFL, O_NONBLOCK) == 0, "cannot set up a pipe");
  sent_ = 0;
  is_drained_ = false;
  return std::move(from);
}

pollfd RepeatedInput::awaited() const {
  return is_drained_ ? pollfd{STDIN_FILENO, POLLIN, 0} : pollfd{pipe_.get(), POLLOUT, 0};
}

void RepeatedInput::pump(short events) {
  if (!is_drained_ && (events & POLLERR) != 0) return end_run();
  // A pipe of one page can be written to again just when the program has emptied it. The size is
  // set each time, since the program can change it.
  check_errno(fcntl(pipe_.get(), F_SETPIPE_SZ, PIPE_BUF) >= 0, "cannot set up a pipe");
  if (!catch_up()) return;
  if (sent_ == seen_.size() && !has_ended_) {
    const std::optional<std::string> more = peek();
    is_drained_ = !more;
    if (!more) return;
    seen_ += *more;
    has_ended_ = more->empty();
  }
  if (sent_ == seen_.size()) return end_run();
  const ssize_t size =
      write(pipe_.get(), &seen_[sent_], std::min<std::size_t>(seen_.size() - sent_, PIPE_BUF));
  check_errno(size >= 0 || errno == EAGAIN || errno == EPIPE, "cannot pass standard input on");
  if (size > 0) sent_ += size;
}

bool RepeatedInput::catch_up() {
  int unread = 0;
  check_errno(ioctl(pipe_.get(), FIONREAD, &unread) == 0, "cannot look into a pipe");
  while (taken_ < sent_ - unread) {
    // These are the bytes that are there already, unless another process reads the input too.
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    const ssize_t size =
        poll(&input, 1, 0) > 0 ? read(STDIN_FILENO, &seen_[taken_], sent_ - unread - taken_) : 0;
    check_errno(size >= 0, kUnreadable);
    taken_ = size == 0 ? sent_ - unread : taken_ + size;
  }
  return unread == 0;
}

void RepeatedInput::end_run() {
  if (is_repeated_ && start_ >= 0) {
    furthest_ = std::max(furthest_, lseek(STDIN_FILENO, 0, SEEK_CUR));
    check_errno(lseek(STDIN_FILENO, furthest_, SEEK_SET) >= 0, kUnreadable);
  }
  if (pipe_.get() >= 0) catch_up();
  pipe_ = {};
  is_drained_ = false;
}

Descriptor RepeatedInput::copy() const {
  const bool is_file = start_ >= 0;
  Descriptor file(
      is_file ? open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC) : memfd_create("input", MFD_CLOEXEC),
      "cannot copy standard input");
  file.write_all(seen_, "cannot copy standard input");
  check_errno(lseek(file.get(), is_file ? start_ : 0, SEEK_SET) >= 0, kUnreadable);
  return file;
}

}  // namespace strain::fuzz::run
