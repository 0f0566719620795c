#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace strain::fuzz {

/// Throws std::system_error for `errno`, unless the call `succeeded`.
inline void check_errno(bool succeeded, const std::string& what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes what a system call gave, and throws std::system_error about `what` if that is a failure.
  Descriptor(int number, const std::string& what) : number_(number) {
    check_errno(number >= 0, what);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  /// Negative if it holds none.
  int get() const { return number_; }

  void write_all(std::string_view bytes, const std::string& what) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      check_errno(written >= 0 || errno == EINTR, what);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

 private:
  int number_ = -1;
};

/// A T, in zeroed memory that other processes can map through `file`.
template <typename T>
class SharedMemory {
 public:
  SharedMemory() : file_(memfd_create("strain", MFD_CLOEXEC), "cannot make shared memory") {
    check_errno(ftruncate(file_.get(), sizeof(T)) == 0, "cannot size shared memory");
    void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    check_errno(memory != MAP_FAILED, "cannot map shared memory");
    value_ = new (memory) T;
  }
  ~SharedMemory() { munmap(value_, sizeof(T)); }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }
  const Descriptor& file() const { return file_; }

 private:
  Descriptor file_;
  T* value_;
};

/// The end to read, and the end to write.
inline std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  check_errno(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
  return {Descriptor(ends[0], "pipe"), Descriptor(ends[1], "pipe")};
}

inline std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  check_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
              "cannot make a pair of sockets");
  return {Descriptor(ends[0], "socket"), Descriptor(ends[1], "socket")};
}

}  // namespace strain::fuzz
