#pragma once

// Delta debugging of any sequence: a program's lines, bytes, call sites or thread switches.

#include <algorithm>
#include <cstddef>

namespace strain {

template <typename Items>
Items without(Items items, std::size_t first, std::size_t end) {
  items.erase(items.begin() + first, items.begin() + std::min(end, items.size()));
  return items;
}

/// Tries `items` without each run of `width` of them, from the last run to the first, and then
/// does so with half the width, down to 1. Gives the last candidate that `still_fails`. The
/// predicate may edit a candidate that it accepts, such as to drop what the run alone needed.
template <typename Items, typename Predicate>
Items minimise(Items items, std::size_t width, Predicate still_fails) {
  for (width = std::max<std::size_t>(width, 1); width > 0; width /= 2) {
    for (std::size_t end = items.size(); end >= width; end = std::min(end - width, items.size())) {
      Items candidate = without(items, end - width, end);
      if (still_fails(candidate)) items = std::move(candidate);
    }
  }
  return items;
}

}  // namespace strain
