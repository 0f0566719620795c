#pragma once

// What all the workers of a campaign share with its supervisor: the corpus, and the coverage so
// far. It outlives each of them, so a new worker has nothing to load or to run again.
//
// The large arrays have no initialisers, so that only the pages in use take memory. A change here
// needs a new kProtocol.

#include "fuzz/generator/thresholds.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// With this flag, a worker finds a SharedSearch in that descriptor.
inline constexpr std::string_view kSearchFlag = "--search";
inline constexpr int kSearchDescriptor = 6;

/// Only the supervisor writes this. A worker maps it as read-only.
struct SharedCorpus {
  static constexpr std::size_t kMostInputs = 1 << 16;
  static constexpr std::size_t kMostBytes = 64 << 20;

  std::string_view operator[](std::size_t index) const {
    return {bytes.data() + starts[index], starts[index + 1] - starts[index]};
  }

  /// False if there is no room for it.
  bool add(std::string_view input) {
    const std::size_t index = count.get();
    if (index == kMostInputs || starts[index] + input.size() > kMostBytes) return false;
    starts[index + 1] = starts[index] + input.copy(bytes.data() + starts[index], input.size());
    count.add();
    return true;
  }

  Counter count;
  /// How many of the first inputs were in the folder when the campaign began.
  Counter stored;
  std::array<std::uint32_t, kMostInputs + 1> starts;
  std::array<char, kMostBytes> bytes;
};

struct SharedSearch {
  static constexpr std::size_t kMostLibraries = 64;
  static constexpr std::size_t kMostFunctions = 1 << 22;
  static constexpr std::size_t kMostCounters = 1 << 23;

  SharedCorpus corpus;
  /// Keeps the rest off the corpus's last page.
  std::array<char, 1 << 16> gap;
  /// Each stored input runs once, in whichever worker takes it. This is the next.
  std::atomic<std::uint64_t> next_stored;

  /// How many counters and functions this run has reached.
  std::atomic<std::uint64_t> features;
  /// One if any of them is an edge of instrumented code.
  Counter has_edges;
  /// All bits are set for each of libFuzzer's counters that a passing input has reached.
  std::array<std::uint8_t, kMostCounters> seen;

  /// A library that gets breakpoints. Its functions are in the order of ElfFile::functions.
  struct Library {
    Text<4096> path;
    std::size_t first_function = 0;
    std::size_t functions = 0;
    /// Why a worker could not set them, if it could not.
    Text<256> problem;
  };
  /// The supervisor sets this to zero to have the breakpoints taken out.
  Counter library_count;
  std::array<Library, kMostLibraries> libraries;
  /// One for each function that has been entered in this run, and in any run in the folder.
  std::array<std::uint8_t, kMostFunctions> entered;
  std::array<std::uint8_t, kMostFunctions> reached;

  Thresholds thresholds;
};

}  // namespace strain::fuzz
