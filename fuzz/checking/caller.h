#pragma once

// The side of a check that calls the kernel, on tensors between guard pages and sentinels.

#include "fuzz/checking/message.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz::checking {

/// Where a tensor of the request lies. `region` is its storage with both margins.
struct Placed {
  std::byte* storage;
  std::span<std::byte> region;
};

/// It adds what the kernel returns to the reply, and throws if the kernel does.
using Kernel = std::function<void(const Request&, const std::vector<Placed>&, Reply&)>;

class Caller {
 public:
  explicit Caller(Kernel kernel) : kernel_(std::move(kernel)) {}

  Reply call(const Request& request);
  /// Answers requests until the socket closes, and ends the process. What it prints goes to `log`.
  [[noreturn]] void serve(int socket, int log);
  /// After a fork, the thread that forked still counts on its OpenMP team, which is gone.
  [[noreturn]] void serve_on_new_thread(int socket, int log);

 private:
  Placed place(const Passed& tensor, const Request& request);
  void report_faults(int socket);

  Kernel kernel_;
  Arena arena_;
  /// For the signal handler, while the kernel runs.
  const Request* request_ = nullptr;
  std::vector<Placed> placed_;
};

}  // namespace strain::fuzz::checking
