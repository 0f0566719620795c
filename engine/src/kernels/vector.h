#pragma once

// A kernel is written once, as a lambda that takes the width of a vector register, and
// `vectorised` compiles it for each instruction set. Only code that is inlined into the lambda gets
// the wider instructions, so no shared function can ever hold one that the processor lacks.

#include <atomic>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "strain/kernels/instruction_set.h"

/// For a kernel's lambda, and for all that it calls with a Vector: the instruction sets pass those
/// in different registers, so such a call must never be a real one.
#define STRAIN_INLINE __attribute__((always_inline, flatten))

namespace strain::detail {

inline constexpr auto kUnchosen = static_cast<InstructionSet>(0xff);
inline constinit std::atomic<InstructionSet> chosen_set = kUnchosen;

/// In bytes.
template <int Bytes>
using Width = std::integral_constant<int, Bytes>;

template <class T, int Lanes>
struct VectorType {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};
template <class T, int Lanes>
using Vector = typename VectorType<T, Lanes>::Type;

template <int Lanes, class T>
STRAIN_INLINE inline Vector<T, Lanes> load(const T* from) {
  Vector<T, Lanes> lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

template <class T, class V>
STRAIN_INLINE inline void store(T* to, V lanes) {
  std::memcpy(to, &lanes, sizeof lanes);
}

/// Asks for memory that a walk through `at` will soon need. The processor's own prefetcher stops at
/// each page. The address may lie outside the array, so it is not made as a pointer into it.
STRAIN_INLINE inline void prefetch_after(const void* at) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + 2048));
}

/// Folds the upper half of the lanes into the lower, until one is left.
template <class T, int Lanes, class Fold>
STRAIN_INLINE inline T fold_lanes(Vector<T, Lanes> lanes, Fold fold) {
  if constexpr (Lanes == 2) {
    return fold(T{lanes[0]}, T{lanes[1]});
  } else {
    Vector<T, Lanes / 2> halves[2];
    std::memcpy(halves, &lanes, sizeof lanes);
    return fold_lanes<T, Lanes / 2>(fold(halves[0], halves[1]), fold);
  }
}

#ifdef __x86_64__
template <class Kernel>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Kernel& kernel) {
  kernel(Width<32>());
}

template <class Kernel>
[[gnu::target("avx2,fma,avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten]] void run_with_avx512(
    const Kernel& kernel) {
  kernel(Width<64>());
}
#endif

template <class Kernel>
[[gnu::noinline, gnu::flatten]] void run_with_default(const Kernel& kernel) {
  kernel(Width<16>());
}

/// Calls `kernel(width)`, compiled for the instruction set in use. Rows too short for the kernel's
/// steps in AVX-512 would be taken one element at a time, so `is_short` gives those AVX2.
template <class Kernel>
void vectorised(const Kernel& kernel, [[maybe_unused]] bool is_short = false) {
#ifdef __x86_64__
  InstructionSet set = chosen_set.load(std::memory_order_relaxed);
  if (set == kUnchosen) set = instruction_set();
  if (set == InstructionSet::kAvx512 && !is_short) return run_with_avx512(kernel);
  if (set != InstructionSet::kDefault) return run_with_avx2(kernel);
#endif
  run_with_default(kernel);
}

}  // namespace strain::detail
