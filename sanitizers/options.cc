// Default options, linked into every sanitized executable so that it behaves the same however it is
// started. ASAN_OPTIONS and its siblings still override them.

extern "C" {

// A failed allocation must reach the engine as an exception: that path is under test too.
const char* __asan_default_options() {
  return "allocator_may_return_null=1:detect_stack_use_after_return=1:handle_abort=1:"
         "handle_sigill=1:quarantine_size_mb=64:malloc_context_size=12:"
         "malloc_fill_byte=255:max_malloc_fill_size=1048576";
}

const char* __ubsan_default_options() { return "print_stacktrace=1:report_error_type=1"; }

// The pool starts new threads in a forked child, which TSan refuses by default. Under libFuzzer
// the report of a crash is made in a signal handler, and a report of that would cut it short.
const char* __tsan_default_options() {
  return "halt_on_error=1:allocator_may_return_null=1:second_deadlock_stack=1:die_after_fork=0:"
         "report_signal_unsafe=0";
}
}
