// The mock engine, as a library without instrumentation in which it is known what runs. `neg` and
// `abs` each call a kernel, and nothing calls the third. More words in MOCK say where they run:
//
//   threads     on several threads at once, which block every signal
//   forks       first in a fork
//   handler     after the engine has set a SIGTRAP handler of its own, which must get its own traps
//   raw-mask    with SIGTRAP blocked by a system call, which Strain cannot see
//   traps       `abs` has a breakpoint instruction of its own
//   wears-out   the hundredth call in a process crashes
//   leaks       each call keeps 4 KiB
//   threshold   a call crashes on a tensor of 773 elements
//   registers   each process leaves a file as OpenMP does, and adds its name to ./registered

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <forward_list>
#include <fstream>
#include <thread>

#define strain_adapter mock_adapter  // NOLINT(readability-identifier-naming)
#include "tests/foreign/mock.cc"     // NOLINT(bugprone-suspicious-include)
#undef strain_adapter

namespace {

int planted_neg_kernel(int x) { return -x; }
int planted_abs_kernel(int x) { return x < 0 ? -x : x; }
[[gnu::used]] int neg_of_rare_case(int x) { return 3 - x; }

void run_kernel(bool is_neg) {
  if ((is_neg ? planted_neg_kernel(-2) : planted_abs_kernel(-2)) != 2) std::abort();
}

void run_on_threads(bool is_neg) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([is_neg] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      run_kernel(is_neg);
    });
  }
}

void run_in_fork(bool is_neg) {
  const pid_t child = fork();
  if (child == 0) {
    run_kernel(is_neg);
    _exit(0);
  }
  int status = -1;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child || status != 0) std::abort();
}

void run_with_handler(bool is_neg) {
  static volatile std::sig_atomic_t traps = 0;
  traps = 0;
  std::signal(SIGTRAP, [](int) { traps = traps + 1; });
  run_kernel(is_neg);
  std::raise(SIGTRAP);
  if (traps != 1) std::abort();
}

void register_process() {
  const std::string name =
      "__KMP_REGISTERED_LIB_" + std::to_string(getpid()) + "_" + std::to_string(getuid());
  std::ofstream("registered", std::ios::app) << name << '\n';
  close(shm_open(name.c_str(), O_CREAT | O_RDWR, 0600));
}

StrainStatus apply_with_kernels(const StrainCall* call, StrainHandle* results) {
  static std::forward_list<std::string> leaked;
  static int calls = 0;
  const bool is_neg = std::strcmp(call->op, "neg") == 0;
  if (is_neg || std::strcmp(call->op, "abs") == 0) {
    const std::uint64_t trap = 1U << (SIGTRAP - 1);
    if (is("raw-mask")) syscall(SYS_rt_sigprocmask, SIG_BLOCK, &trap, nullptr, sizeof trap);
    if (is("traps") && !is_neg) __builtin_debugtrap();
    if (is("wears-out") && ++calls == 100) std::raise(SIGSEGV);
    if (is("leaks")) leaked.emplace_front(4096, 'x');
    if (is("threshold") && tensors.at(call->operands[0]).count() == 773) std::abort();
    if (is("registers")) register_process();
    if (is("threads")) run_on_threads(is_neg);
    if (is("forks")) run_in_fork(is_neg);
    is("handler") ? run_with_handler(is_neg) : run_kernel(is_neg);
  }
  return mock_adapter()->apply(call, results);
}

}  // namespace

extern "C" const StrainAdapter* strain_adapter() {
  static StrainAdapter adapter = *mock_adapter();
  adapter.size = sizeof adapter;
  adapter.apply = apply_with_kernels;
  return &adapter;
}
