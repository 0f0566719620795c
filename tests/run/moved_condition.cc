// Stands for a libc that marks a destroyed condition variable in another word than glibc 2.36 does,
// and has a counter in that one. It goes behind the checkers in LD_PRELOAD, and cannot wait.

#include <pthread.h>

namespace {

constexpr int kReferences = 7;
constexpr int kFormerReferences = 9;
constexpr unsigned kDestroyed = 4;

unsigned* words_of(pthread_cond_t* condition) { return reinterpret_cast<unsigned*>(condition); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" {

int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  words_of(condition)[kReferences] |= kDestroyed;
  return 0;
}

int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  words_of(condition)[kFormerReferences] += kDestroyed;
  return 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
