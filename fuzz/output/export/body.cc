#include "fuzz/output/export/body.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/oracle/heap_filler.h"
#include "fuzz/output/export/check.h"
#include "fuzz/output/export/threads.h"

namespace strain::fuzz::exporting {
namespace {

constexpr int kTriesIfFlaky = 200;
/// A race mostly needs two threads within the same microsecond.
constexpr int kTriesIfConcurrent = 5000;

constexpr std::string_view kWatchMemory = R"(
// A limit on the address space would only turn the fault into a clean error.
void watch_memory(long most_mib) {
  std::thread([most_mib] {
    rusage usage{};
    while (getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss / 1024 <= most_mib) usleep(1000);
    std::fprintf(stderr, "expected at most %ld MiB in use, got more\n", most_mib);
    _exit(1);
  }).detach();
})";
constexpr std::string_view kWatchMemoryInPython = R"(
def watch_memory(most_mib):
    """A limit on the address space would only turn the fault into a clean error."""
    def watch():
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024 <= most_mib:
            time.sleep(0.001)
        print(f"expected at most {most_mib} MiB in use, got more", file=sys.stderr, flush=True)
        os._exit(1)
    threading.Thread(target=watch, daemon=True).start())";

class Body {
 public:
  Body(const Script& script, Writer& writer, bool is_gtest, Code& code)
      : script_(script),
        finding_(script.exhibit.finding),
        writer_(writer),
        build_(writer.build()),
        code_(code),
        expect_(code, is_gtest),
        check_(script, writer, code, expect_) {}

  void write() {
    prepare_process();
    const bool is_flaky = script_.exhibit.is_flaky || script_.is_concurrent();
    if (is_flaky) {
      const int tries = script_.is_concurrent() ? kTriesIfConcurrent : kTriesIfFlaky;
      code_.comment("It does not fail every time.");
      code_.open(code_.is_python()
                     ? fmt::format("for _ in range({})", tries)
                     : fmt::format("for (int each_try = 0; each_try < {}; ++each_try)", tries));
    }
    writer_.begin();
    writer_.set_threads(script_.engine.threads);
    script_.is_concurrent() ? write_concurrent()
    : script_.is_whole()    ? write_whole()
                            : write_line_by_line();
    if (may_end_early_) allow_refusal("The engine may refuse one of these calls.");
    writer_.end();
    if (is_flaky) code_.close();
    if (finding_.kind == Kind::hang)
      code_.statement(code_.is_python() ? "signal.alarm(0)" : "alarm(0)");
  }

 private:
  void prepare_process() {
    const bool is_python = code_.is_python();
    if (finding_.kind == Kind::hang) {
      code_.include(is_python ? "signal" : "<unistd.h>");
      code_.statement(
          fmt::format("{}alarm({})", is_python ? "signal." : "", std::ceil(finding_.limit)));
    }
    if (finding_.kind == Kind::out_of_memory) {
      for (const char* each :
           is_python ? std::vector{"os", "resource", "sys", "threading", "time"}
                     : std::vector{"<cstdio>", "<thread>", "<sys/resource.h>", "<unistd.h>"})
        code_.include(each);
      code_.define(is_python ? kWatchMemoryInPython : kWatchMemory);
      code_.statement(fmt::format("watch_memory({})", finding_.limit));
    }
    if (script_.needs_dirty_heap) fill_heap(kHeapFiller);
  }

  void fill_heap(std::byte filler) {
    code_.include(code_.is_python() ? "ctypes" : "<malloc.h>");
    code_.line(fmt::format(
        fmt::runtime(
            code_.is_python()
                ? "ctypes.CDLL(None).mallopt(-6, {:#x})  # M_PERTURB: new heap bytes are {:#x}."
                : "mallopt(M_PERTURB, {:#x});  // New heap bytes are {:#x}."),
        perturbation_for(filler), std::to_integer<int>(filler)));
  }

  void write_line_by_line() {
    for (const Step& step : std::span(script_.steps).first(script_.steps.size() - 1)) {
      if (step.answer == Answer::result_or_refusal) start_tolerating();
      if (step.answer == Answer::refusal) code_.open("try");
      write(step);
      if (step.answer == Answer::refusal) allow_refusal("This call need not work.");
    }
    const Step& last = script_.steps.back();
    check_.remember();
    if (script_.repeated) fill_heap(kOtherHeapFiller);
    const bool catches = last.answer != Answer::result || is_about_an_error();
    if (catches) code_.open("try");
    write(last);
    check_.results();
    if (last.answer == Answer::refusal && finding_.line > 0)
      expect_.fail(finding_.detail("expected"), quoted("no error"));
    if (catches) last.answer == Answer::result ? forbid_error() : allow_clean_refusal();
    check_.memory();
  }

  void write_whole() {
    const auto is_doubtful = [](const Step& step) { return step.answer != Answer::result; };
    const bool may_be_refused = std::ranges::any_of(script_.steps, is_doubtful);
    if (may_be_refused && !is_about_an_error()) start_tolerating();
    if (is_about_an_error()) code_.open("try");
    writer_.defer();
    for (std::size_t k = 0; k < script_.steps.size(); ++k) {
      const Step& step = script_.steps[k];
      write(step);
      if (step.op->role == Role::create && script_.witness &&
          step.results[0].id == script_.witness->id)
        check_.remember();
      if (k + 1 == script_.deferred) writer_.evaluate();
    }
    check_.results();
    check_.memory();
    if (is_about_an_error()) may_be_refused ? allow_clean_refusal() : forbid_error();
  }

  void write_concurrent() {
    if (is_about_an_error()) code_.open("try");
    Threads threads(script_, code_, [this](const Step& step) { write(step); });
    for (const Step& step : script_.steps) {
      threads.add(step);
      if (step.op->role == Role::create && script_.witness &&
          step.results[0].id == script_.witness->id)
        check_.remember();
    }
    threads.finish();
    check_.results();
    check_.memory();
    if (is_about_an_error()) forbid_error();
  }

  void write(const Step& step) {
    switch (step.op->role) {
      case Role::create:
        return writer_.declare(step);
      case Role::compute:
        return writer_.compute(step);
      case Role::backward:
        return writer_.backward(step);
      case Role::grad:
        return writer_.grad(step);
      case Role::drop:
        return writer_.drop(step[0]);
      case Role::cache:
        return writer_.clear_cache();
      case Role::threads:
        return writer_.set_threads(static_cast<int>(step.args().integer("n")));
    }
  }

  bool is_about_an_error() const { return is_error(finding_.kind); }

  /// From here on, a refusal ends the reproducer, and it passes.
  void start_tolerating() {
    if (!std::exchange(may_end_early_, true)) code_.open("try");
  }

  void start_handler(const std::string& type, bool names_error) {
    if (code_.is_python()) {
      return code_.reopen(fmt::format("except {}{}", type.empty() ? "Exception" : type,
                                      names_error ? " as error" : ""));
    }
    if (type.empty()) code_.include("<exception>");
    code_.reopen(fmt::format("catch (const {}&{})", type.empty() ? "std::exception" : type,
                             names_error ? " error" : ""));
  }

  std::string_view message() const { return code_.is_python() ? "error" : "error.what()"; }

  void allow_refusal(std::string_view why) {
    start_handler(build_.refusal, false);
    code_.is_python() ? code_.line("pass  # " + std::string(why)) : code_.comment(why);
    code_.close();
  }

  void forbid_error(std::string_view expected = "a result") {
    start_handler("", true);
    expect_.fail(expected, message());
    code_.close();
  }

  void allow_clean_refusal() {
    if (!is_about_an_error() || (build_.internal_mark.empty() && build_.refusal.empty()))
      return allow_refusal("A clean refusal is right.");
    constexpr std::string_view kExpected = "no internal error";
    const std::string mark = quoted(build_.internal_mark);
    start_handler(build_.refusal, !build_.internal_mark.empty());
    if (!build_.internal_mark.empty()) {
      code_.open(
          code_.is_python()
              ? fmt::format("if {} in str(error)", mark)
              : fmt::format("if (std::string(error.what()).find({}) != std::string::npos)", mark));
      expect_.fail(kExpected, message());
      code_.close();
    }
    build_.refusal.empty() ? code_.close() : forbid_error(kExpected);
  }

  const Script& script_;
  const Finding& finding_;
  Writer& writer_;
  Build build_;
  Code& code_;
  Expectations expect_;
  Check check_;
  /// A `try` block is open that lasts to the end.
  bool may_end_early_ = false;
};

}  // namespace

void write_body(const Script& script, Writer& writer, bool is_gtest, Code& code) {
  Body(script, writer, is_gtest, code).write();
}

}  // namespace strain::fuzz::exporting
