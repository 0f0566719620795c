#include "memory/page_cache.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "sync/fork.h"

namespace strain::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Small blocks share one system call. What is left over takes no memory until it is touched.
constexpr std::size_t kLeastMapping = std::size_t{1} << 20;

/// Each block can end up as a mapping of its own, and Linux allows a process 65,530 by default.
constexpr std::size_t kMostSmallBlocks = 16384;

std::size_t in_whole_pages(std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  return (size + page - 1) & ~(page - 1);
}

/// Huge pages have 512 times fewer faults. The system is free to ignore this.
void ask_for_huge_pages(std::byte* data, std::size_t size) {
  if (size < 2 * kHugePage) return;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(data) % kHugePage;
  madvise(data + lead, (size - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

std::byte* PageCache::take(std::size_t size) noexcept {
  size = in_whole_pages(size);
  {
    const NoFork lock;
    if (size < kHugePage && blocks_out_ >= kMostSmallBlocks) return nullptr;
    ++blocks_out_;
    // Of equal runs, the newest is the likeliest to be in the processor's cache.
    std::size_t best = run_count_;
    for (std::size_t i = 0; i < run_count_; ++i) {
      if (runs_[i].size < size) continue;
      if (best == run_count_ || runs_[i].size <= runs_[best].size) best = i;
    }
    if (best != run_count_) {
      std::byte* const data = runs_[best].data;
      runs_[best] = {data + size, runs_[best].size - size};
      kept_ -= size;
      if (runs_[best].size == 0) remove(best);
      return data;
    }
  }
  const std::size_t mapped = std::max(size, kLeastMapping);
  void* const pages =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const NoFork lock;
    --blocks_out_;
    return nullptr;
  }
  auto* const data = static_cast<std::byte*>(pages);
  ask_for_huge_pages(data, size);
  if (mapped > size) keep({data + size, mapped - size});
  return data;
}

void PageCache::give(std::byte* data, std::size_t size) noexcept {
  {
    const NoFork lock;
    --blocks_out_;
  }
  keep({data, in_whole_pages(size)});
}

std::size_t PageCache::kept_bytes() const noexcept {
  const NoFork lock;
  return kept_;
}

void PageCache::keep(Run run) noexcept {
  // One such block would push out most of the others.
  if (run.size > limit_ / 2) {
    munmap(run.data, run.size);
    return;
  }
  Run displaced;
  bool is_over_limit = false;
  {
    const NoFork lock;
    for (std::size_t i = run_count_; i-- > 0;) {
      const Run other = runs_[i];
      if (other.data + other.size != run.data && run.data + run.size != other.data) continue;
      run = {std::min(run.data, other.data), run.size + other.size};
      remove(i);
    }
    if (run_count_ == runs_.size()) {
      displaced = runs_[0];
      remove(0);
    }
    runs_[run_count_++] = run;
    kept_ += run.size;
    is_over_limit = kept_ > limit_;
  }
  if (displaced.data) munmap(displaced.data, displaced.size);
  if (is_over_limit) shrink_to(limit_);
}

void PageCache::remove(std::size_t position) noexcept {
  kept_ -= runs_[position].size;
  std::shift_left(runs_.begin() + position, runs_.begin() + run_count_--, 1);
}

void PageCache::shrink_to(std::size_t bytes) noexcept {
  for (;;) {
    Run spare;
    {
      const NoFork lock;
      if (kept_ <= bytes) return;
      Run& oldest = runs_[0];
      const std::size_t cut = std::min(oldest.size, in_whole_pages(kept_ - bytes));
      oldest.size -= cut;
      kept_ -= cut;
      spare = {oldest.data + oldest.size, cut};
      if (oldest.size == 0) remove(0);
    }
    munmap(spare.data, spare.size);
  }
}

}  // namespace strain::detail
