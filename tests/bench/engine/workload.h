#pragma once

// What the benchmark knows of an engine. Neither engine's headers are needed for this.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

using Shape = std::vector<std::int64_t>;

/// A workload with its operands made.
struct Prepared {
  std::function<void()> run;
  /// Runs it once, and gives the sum of the squares of its result.
  std::function<double()> checksum;
};

struct Workload {
  std::string name;
  std::function<Prepared()> prepare;
};

/// Both engines list the same workloads, in the same order.
struct Contender {
  std::string name;
  void (*set_threads)(int count);
  std::vector<Workload> timed;
  /// Each is followed by the same at ten times the size.
  std::vector<Workload> scaled;
};

Contender own_engine();
Contender libtorch();

/// The same elements for both engines, uniform in [low, high).
std::vector<float> sample(const Shape& shape, float low, float high);

}  // namespace bench
