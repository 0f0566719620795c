#pragma once

// What passes between the check and the process that calls the kernel.

#include <array>
#include <span>

#include "strain/check.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz::checking {

using Bytes = std::vector<std::byte>;

/// What a tensor of a call is for. The numbers are also in strain/checking/native.py.
enum class Use : std::uint8_t { input, leaf, written, output, cotangent, gradient };

/// A tensor of a call, with all of its storage.
struct Passed {
  std::string name;
  Use use = Use::input;
  /// For a cotangent, the number of its result.
  std::int64_t index = 0;
  Layout layout = {};
  std::int64_t alignment = 1;
  /// The bytes of the element that fills the gaps and the margins.
  Bytes sentinel = {};
  Bytes storage = {};
};

struct Request {
  std::vector<Passed> tensors;
  /// In the order of their names.
  Ints sizes = {};
  Ints choices = {};
  /// A guard page is before each storage. Otherwise it is after it.
  bool guards_start = false;
  /// There is no guard page, and a wide margin on both sides.
  bool is_for_device = false;
  /// What the kernel allocates has a margin too, and starts full of `filler`.
  bool guards_allocations = true;
  std::byte filler = {};
  /// A fault ends the process at once, with no stack.
  bool is_quiet = false;
};

/// A tensor that a function has returned, in row-major order.
struct Returned {
  /// An expression for it in a test: "result[1]", "x.grad".
  std::string name;
  /// Strain's name for it, if it has one. Empty for a gradient that is missing.
  std::string dtype = {};
  Ints shape = {};
  Bytes elements = {};
  bool is_gradient = false;
};

enum class Ending : std::uint8_t {
  returned,
  /// The kernel threw. The text is what it said.
  refused,
  /// It touched memory beside a tensor.
  strayed,
  /// It wrote beside memory of its own. The text says which.
  overran,
  died,
  hung,
  sanitizer,
  /// Strain's own code failed.
  broke,
};

/// The part of a reply that a signal handler can send.
struct Status {
  Ending ending = Ending::returned;
  bool writes = false;
  std::int32_t tensor = -1;
  /// In bytes from the start of that tensor's storage.
  std::int64_t distance = 0;
  double seconds = 0;
  std::uint64_t further_bytes = 0;
};

struct Reply {
  Status status = {};
  std::string text = {};
  /// For each tensor, its storage after the call, or nothing if that is as it was.
  std::vector<Bytes> storages = {};
  std::vector<Returned> returned = {};
  /// What the process printed during the call.
  std::string output = {};
};

/// Each gives false if the other side has gone.
bool send(int socket, const Request& request);
bool receive(int socket, Request& request);
bool send(int socket, const Reply& reply);
bool receive(int socket, Reply& reply);

}  // namespace strain::fuzz::checking
