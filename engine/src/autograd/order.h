#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace strain::detail {

/// The shape of a graph whose root is node 0. Node n's inputs are `edges[starts[n]]` up to
/// `edges[starts[n + 1]]`, where 0 stands for an input that needs no gradient.
struct Topology {
  std::span<const std::size_t> starts;
  std::span<const std::size_t> edges;
};

/// The nodes in an order that keeps few gradients alive at once, each after all of its uses. It
/// depends on the graph's shape alone, and not on when or where its nodes were made.
std::vector<std::size_t> backward_order(const Topology& graph);

}  // namespace strain::detail
