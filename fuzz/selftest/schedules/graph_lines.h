#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/selftest/script/explored_target.h"
#include "strain/tensor/tensor.h"

namespace strain::fuzz {

/// A script's graph and its backward passes. Each pass is first run alone on one thread. However
/// the passes then overlap, the gradients must equal those of some serial order, bit for bit.
class GraphLines {
 public:
  /// Every tensor is a `side` by `side` matrix on `device`.
  GraphLines(std::int64_t side, Device device) : side_(side), device_(device) {}

  static Grammar verbs();

  /// Takes each of the graph's lines in order, while the pool has one thread.
  void prepare(const Instruction& line);
  /// Runs a `backward` or `zero_grad` line, on any thread.
  void run(const Instruction& line);
  /// For when every caller has ended.
  void check(Referee& referee) const;

  const std::vector<Tensor>& leaves() const { return leaves_; }

 private:
  /// Empty for no gradient.
  using Values = std::vector<float>;

  enum class Outcome { kDone, kThrew, kRefused };

  /// A line that changes gradients.
  struct Event {
    const Instruction* line;
    Tensor operand;
    /// What a pass does when it runs alone: its outcome, and what it adds to each leaf.
    Outcome alone = Outcome::kDone;
    std::vector<Values> parts = {};
    Outcome outcome = Outcome::kDone;
  };

  Tensor make(const Instruction& line);
  static Outcome pass(const Tensor& output, bool retain_graph);
  std::vector<Values> gradients() const;
  std::vector<Values> gradients_after(const std::vector<std::int64_t>& callers) const;

  std::int64_t side_;
  Device device_;
  std::map<std::string, Tensor> named_;
  std::vector<Tensor> leaves_;
  std::vector<Event> events_;
};

}  // namespace strain::fuzz
