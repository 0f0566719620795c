// The order is depth first: a branch is followed to its end before the next one starts. What is
// left to choose is the order of the inputs that one node makes ready.
//
// - Of a few inputs, the one with the least beneath it goes first. In `h = matmul(h, transpose(w))`
//   each transpose is then done at once, and does not hold its gradient while the chain is walked.
// - Of many, as in a `stack`, the tallest goes first. If they are the outputs of a recurrence, each
//   then lets the chain move one step back, and no state's gradient waits for the later ones.

#include "autograd/order.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "strain/sync/function_ref.h"

namespace strain::detail {
namespace {

using Nodes = std::vector<std::size_t>;

constexpr std::size_t kFewInputs = 8;

std::span<const std::size_t> inputs_of(const Topology& graph, std::size_t node) {
  return graph.edges.subspan(graph.starts[node], graph.starts[node + 1] - graph.starts[node]);
}

/// `arrange` sorts the nodes that have just become ready, with the one to go first at the end.
Nodes depth_first(const Topology& graph, Nodes awaited,
                  FunctionRef<void(std::span<std::size_t>)> arrange) {
  Nodes order;
  order.reserve(awaited.size());
  for (Nodes ready = {0}; !ready.empty();) {
    order.push_back(ready.back());
    ready.pop_back();
    const std::size_t older = ready.size();
    for (const std::size_t input : inputs_of(graph, order.back())) {
      if (input != 0 && --awaited[input] == 0) ready.push_back(input);
    }
    arrange(std::span(ready).subspan(older));
  }
  return order;
}

}  // namespace

Nodes backward_order(const Topology& graph) {
  Nodes uses(graph.starts.size() - 1);
  for (const std::size_t input : graph.edges) ++uses[input];

  // The longest path from each node to a leaf, and the nodes beneath it that only it leads to.
  Nodes height(uses.size());
  Nodes owned(uses.size());
  const Nodes any_order = depth_first(graph, uses, [](std::span<std::size_t> /*as_they_are*/) {});
  for (const std::size_t node : std::views::reverse(any_order)) {
    for (const std::size_t input : inputs_of(graph, node)) {
      if (input == 0) continue;
      height[node] = std::max(height[node], height[input] + 1);
      if (uses[input] == 1) owned[node] += owned[input] + 1;
    }
  }

  return depth_first(graph, std::move(uses), [&](std::span<std::size_t> ready) {
    const bool are_few = ready.size() <= kFewInputs;
    std::sort(ready.begin(), ready.end(), [&](std::size_t a, std::size_t b) {
      return are_few ? std::pair(height[a] + owned[a], b) > std::pair(height[b] + owned[b], a)
                     : std::pair(height[a], a) < std::pair(height[b], b);
    });
  });
}

}  // namespace strain::detail
