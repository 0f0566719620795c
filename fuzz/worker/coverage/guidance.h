#pragma once

// A worker's side of a SharedSearch. In a campaign libFuzzer keeps no corpus, since that would die
// with the worker. This chooses the parents in its place, and says which inputs have reached new
// code.

#include <optional>
#include <set>
#include <vector>

#include "fuzz/model/random.h"
#include "fuzz/worker/coverage/search.h"

namespace strain::fuzz {

class Guidance {
 public:
  /// Maps the SharedSearch in kSearchDescriptor. Throws std::system_error if it cannot.
  Guidance();

  /// Finds the counters of the modules that have been loaded since the last call, and sets their
  /// breakpoints.
  void follow_new_modules();

  const SharedCorpus& corpus() const { return search_.corpus; }
  /// An input from the campaign's folder that no worker has run yet.
  std::optional<std::string_view> take_stored();
  /// The latest few are as likely as the many before them, since what took longer to find is rarer.
  /// Empty if the corpus is.
  std::optional<std::string_view> choose_parent(Random& random) const;

  /// Adds the latest input's coverage to the campaign's, and gives whether any of it is new. The
  /// counters of an input that has failed are left for one that passes.
  bool add_coverage(bool has_passed);
  /// If that call met code that is new to this run: the constants that it compares with.
  std::optional<std::vector<std::uint32_t>> new_constants() const;
  Thresholds& thresholds() { return search_.thresholds; }

 private:
  /// An item of the compiler's table of edges.
  struct Edge {
    const char* code;
    std::uintptr_t flags;
  };
  struct Counters {
    std::span<const std::uint8_t> values;
    std::uint8_t* seen;
    bool are_edges;
    /// One for each counter, or none.
    std::span<const Edge> edges;
  };

  /// Marks as seen those in a range that are not zero, and gives how many were not before.
  std::uint64_t mark(const Counters& counters, std::size_t first, std::size_t end);

  SharedSearch& search_;
  std::set<std::string> modules_;
  std::vector<Counters> counters_;
  std::size_t counter_count_ = 0;
  std::vector<std::string_view> new_code_;
};

}  // namespace strain::fuzz
