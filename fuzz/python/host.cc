// The entry point of `python/host.so`, which strain/worker.py loads into the user's interpreter.
// A program in Go loads it too. It holds all of a fuzz target but the engine.

#include "fuzz/foreign/adapter.h"

extern "C" {
int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
int LLVMFuzzerRunDriver(int* count, char*** arguments,
                        int (*run)(const std::uint8_t* data, std::size_t size));
}

namespace strain::fuzz {
namespace {

const StrainAdapter* given = nullptr;

}  // namespace

Loaded load_engine(const std::vector<std::string>& /*arguments*/) {
  return Table(given).load_engine();
}

std::unique_ptr<Adapter> make_adapter() { return make_foreign_adapter(Table(given)); }

// libFuzzer warns if it finds no sanitizer to define these.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __sanitizer_acquire_crash_state() { return 1; }
extern "C" void __sanitizer_print_stack_trace() {}
extern "C" void __sanitizer_set_death_callback(void (* /*callback*/)()) {}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

extern "C" int strain_run_worker(const StrainAdapter* adapter, int count, char** arguments) {
  given = adapter;
  return LLVMFuzzerRunDriver(&count, &arguments, LLVMFuzzerTestOneInput);
}

}  // namespace strain::fuzz
