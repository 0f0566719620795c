#pragma once

#include <ggml-alloc.h>

#include <memory>
#include <vector>

#include "fuzz/engines/ggml/backend.h"
#include "fuzz/engines/ggml/nodes.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz::ggml {

/// Owns the nodes and the results of one run of a program, and computes them. Only one at a time
/// may use `arena`.
class Graph {
 public:
  /// A `deferred` graph computes nothing before `evaluate`.
  Graph(Backend& backend, Arena& arena, bool deferred)
      : backend_(backend), arena_(arena), deferred_(deferred) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { arena_.reset(); }

  /// A context for the nodes of a line that has this many operands and results.
  ggml_context* begin_line(std::size_t tensors);
  /// Gives the nodes that stand for `results` in later lines. Throws Unsupported if the backend
  /// says that it lacks an op.
  Nodes end_line(Nodes results);
  /// Computes all lines in their order, in memory that ggml's graph allocator plans.
  void evaluate(const Nodes& outputs);

 private:
  ggml_cgraph* build(const Nodes& results, std::size_t nodes);
  void compute(ggml_cgraph* graph, bool plans_memory);

  Backend& backend_;
  Arena& arena_;
  bool deferred_;
  std::vector<std::unique_ptr<ggml_context, decltype(&ggml_free)>> contexts_;
  std::unique_ptr<ggml_gallocr, decltype(&ggml_gallocr_free)> allocator_{nullptr,
                                                                         ggml_gallocr_free};
  /// The results of the deferred lines.
  Nodes pending_;
  /// The most nodes that the latest line may make, and that all lines may.
  std::size_t line_nodes_ = 0;
  std::size_t all_nodes_ = 0;
};

}  // namespace strain::fuzz::ggml
