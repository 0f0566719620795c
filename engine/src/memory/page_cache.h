#pragma once

#include <array>
#include <cstddef>

namespace strain::detail {

/// Whole pages from the system. It keeps freed ones, up to a limit, since the first touch of a new
/// page costs more than most kernels do. Free neighbours join, and a request is cut from the
/// smallest run that holds it. Any thread may call it, in a forked child too.
class PageCache {
 public:
  explicit constexpr PageCache(std::size_t limit) : limit_(limit) {}
  PageCache(const PageCache&) = delete;
  PageCache& operator=(const PageCache&) = delete;

  /// At least `size` bytes, which is not 0. Null if the system has no memory, or so many small
  /// blocks are out that the process could run short of mappings.
  std::byte* take(std::size_t size) noexcept;
  /// Takes back what `take(size)` gave. Beyond the limit, the oldest pages go to the system.
  void give(std::byte* data, std::size_t size) noexcept;

  /// Gives every kept page to the system.
  void empty() noexcept { shrink_to(0); }
  std::size_t kept_bytes() const noexcept;

 private:
  struct Run {
    std::byte* data = nullptr;
    std::size_t size = 0;
  };

  void keep(Run run) noexcept;
  void remove(std::size_t position) noexcept;
  void shrink_to(std::size_t bytes) noexcept;

  const std::size_t limit_;
  /// From the oldest to the newest. The array is fixed so that freeing allocates nothing.
  std::array<Run, 256> runs_{};
  std::size_t run_count_ = 0;
  std::size_t kept_ = 0;
  std::size_t blocks_out_ = 0;
};

}  // namespace strain::detail
