#pragma once

#include <optional>

#include "fuzz/oracle/whole.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The strides with which a gradient may reach an op: row-major, column-major, gapped and expanded.
/// An op that fails on one of them is to blame, and not the later op that happened to make it.
std::array<Ints, 4> cotangent_strides(const Shape& shape);

/// Judges programs on one engine. It borrows the adapter.
class Oracle {
 public:
  explicit Oracle(Adapter& adapter) : adapter_(adapter), info_(adapter.info()) {}

  const EngineInfo& info() const { return info_; }

  /// The first finding, as `run_in_lockstep` gives it, or then `run_whole`, or else as
  /// `run_only_whole` does, and last `run_concurrently`. One at a `backward` or `grad` line is
  /// filed under the first op whose own gradient is wrong, and a wrong value that a narrow
  /// accumulator explains is filed as that. `observer` follows the program itself, and `prober` the
  /// further runs that look for the cause. A whole run is in one of `ways`, though its finding may
  /// name an earlier mode.
  std::optional<Finding> judge(const Program& program, Observer& observer, Observer& prober,
                               Ways ways = {});
  /// The same with no search for the cause. The tensors of its last run keep their memory until the
  /// next.
  std::optional<Finding> run(const Program& program, Observer& observer, Observer& prober,
                             Ways ways = {});
  /// For an engine that runs only whole programs. See the function of that name.
  Program lines_for_engine(const Program& program, Observer& observer);

 private:
  std::optional<Finding> run_in_turn(const Program& program, Observer& observer, Observer& prober,
                                     Ways ways);
  void blame_first_mode(const Program& program, Finding& finding, Observer& prober);
  /// For the further runs that look for the cause of `finding`.
  Ways ways_like(const Finding& finding) const;
  void blame_shortest_prefix(const Program& program, Finding& finding, Observer& prober);
  void blame_accumulator(const Program& program, Finding& finding, Observer& prober);
  void blame_gradient(const Program& program, Finding& finding, Observer& prober);

  Adapter& adapter_;
  EngineInfo info_;
  Arena arena_;
  std::set<const Op*> threaded_ops_;
};

}  // namespace strain::fuzz
