#pragma once

// Runs one worker to its end, and watches it meanwhile.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/finding/messages.h"
#include "fuzz/process/descriptor.h"
#include "fuzz/process/limits.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// One serves any number of workers in turn.
using SharedStatus = SharedMemory<Status>;

struct Ending {
  enum class Cause : std::uint8_t {
    exited,
    signalled,
    hung,
    /// It passed the memory limit, which left the engine far more than the input needs.
    out_of_memory,
    stopped,
    /// It passed a memory limit that is too low to blame the engine. The log says so.
    short_of_memory
  };

  Cause cause = Cause::exited;
  /// The exit status, or the signal.
  int code = 0;
  /// The end of what the worker printed.
  std::string log = {};
};

struct Launch {
  /// The executable, and then its arguments.
  std::vector<std::string> command;
  /// The worker finds it at kInputPath.
  std::string_view input = {};
  Limits limits = {};
  /// Also gets a Rejection if the worker ends short of memory.
  std::function<void(Message)> on_message;
  /// Asked about ten times a second.
  std::function<bool()> should_stop = [] { return false; };
};

/// A worker under `--serve`, whose children run one input after another.
class Server {
 public:
  Server(std::vector<std::string> command, const SharedStatus& status);
  /// For Request::fuzz. `search` holds a SharedSearch, and the user's environment wins over the
  /// options.
  Server(std::vector<std::string> command, const SharedStatus& status, const Descriptor& search,
         const std::string& sanitizer_options);
  ~Server();

  /// Follows one request, by all of `launch` but its command. Empty if the child is done with it
  /// and lives on. Throws std::runtime_error if the server itself has ended, unless the request
  /// is to fuzz. That gives the ending, and leaves the server unusable.
  std::optional<Ending> serve(Request request, const Launch& launch);
  bool is_usable() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// The worker never outlives this call, even if the calling process is killed. Throws
/// std::system_error if it cannot be started.
Ending run_worker(const Launch& launch, const SharedStatus& status);

}  // namespace strain::fuzz
