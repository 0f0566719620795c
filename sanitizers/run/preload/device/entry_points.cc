#include "sanitizers/run/preload/device/entry_points.h"

#include <utility>

#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

enum class Role : std::uint8_t { look_up, allocate, destroy_pool };
constexpr std::size_t kRoles = 3;
/// One name can stand for several functions, by release and by kind of default stream.
constexpr std::size_t kSlots = 16;

/// Each of the functions takes at most five integers or pointers, and ignores the rest.
using Function = Status (*)(void*, void*, Size, Size, Size);

constinit std::array<std::atomic<void*>, kRoles * kSlots> functions = {};

/// A suffix such as _ptsz or _v2 makes no difference.
std::optional<Role> role_of(const char* name) {
  if (starts_with(name, "cuGetProcAddress") || starts_with(name, "cudaGetDriverEntryPoint"))
    return Role::look_up;
  if (starts_with(name, "cuMemAllocAsync") || starts_with(name, "cuMemAllocFromPoolAsync"))
    return Role::allocate;
  if (starts_with(name, "cuMemPoolDestroy")) return Role::destroy_pool;
  return std::nullopt;
}

void note_call(Role role, void* first, void* second, Status status) {
  const Guard guard;
  const Call unused = {};
  switch (role) {
    case Role::look_up:
      return LookUpEntry(static_cast<const char*>(first), static_cast<void**>(second))
          .after(unused, status);
    case Role::allocate:
      return Forget(static_cast<void**>(first), reinterpret_cast<Size>(second))
          .after(unused, status);
    case Role::destroy_pool:
      return DestroyPool::after(unused, status);
  }
}

template <std::size_t kIndex>
Status stand_in(void* first, void* second, Size a, Size b, Size c) {
  const Status status =
      reinterpret_cast<Function>(functions[kIndex].load())(first, second, a, b, c);
  note_call(static_cast<Role>(kIndex / kSlots), first, second, status);
  return status;
}

constexpr auto kStandIns = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Function, sizeof...(kIndex)>{stand_in<kIndex>...};
}(std::make_index_sequence<kRoles * kSlots>());

}  // namespace

void* stand_in_for(const char* name, void* function) {
  const std::optional<Role> role = role_of(name);
  if (!role || function == nullptr || locate(function).is_own) return function;
  const std::size_t first = static_cast<std::size_t>(*role) * kSlots;
  for (std::size_t index = first; index < first + kSlots; ++index) {
    void* earlier = nullptr;
    if (functions[index].compare_exchange_strong(earlier, function) || earlier == function)
      return reinterpret_cast<void*>(kStandIns[index]);
  }
  distrust_pools();
  return function;
}

void LookUpEntry::after(const Call& /*call*/, Status status) const {
  if (status == Status::success && name_ != nullptr && result_ != nullptr)
    *result_ = stand_in_for(name_, *result_);
}

}  // namespace strain::preload::device
