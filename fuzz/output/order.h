#pragma once

#include <functional>
#include <map>
#include <vector>

namespace strain::fuzz {

/// std::stable_sort by a key. That of libstdc++ 12 gives Clang a warning.
template <typename Item, typename Key>
void sort_stably(std::vector<Item>& items, const Key& key) {
  std::multimap<std::invoke_result_t<Key, const Item&>, Item> sorted;
  for (Item& item : items) {
    auto place = std::invoke(key, item);
    sorted.emplace(std::move(place), std::move(item));
  }
  items.clear();
  for (auto& [place, item] : sorted) items.push_back(std::move(item));
}

}  // namespace strain::fuzz
