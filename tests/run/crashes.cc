// Ways to crash, and to handle a signal. A comment names each line that a test expects in a stack.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <mutex>

#include "tests/run/scenario.h"

namespace {

using Action = struct sigaction;

int* volatile nowhere = nullptr;
volatile int zero = 0;

void write_to_null() {
  *nowhere = 1;  // The write to null.
}

void read_past_file() {
  void* page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
  zero = *static_cast<int*>(page);  // The read past the file.
}

void divide() {
#ifdef __x86_64__
  zero = getpid() / zero;  // The division.
#endif
}

void trap() {
  __builtin_trap();  // The trap.
}

void give_up() {
  std::abort();  // The abort.
}

void call_null() {
  void (*volatile function)() = nullptr;
  function();  // The call of null.
}

void recurse() { zero == 0 ? recurse() : void(); }  // The endless recursion.

void smash_stack() {
  std::memset(__builtin_frame_address(0), 'x', 256);
  *nowhere = 2;  // The write on a smashed stack.
}

void handle(int signal, void (*handler)(int), unsigned flags = 0) {
  Action action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  require(sigaction(signal, &action, nullptr) == 0);
}

/// As a virtual machine or a garbage collector does.
void recover() {
  static void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, [](int) { mprotect(page, 1, PROT_WRITE); }, SA_ONSTACK);
  on_another_thread([] { *static_cast<volatile int*>(page) = 1; });
  std::signal(SIGSEGV, SIG_DFL);
}

void raise_again() {
  static std::array<char, 16 << 10> small;
  const stack_t stack = {small.data(), 0, small.size()};
  require(sigaltstack(&stack, nullptr) == 0);
  const auto handler = [](int signal) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  handle(SIGSEGV, handler, SA_NODEFER | SA_ONSTACK);
  write_to_null();
}

void handle_once() {
  handle(SIGSEGV, [](int) { require(write(STDOUT_FILENO, "handled\n", 8) == 8); }, SA_RESETHAND);
  write_to_null();
}

void see_defaults() {
  on_another_thread([] {
    stack_t stack = {};
    require(sigaltstack(nullptr, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  });
  const auto handler = +[](int) {};
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    Action action = {};
    require(sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL);
    handle(signal, handler, SA_RESETHAND);
    require(std::signal(signal, SIG_IGN) == handler && std::signal(signal, SIG_DFL) == SIG_IGN);
    require(std::signal(signal, SIG_DFL) == SIG_DFL);
  }
}

void block_signals() {
  sigset_t all;
  sigfillset(&all);
  require(pthread_sigmask(SIG_BLOCK, &all, nullptr) == 0);
}

/// Passes if the child dies of SIGSEGV.
void in_child() {
  on_another_thread([] {});
  if (fork() == 0) write_to_null();
  int status = 0;
  if (wait(&status) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != SIGSEGV) _exit(3);
}

void after_early_wake_up() {
  std::mutex mutex;
  std::condition_variable changed;
  int value = 0;
  int* result = nullptr;
  std::unique_lock lock(mutex);
  const std::jthread worker([&] {
    const std::lock_guard held(mutex);
    result = &value;
    changed.notify_one();
  });
  changed.wait(lock);  // The wait before the crash.
  ++*result;           // The use of the missing result.
  lock.unlock();
}

}  // namespace

int main(int count, char** arguments) {
  const Scenarios all = {{"null", write_to_null},
                         {"bus", read_past_file},
                         {"divide", divide},
                         {"trap", trap},
                         {"abort", give_up},
                         {"call-null", call_null},
                         {"overflow", recurse},
                         {"smash", smash_stack},
                         {"null-in-thread", [] { on_another_thread(write_to_null); }},
                         {"overflow-in-thread", [] { on_another_thread(recurse); }},
                         {"recover", recover},
                         {"raise-again", raise_again},
                         {"handle-once", handle_once},
                         {"see-defaults", see_defaults},
                         {"block-signals", block_signals},
                         {"in-child", in_child},
                         {"after-early-wake-up", after_early_wake_up}};
  for (int i = 1; i < count; ++i) all.at(arguments[i])();
}
