#include "fuzz/worker/programs/probe.h"

#include <fmt/core.h>

#include <cstring>

#include "fuzz/oracle/heap_filler.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/stray_writes.h"
#include "fuzz/worker/fenced_heap.h"
#include "fuzz/worker/own_heap.h"
#include "fuzz/worker/programs/observers.h"

extern "C" [[gnu::weak]] int __sanitizer_install_malloc_and_free_hooks(
    void (*on_malloc)(const volatile void*, std::size_t), void (*on_free)(const volatile void*));

namespace strain::fuzz {
namespace {

/// Each is a number in every dtype. The second is a small one, which changes if 1 is added to it.
constexpr Fillers kOther = {.fresh = 0x42, .around = 0x3c};

std::uint8_t fresh_byte = 0;

void fill_new_block(const volatile void* block, std::size_t size) {
  // ASan's calloc does not clear a larger block, and counts on its being zero.
  constexpr std::size_t kLargest = 32 << 10;
  if (size <= kLargest) std::memset(const_cast<void*>(block), fresh_byte, size);
}

/// Without the fenced heap only new blocks are filled. Under ASan the rest has a better guard.
void fill_the_heap(Fillers fillers) {
  fresh_byte = fillers.fresh;
  fill_new_heap_with(std::byte{fresh_byte});
  if (fence_the_heap != nullptr) return fence_the_heap(fillers);
  if (__sanitizer_install_malloc_and_free_hooks != nullptr)
    __sanitizer_install_malloc_and_free_hooks(fill_new_block, [](const volatile void*) {});
}

/// The oracle ends a run at a wrong result, before it looks at the memory around that. This keeps
/// the declared tensors, so that they can be looked at then.
class Keeper final : public Watch {
 public:
  using Watch::Watch;

  bool enter(const Step& step) override {
    destination_.reset();
    if (step.line.destination != nullptr && step.line.destination->storage->size_is_known)
      destination_ = *step.line.destination;
    return Watch::enter(step);
  }
  void see(const Tensor& tensor) override {
    if (tensor.storage->size_is_known) declared_.emplace(tensor.storage.get(), tensor);
  }
  bool enter_whole(const Finding& at_last_line) override {
    forget();
    return Watch::enter_whole(at_last_line);
  }

  /// For when another run takes their memory.
  void forget() {
    declared_.clear();
    destination_.reset();
  }

  /// What the last line wrote besides its destination, or nothing.
  std::string find_write() const {
    if (destination_) accept_writes(*destination_);
    for (const auto& [storage, tensor] : declared_) {
      const std::optional<StrayWrite> stray = find_stray_write("", tensor);
      if (!stray) continue;
      const bool is_its_own = destination_ && destination_->storage.get() == storage;
      if (stray->position < 0)
        return fmt::format("before the storage of {}", is_its_own ? "its destination" : "a tensor");
      return is_its_own ? "into its destination's storage, beside the destination's elements"
                        : "into the storage of a tensor that is not its destination";
    }
    return {};
  }

 private:
  std::map<const Storage*, Tensor> declared_;
  std::optional<Tensor> destination_;
};

/// Follows the runs that come after the first.
class Later final : public Watch {
 public:
  Later(StatusRows& rows, Keeper& keeper) : Watch(rows), keeper_(keeper) {}

  bool enter(const Step& step) override {
    keeper_.forget();
    return Watch::enter(step);
  }

 private:
  Keeper& keeper_;
};

}  // namespace

std::optional<Finding> run_probe(Request request, const Program& program, Oracle& oracle,
                                 Host& host, StatusRows& rows) {
  const OwnHeap own_heap;
  const auto asks = [&](Request one) { return request == one || request == Request::probe_all; };
  if (asks(Request::probe_starts)) Arena::guard_starts();
  Fillers fillers;
  if (asks(Request::probe_new_blocks)) fillers.fresh = kOther.fresh;
  if (asks(Request::probe_margins)) fillers.around = kOther.around;
  fill_the_heap(fillers);
  Keeper keeper(rows);
  Later later(rows, keeper);
  std::optional<Finding> finding = oracle.run(program, keeper, later, ways_in(host.status));
  std::string where = finding ? keeper.find_write() : "";
  if (where.empty() && find_write_past_fence != nullptr) {
    where = find_write_past_fence();
    if (!where.empty()) where += " on the engine's heap";
  }
  if (!where.empty()) host.send(Grading{Grading::Basis::stray_write, "it writes " + where});
  return finding;
}

}  // namespace strain::fuzz
