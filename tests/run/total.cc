// Always passes, but what it prints tells whether its wait was woken early, unless it is "fixed".

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

int main(int count, char** /*arguments*/) {
  std::mutex mutex;
  std::condition_variable changed;
  int total = 0;
  std::unique_lock lock(mutex);
  const std::jthread worker([&] {
    const std::lock_guard held(mutex);
    total = 42;
    changed.notify_one();
  });
  if (count > 1) {
    changed.wait(lock, [&] { return total != 0; });
  } else {
    changed.wait(lock);  // The wait before the total.
  }
  std::printf("started\ntotal %d\n", total);
  lock.unlock();
}
