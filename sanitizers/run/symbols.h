#pragma once

// Turns a process's return addresses into functions and lines.

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace strain::fuzz::run {

struct Address {
  /// Empty for code that no file holds.
  std::string module;
  std::uint64_t offset = 0;

  auto operator<=>(const Address&) const = default;
};

/// An address has one of these for each function that is inlined there. What is unknown is empty.
struct Frame {
  Address address;
  std::string function = {};
  std::string file = {};
  int line = 0;
};

/// Asks llvm-symbolizer, or else addr2line, and remembers the answers.
class Symbols {
 public:
  Symbols();

  bool has_tool() const { return !tool_.empty(); }
  /// The files that the tool failed on.
  const std::set<std::string>& unread() const { return unread_; }
  /// Saves time before many calls of `frames`, since the tool then reads each file once.
  void prepare(const std::vector<Address>& addresses);
  std::vector<Frame> frames(const std::vector<Address>& stack);

 private:
  void look_up(const std::string& module, const std::vector<std::uint64_t>& offsets);

  std::string tool_;
  std::set<std::string> unread_;
  std::map<Address, std::vector<Frame>> known_;
};

/// Whether it belongs to the C, C++ or CUDA library or to a sanitizer.
bool is_runtime(const Frame& frame);

/// The innermost frame that is the program's own, or the nearest thing to one. Null if there are
/// no frames.
const Frame* own_frame(const std::vector<Frame>& frames);

/// "Pool::join at src/pool.cc:31", or "Pool::join (libpool.so+0x1a2b)" without a line.
std::string describe(const Frame& frame);

/// "libpool.so+0x1a2b".
std::string describe(const Address& address);

}  // namespace strain::fuzz::run
