#pragma once

#include <map>
#include <set>

#include "fuzz/engines/ggml/backend.h"
#include "fuzz/engines/ggml/nodes.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz::ggml {

/// Moves a graph's tensors to the device for one computation. Between graphs they are all in host
/// memory, as they are for the CPU backend.
class Transfer {
 public:
  /// Uploads every storage that has memory. The others are left for the graph allocator.
  Transfer(Backend& backend, ggml_cgraph* graph);

  /// The device takes the whole graph at once, unless it has custom nodes. Those run on the CPU.
  void compute() const;
  /// Downloads each storage to where it was, or if the allocator placed it, into `arena`.
  void finish(Arena& arena);

 private:
  void add(Node node);
  void compute_on_cpu(Node node) const;
  /// Makes each view follow its storage.
  void follow_storages() const;

  Backend& backend_;
  ggml_cgraph* graph_;
  std::set<Node> views_;
  /// Each with its host memory, or null.
  std::map<Node, void*> storages_;
};

}  // namespace strain::fuzz::ggml
