#include "sanitizers/run/preload/device/ledger.h"

#include <mutex>
#include <new>
#include <utility>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device::ledger {
namespace {

/// The addresses from `start` to `end` are the block's. A freed block that has been partly reused
/// has a node for each part that is left. The nodes form a treap: std::map needs libstdc++.
struct Node {
  Address start;
  Address end;
  Block block;
  Node* left = nullptr;
  Node* right = nullptr;

  std::uint64_t priority() const { return mix(reinterpret_cast<Address>(this), 0); }
};

constinit SpinLock lock;
constinit Node* root = nullptr;
constinit Node* spare = nullptr;
constinit std::uint64_t serials = 0;

Node* merged(Node* low, Node* high) {
  if (low == nullptr || high == nullptr) return low == nullptr ? high : low;
  if (low->priority() > high->priority()) {
    low->right = merged(low->right, high);
    return low;
  }
  high->left = merged(low, high->left);
  return high;
}

/// The nodes that start below the address, and the others.
std::pair<Node*, Node*> split(Node* tree, Address address) {
  if (tree == nullptr) return {};
  if (tree->start < address) {
    const auto [low, high] = split(tree->right, address);
    tree->right = low;
    return {tree, high};
  }
  const auto [low, high] = split(tree->left, address);
  tree->left = high;
  return {low, tree};
}

bool insert(Address start, Address end, const Block& block) {
  void* memory = spare != nullptr ? std::exchange(spare, spare->right) : allocate(sizeof(Node));
  if (memory == nullptr) return false;
  const auto [low, high] = split(root, start);
  root = merged(merged(low, new (memory) Node{start, end, block}), high);
  return true;
}

void erase(Node* node) {
  Node** link = &root;
  while (*link != node) link = node->start < (*link)->start ? &(*link)->left : &(*link)->right;
  *link = merged(node->left, node->right);
  node->right = std::exchange(spare, node);
}

/// The last node that starts at or below the address.
Node* floor_of(Address address) {
  Node* found = nullptr;
  for (Node* node = root; node != nullptr; node = node->start <= address ? node->right : node->left)
    if (node->start <= address) found = node;
  return found;
}

Node* node_at(Address address) {
  Node* node = floor_of(address);
  return node != nullptr && address < node->end ? node : nullptr;
}

void clear(Address start, Address end) {
  for (Node* node = floor_of(end - 1); node != nullptr && node->end > start;
       node = floor_of(end - 1)) {
    const Node old = *node;
    erase(node);
    if (!old.block.is_freed()) continue;
    if (old.start < start) insert(old.start, start, old.block);
    if (old.end > end) insert(end, old.end, old.block);
  }
}

void free_all(Node* tree, int device, const Event& event) {
  if (tree == nullptr) return;
  Block& block = tree->block;
  if (!block.is_freed() && block.device == device && block.memory != Memory::pooled)
    block.freed = event;
  free_all(tree->left, device, event);
  free_all(tree->right, device, event);
}

}  // namespace

bool record(Block block) {
  const std::lock_guard held(lock);
  block.serial = ++serials;
  clear(block.base, block.base + block.size);
  return insert(block.base, block.base + block.size, block);
}

void forget(Address start, Size size) {
  const std::lock_guard held(lock);
  clear(start, start + size);
}

void forget(const Block& block, Address address) {
  const std::lock_guard held(lock);
  Node* node = node_at(address);
  if (node != nullptr && node->block.serial == block.serial) erase(node);
}

std::optional<Block> block_at(Address address) {
  const std::lock_guard held(lock);
  const Node* node = node_at(address);
  return node == nullptr ? std::nullopt : std::optional(node->block);
}

std::optional<Block> block_below(Address address) {
  const std::lock_guard held(lock);
  const Node* node = floor_of(address);
  return node == nullptr || node->end > address ? std::nullopt : std::optional(node->block);
}

std::optional<Block> mark_freed(Address address, const Event& event) {
  const std::lock_guard held(lock);
  Node* node = node_at(address);
  if (node == nullptr) return std::nullopt;
  const Block before = node->block;
  if (!before.is_freed() && before.base == address) node->block.freed = event;
  return before;
}

void revive(const Block& block) {
  const std::lock_guard held(lock);
  Node* node = node_at(block.base);
  if (node != nullptr && node->block.serial == block.serial) node->block.freed = {};
}

void reset(int device, const Event& event) {
  const std::lock_guard held(lock);
  free_all(root, device, event);
}

}  // namespace strain::preload::device::ledger
