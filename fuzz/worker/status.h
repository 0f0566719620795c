#pragma once

// What a worker and its supervisor share in memory. It outlives the worker, so the supervisor can
// read what was running when the worker died.
//
// The two may have been built from different tables of ops, dtypes and traits, so they share those
// by name. Any other change here needs a new kProtocol.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace strain::fuzz {

/// A supervisor sets this in the environment, to the number of the protocol that it speaks, and
/// opens these two descriptors: a pipe for messages, and a file that holds a Status.
inline constexpr const char* kSupervisedVariable = "STRAIN_SUPERVISOR";
inline constexpr std::string_view kProtocol = "7";
/// What a worker of any version prints if it speaks another protocol.
inline constexpr std::string_view kOtherProtocol =
    "this fuzz target was built for another version of strain";
inline constexpr int kMessageDescriptor = 3;
inline constexpr int kStatusDescriptor = 4;

/// Under `--serve`, a worker loads its engine and starts a child, and another whenever that ends.
/// Each byte on its standard input is one of these, for the input that is at kInputPath by then.
enum class Request : char {
  run = 'r',
  run_with_tensors = 't',
  /// The child then ends, and a sanitizer looks for leaks.
  run_and_leave = 'l',
  /// The input is an ExportRequest. The child answers it, and ends.
  write_reproducer = 'w',
  /// Each of these looks for a stray access, and then the child ends. In the first, new heap blocks
  /// and the margins around them hold zeros. The next two fill one of those with something else.
  probe = 'p',
  probe_new_blocks = 'n',
  probe_margins = 'm',
  /// The guard page is before each declared tensor, and not after it.
  probe_starts = 's',
  /// The last three at once.
  probe_all = 'a',
  /// There is no input. The child fuzzes until it dies or is stopped.
  fuzz = 'f',
  leave = 'x'
};
inline constexpr std::string_view kInputPath = "/dev/fd/5";

/// The kinds of layout that are counted, in the order of their numbers.
inline constexpr std::array<std::string_view, 7> kLayoutNames = {
    "empty", "0-dim", "contiguous", "gapped", "permuted", "overlapping", "aliased"};

/// A number that one process writes and another reads. The reader also sees all that the writer
/// wrote before it.
class Counter {
 public:
  std::uint64_t get() const { return value_.load(std::memory_order_acquire); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_release); }
  void add(std::uint64_t more = 1) { set(get() + more); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

/// Text that is read only after its writer is done with it. What does not fit is cut off.
template <std::size_t kCapacity>
class Text {
 public:
  std::string_view get() const { return {bytes_.data(), std::min(size_, kCapacity)}; }
  void set(std::string_view text) { size_ = text.copy(bytes_.data(), kCapacity); }

  /// Turns a line into blanks, or all from there on. The lines keep their numbers, which start
  /// at 1.
  void blank(int first, bool to_the_end = false) {
    int line = 1;
    for (std::size_t at = 0; at < get().size() && (to_the_end || line <= first); ++at) {
      if (bytes_[at] == '\n') {
        ++line;
      } else if (line >= first) {
        bytes_[at] = ' ';
      }
    }
  }

 private:
  std::size_t size_ = 0;
  std::array<char, kCapacity> bytes_{};
};

/// Rows by name, which one process adds while another reads them. None is ever moved or renamed.
template <typename Row, std::size_t kCapacity>
class NamedRows {
 public:
  std::span<const Row> rows() const {
    return std::span(rows_).first(std::min<std::size_t>(count_.get(), kCapacity));
  }

  /// Adds the row if it is new. Throws std::length_error if there is no room for it or its name.
  std::size_t index_of(std::string_view name) {
    const std::size_t count = rows().size();
    for (std::size_t index = 0; index < count; ++index) {
      if (rows_[index].name.get() == name) return index;
    }
    if (count < kCapacity) rows_[count].name.set(name);
    if (count == kCapacity || rows_[count].name.get() != name)
      throw std::length_error("a worker's status has no room for '" + std::string(name) + "'");
    count_.set(count + 1);
    return count;
  }
  Row& operator[](std::string_view name) { return rows_[index_of(name)]; }
  /// The same, but it first looks at the row `guess`.
  Row& named(std::string_view name, std::size_t guess) {
    return guess < rows().size() && rows_[guess].name.get() == name ? rows_[guess] : (*this)[name];
  }

 private:
  Counter count_;
  std::array<Row, kCapacity> rows_;
};

struct Status {
  /// The longest input that a campaign runs.
  static constexpr std::size_t kMaxInput = 16 << 10;
  static constexpr std::size_t kMostAvoided = 1024;
  static constexpr std::size_t kMostTriggers = 1024;
  static constexpr std::size_t kMostOps = 1024;
  static constexpr std::size_t kMostDTypes = 32;

  /// Goes up whenever the worker gets anywhere.
  Counter heartbeat;
  Counter programs;
  Counter instructions;
  /// The instructions that the generator meant to be valid, and those of them that the engine ran.
  Counter meant_valid;
  Counter accepted;
  Counter undecided;
  Counter unsupported;
  Counter avoided;

  /// Zero between two inputs.
  Counter running;
  /// One while Strain's own code runs. A target that never sets it is always in the engine.
  Counter outside_engine;
  /// The scalar steps that the input has asked of the engine so far. They add to its time limit.
  Counter work;
  /// How long the engine says that one call may take.
  Counter slow_call_ms;
  /// One if each new program costs it a slow compile.
  Counter compiles_slowly;
  /// The latest input without the lines that were skipped, its hash, and the line that is running.
  Text<kMaxInput> input;
  std::uint64_t input_key = 0;
  int line = 0;
  Text<64> op;
  Text<32> dtype;

  /// Three hashes of the running line, from its finest features to its op alone. After a crash the
  /// supervisor adds one of them, or `input_key`, to `avoid`. Workers then skip whatever has it.
  std::array<std::uint64_t, 3> keys{};
  Counter avoid_count;
  std::array<Counter, kMostAvoided> avoid;

  /// The programs that the engine has also run whole.
  Counter whole_runs;
  struct OfDType {
    Text<32> name;
  };
  struct OfOp {
    /// As a program spells it.
    Text<64> name;
    Counter ran;
    Counter undecided;
    Counter refused;
    Counter unsupported;
    /// Of the lines that ran, by the dtype that they compute in, and by each layout that they have.
    /// The dtypes are in the order of Status::dtypes.
    std::array<Counter, kMostDTypes> dtypes;
    std::array<Counter, kLayoutNames.size()> layouts;
  };
  /// The worker adds its own ops and dtypes as it starts.
  NamedRows<OfDType, kMostDTypes> dtypes;
  NamedRows<OfOp, kMostOps> ops;

  /// What some crash needs: an op and then some traits, one on each line of the name. Workers skip
  /// a line of that op that has all those traits.
  struct Trigger {
    Text<512> name;
  };
  NamedRows<Trigger, kMostTriggers> triggers;

  /// Under `--serve`, the process that runs the inputs.
  Counter child;

  /// In MiB: the supervisor's `--memory` or zero, what the worker held before its first input, and
  /// what the running input needs besides on a correct engine.
  Counter memory_limit;
  Counter idle_memory;
  Counter needed_memory;
  /// The inputs that were refused for needing more.
  Counter over_memory;

  /// Set under `--known` or `--fail-on`, where a new bug must not be taken for one more case of one
  /// that passes. Workers then tell failures apart by their common traits too, and so send more.
  Counter wants_all_traits;

  /// Set during a reduction: a replay runs a program whole only in the ways from the first up to
  /// the end. With an end of zero, it tries them all.
  Counter first_way;
  Counter end_of_ways;
  /// Set during a diagnosis: the title of the bug. A replay then reports undefined behaviour only
  /// at a site that this names.
  Text<256> wanted;

  /// The input as far as it has run. A replay skips nothing, and might meet an old bug first.
  std::string_view input_as_run() {
    if (line > 0) input.blank(line + 1, true);
    return input.get();
  }

  bool avoids(std::uint64_t key) const {
    return std::any_of(avoid.begin(), avoid.begin() + avoid_count.get(),
                       [key](const Counter& avoided) { return avoided.get() == key; });
  }
};

}  // namespace strain::fuzz
