#include "fuzz/oracle/memory.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "fuzz/ops/huge.h"
#include "fuzz/ops/statements.h"

namespace strain::fuzz {
namespace {

/// With sizes that the compiler knows, this calls nothing.
void copy_element(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes == 8) std::memcpy(to, from, 8);
  if (bytes == 4) std::memcpy(to, from, 4);
  if (bytes == 2) std::memcpy(to, from, 2);
  if (bytes == 1) *to = *from;
}

/// Copies a huge tensor's elements to where the engine will look for them.
void spread_out(const Tensor& tensor, const Layout& declared, Arena& arena) {
  Storage& storage = *tensor.storage;
  const Layout whole = huge_layout(declared, storage.gap, storage.lead);
  const Layout part = without_lead(whole, storage.lead);
  const std::int64_t bytes = format_of(tensor.dtype).bytes;
  storage.sparse = arena.zeros(
      static_cast<std::size_t>(extent(whole.shape, whole.strides, whole.offset) * bytes));
  for_each_index(tensor.shape, [&](std::int64_t at, const Ints& index) {
    const std::int64_t position =
        std::inner_product(index.begin(), index.end(), part.strides.begin(), part.offset);
    copy_element(storage.sparse + position * bytes, storage.live + tensor.positions[at] * bytes,
                 bytes);
  });
}

}  // namespace

void attach(const Tensor& tensor, const void* memory) {
  Storage& storage = *tensor.storage;
  // An engine need not allocate anything for an empty result.
  if (tensor.count() == 0 && !storage.size_is_known) storage.elements = 0;
  storage.live = static_cast<const std::byte*>(memory);
  storage.shadow.assign(storage.live,
                        storage.live + storage.elements * format_of(tensor.dtype).bytes);
}

Tensor declare(const Line& line, const Plan& plan, Arena& arena) {
  Tensor tensor = Scope::fresh_result(line, plan, plan.declared);
  tensor.strides = plan.declared.strides;
  std::byte* const memory = arena.allocate(tensor.storage->elements, tensor.dtype);
  store_declared_data(line.args, tensor, memory);
  attach(tensor, memory);
  if (tensor.storage->is_huge() && line.contract.takes_huge_tensors)
    spread_out(tensor, plan.declared, arena);
  return tensor;
}

void attach_copy(const Tensor& tensor, const void* memory, const Positions& positions) {
  Storage& storage = *tensor.storage;
  const std::int64_t bytes = format_of(tensor.dtype).bytes;
  storage.elements = tensor.count();
  storage.shadow.resize(storage.elements * bytes);
  std::byte* next = storage.shadow.data();
  for (const std::int32_t position : positions) {
    copy_element(std::exchange(next, next + bytes),
                 static_cast<const std::byte*>(memory) + position * bytes, bytes);
  }
  storage.live = storage.shadow.data();
}

Tensor zeros_like(const Tensor& tensor) {
  Tensor zeros = new_tensor(tensor.dtype, tensor.shape, Ints(tensor.rank()), 0);
  zeros.storage->shadow.resize(sizeof(double));
  return zeros;
}

Numbers read_shadow(const Tensor& tensor) {
  const std::vector<std::int32_t>& nodes = tensor.lineage->nodes;
  const Storage& storage = *tensor.storage;
  const std::byte* const shadow = storage.shadow.data();
  const bool has_bounds = !storage.bounds.empty();
  Numbers numbers(tensor.positions.size());
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    const std::int32_t position = tensor.positions[at];
    Number& x = numbers[at];
    if (has_bounds) {
      x = storage.bounds[position];
    } else {
      x.value = load_packed(shadow, position, tensor.dtype);
    }
    x.node = nodes.empty() ? kNoNode : nodes[position];
  }
  return numbers;
}

void accept_writes(const Tensor& tensor) {
  Storage& storage = *tensor.storage;
  const std::int64_t bytes = format_of(tensor.dtype).bytes;
  for (const std::int32_t position : tensor.positions) {
    copy_element(storage.shadow.data() + position * bytes, storage.live + position * bytes, bytes);
  }
}

void StorageIndex::add(const std::shared_ptr<Storage>& storage) {
  const std::byte* const start = storage->live;
  if (storage->shadow.empty() || start == storage->shadow.data()) return;
  // Whatever lay there before has been freed.
  storages_.erase(storages_.lower_bound(start),
                  storages_.lower_bound(start + storage->shadow.size()));
  storages_.emplace(start, storage);
}

std::shared_ptr<Storage> StorageIndex::at(const void* address) const {
  const auto after = storages_.upper_bound(static_cast<const std::byte*>(address));
  if (after == storages_.begin()) return nullptr;
  std::shared_ptr<Storage> storage = std::prev(after)->second.lock();
  if (storage == nullptr) return nullptr;
  const auto from_start =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(storage->live);
  return from_start < storage->shadow.size() ? storage : nullptr;
}

}  // namespace strain::fuzz
