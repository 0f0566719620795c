#include "sanitizers/run/confinement.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <fstream>

#include "sanitizers/run/listener.h"
#include "sanitizers/run/system_calls.h"

namespace strain::fuzz::run {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestCopy = 64 << 20;

/// The program's own descriptors and threads, and devices that keep nothing once it has gone.
constexpr std::array kHarmlessPaths = {
    "/proc/self/fd/", "/proc/self/task/", "/dev/fd/",     "/dev/std",    "/dev/null", "/dev/zero",
    "/dev/full",      "/dev/random",      "/dev/urandom", "/dev/nvidia", "/dev/dri/"};

/// A message of one byte that carries a descriptor.
struct Parcel {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

/// The path at `address` in the caller's memory, from its descriptor `folder`. Empty if unreadable.
fs::path path_in(const seccomp_notif& request, std::uint64_t folder, std::uint64_t address) {
  const fs::path process = fmt::format("/proc/{}", request.pid);
  std::array<char, PATH_MAX + 1> text = {};
  const int memory = open((process / "mem").c_str(), O_RDONLY | O_CLOEXEC);
  if (memory < 0) return {};
  const ssize_t size = pread(memory, text.data(), PATH_MAX, static_cast<off_t>(address));
  close(memory);
  if (size <= 0) return {};
  if (text[0] == '/') return fs::path(text.data()).lexically_normal();
  const int number = static_cast<int>(folder);
  std::error_code unreadable;
  const fs::path base = fs::read_symlink(
      process / (number == AT_FDCWD ? "cwd" : fmt::format("fd/{}", number)), unreadable);
  return unreadable ? fs::path() : (base / text.data()).lexically_normal();
}

/// A file with no name, which holds what `original` does. That may be empty.
Descriptor private_copy(const fs::path& original) {
  std::string name = fs::temp_directory_path() / "strain-run-XXXXXX";
  Descriptor copy(mkostemp(name.data(), O_CLOEXEC), "cannot make " + name);
  fs::remove(name);
  std::ifstream source(original, std::ios::binary);
  copy.write_all(std::string(std::istreambuf_iterator<char>(source), {}), "cannot write " + name);
  return copy;
}

}  // namespace

Confinement::Confinement(std::string channel) : channel_(std::move(channel)) {
  std::tie(own_end_, programs_end_) = make_socket_pair();
}

bool Confinement::enter() const {
  const rlimit no_core = {0, 0};
  if (setsid() < 0 || setrlimit(RLIMIT_CORE, &no_core) != 0 ||
      close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC) != 0)
    return false;
  const int requests = filter_system_calls();
  if (requests < 0) return false;
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  *header = {CMSG_LEN(sizeof requests), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &requests, sizeof requests);
  return sendmsg(programs_end_.get(), &parcel.message, 0) == 1;
}

void Confinement::attach(int process) {
  session_ = process;
  Parcel parcel;
  int requests = -1;
  if (recvmsg(own_end_.get(), &parcel.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) == 1 &&
      CMSG_FIRSTHDR(&parcel.message) != nullptr)
    std::memcpy(&requests, CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof requests);
  requests_ = Descriptor(requests, "cannot watch the confined program");
}

void Confinement::answer(short events) {
  if ((events & POLLIN) == 0) {
    requests_ = {};
    return;
  }
  // A request is gone if its thread has been killed or has taken a signal.
  const auto exchange = [&](unsigned long operation, void* data) {
    const bool has_succeeded = ioctl(requests_.get(), operation, data) == 0;
    check_errno(has_succeeded || errno == ENOENT || errno == EINTR,
                "cannot answer the confined program");
    return has_succeeded;
  };
  seccomp_notif request = {};
  if (!exchange(SECCOMP_IOCTL_NOTIF_RECV, &request)) return;
  const Answer result = decide(request);
  seccomp_notif_resp response = {.id = request.id, .val = 0, .error = 0, .flags = 0};
  if (!result) {
    response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else if (*result < 0) {
    response.error = static_cast<int>(*result);
  } else {
    response.val = *result;
  }
  exchange(SECCOMP_IOCTL_NOTIF_SEND, &response);
}

Confinement::Answer Confinement::decide(const seccomp_notif& request) {
  const auto& words = request.data.args;
  const auto path_at = [&](int i) { return path_in(request, words[i], words[i + 1]); };
  [[maybe_unused]] const auto plain_path = [&](int i) {
    return path_in(request, AT_FDCWD, words[i]);
  };
  switch (request.data.nr) {
    case SYS_openat:
      return open_file(request, path_at(0), static_cast<int>(words[2]));
    case SYS_unlinkat:
      copies_.erase(path_at(0));
      return 0;
    case SYS_renameat2:
#ifdef __x86_64__
    case SYS_renameat:
#endif
      rename(path_at(0), path_at(2));
      return 0;
#ifdef __x86_64__
    case SYS_open:
      return open_file(request, plain_path(0), static_cast<int>(words[1]));
    case SYS_creat:
      return open_file(request, plain_path(0), O_WRONLY | O_CREAT | O_TRUNC);
    case SYS_unlink:
      copies_.erase(plain_path(0));
      return 0;
    case SYS_rename:
      rename(plain_path(0), plain_path(1));
      return 0;
#endif
    case SYS_kill:
    case SYS_rt_tgsigqueueinfo:
    case SYS_tgkill: {
      const int target = static_cast<int>(words[0]);
      if (target == 0 || getsid(std::abs(target)) == session_) return std::nullopt;
      return refuse("signal another process");
    }
    case SYS_socket:
      // glibc tries a socket for every look-up of a user, and manages without.
      return words[0] == AF_UNIX ? -EPERM : refuse("open a socket");
    default:
      return refuse(fmt::format("make system call {}", request.data.nr));
  }
}

Confinement::Answer Confinement::open_file(const seccomp_notif& request, const fs::path& path,
                                           int flags) {
  if (path.empty()) return refuse("open a file whose name Strain cannot read");
  const auto holds_path = [&](const char* start) { return path.native().starts_with(start); };
  if (path == channel_ || std::ranges::any_of(kHarmlessPaths, holds_path)) return std::nullopt;

  auto copy = copies_.find(path);
  if (copy == copies_.end()) {
    // If the path leads nowhere, the kernel tells the program why.
    std::error_code unknown;
    const fs::file_status status = fs::status(path, unknown);
    // Even a read of a pipe or a device takes something from its other readers.
    if (fs::is_other(status)) return refuse("open " + path.string());
    const bool changes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0;
    if (!changes || fs::is_directory(status)) return std::nullopt;
    if (!fs::exists(status) && (flags & O_CREAT) == 0) return -ENOENT;
    const bool is_kept = fs::exists(status) && (flags & (O_TRUNC | O_EXCL)) == 0;
    if (is_kept && fs::file_size(path, unknown) > kLargestCopy)
      return refuse("change the large file " + path.string());
    copy = copies_.emplace(path, private_copy(is_kept ? path : fs::path())).first;
  }
  const Descriptor file(open(path_for_others(copy->second).c_str(),
                             (flags & (O_ACCMODE | O_APPEND | O_TRUNC)) | O_CLOEXEC),
                        "cannot open a private copy of " + path.string());
  seccomp_notif_addfd gift = {request.id, 0, static_cast<__u32>(file.get()), 0,
                              static_cast<__u32>(flags & O_CLOEXEC)};
  const int number = ioctl(requests_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
  return number >= 0 ? number : -errno;
}

long Confinement::refuse(std::string what) {
  if (refusal_.empty()) refusal_ = std::move(what);
  return -EPERM;
}

void Confinement::rename(const fs::path& from, const fs::path& to) {
  if (auto copy = copies_.extract(from)) copies_[to] = std::move(copy.mapped());
}

}  // namespace strain::fuzz::run
