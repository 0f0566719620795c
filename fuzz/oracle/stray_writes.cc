#include "fuzz/oracle/stray_writes.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/arena.h"

namespace strain::fuzz {
namespace {

/// Getting to a tensor's memory takes about as long as comparing this many bytes.
constexpr std::int64_t kBytesOfAVisit = 1024;

}  // namespace

std::optional<StrayWrite> find_stray_write(std::string_view name, const Tensor& tensor) {
  const Storage& storage = *tensor.storage;
  // An empty view need not keep the engine's storage alive.
  if (tensor.count() == 0 && !storage.size_is_known) return std::nullopt;
  const std::vector<std::byte>& shadow = storage.shadow;
  if (!shadow.empty() && std::memcmp(shadow.data(), storage.live, shadow.size()) != 0) {
    const auto changed = std::mismatch(shadow.begin(), shadow.end(), storage.live).first;
    return StrayWrite{name, &tensor, (changed - shadow.begin()) / format_of(tensor.dtype).bytes};
  }
  // The storages of known size are those that a `tensor` line took from the arena.
  if (storage.size_is_known && !Arena::margin_is_intact(storage.live, tensor.dtype))
    return StrayWrite{name, &tensor, -1};
  return std::nullopt;
}

std::optional<StrayWrite> find_stray_write(const Scope::Tensors& tensors,
                                           CheckAllowance* allowance) {
  std::set<const Storage*> shared;
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t bytes = std::ssize(tensor.storage->shadow);
    const bool is_done = bytes > kBytesOfAVisit && tensor.storage.use_count() > 1 &&
                         (tensor.count() > 0 || tensor.storage->size_is_known) &&
                         !shared.insert(tensor.storage.get()).second;
    if (allowance != nullptr) allowance->spend(kBytesOfAVisit + (is_done ? 0 : bytes));
    if (is_done) continue;
    if (const std::optional<StrayWrite> stray = find_stray_write(name, tensor)) return stray;
  }
  return std::nullopt;
}

std::optional<StrayWrite> find_stray_write_near(const Instruction& instruction,
                                                const Scope::Tensors& tensors) {
  std::optional<StrayWrite> stray;
  const auto check = [&](const std::string& name, bool loses_its_name) {
    const auto named = tensors.find(name);
    if (stray || named == tensors.end()) return;
    const Tensor& tensor = named->second;
    const bool is_cheap = tensor.storage->elements <= 4 * tensor.count() + kBytesOfAVisit;
    if (loses_its_name ? tensor.storage.use_count() == 1 : is_cheap)
      stray = find_stray_write(named->first, tensor);
  };
  for (const std::string& name : instruction.results) check(name, true);
  for (const std::string& name : instruction.operands)
    check(name, role_of(instruction) == Role::drop);
  check(instruction.out, false);
  return stray;
}

}  // namespace strain::fuzz
