// Two OpenMP threads nest mutexes in opposite orders. The argument says what keeps them apart:
// critical, named, lock or barrier. With two-names or unguarded nothing does.

#include <chrono>
#include <mutex>
#include <string_view>
#include <thread>

// Declared here since a compiler may come without omp.h. The lock is as large as either library's.
extern "C" {
int omp_get_thread_num();
void omp_init_lock(void** lock);
void omp_set_lock(void** lock);
void omp_unset_lock(void** lock);
}

namespace {

std::mutex a;
std::mutex b;

void nest(bool is_forward) {
  const std::lock_guard first(is_forward ? a : b);
  const std::lock_guard second(is_forward ? b : a);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string_view way = arguments[1];
  void* lock = nullptr;
  omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
  {
    const bool is_first = omp_get_thread_num() == 0;
    // NOLINTBEGIN(bugprone-branch-clone): without -fopenmp the branches look alike.
    if (way == "critical") {
#pragma omp critical
      nest(is_first);
    } else if (way == "lock") {
      omp_set_lock(&lock);
      nest(is_first);
      omp_unset_lock(&lock);
    } else if (way == "barrier") {
      if (is_first) nest(true);
#pragma omp barrier
      if (!is_first) nest(false);
    } else if (way == "unguarded") {
      nest(is_first);
    } else if (way == "named" || is_first) {
#pragma omp critical(one)
      nest(is_first);
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
#pragma omp critical(another)
      nest(false);
    }
    // NOLINTEND(bugprone-branch-clone)
  }
}
