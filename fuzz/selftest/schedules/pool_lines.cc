#include "fuzz/selftest/schedules/pool_lines.h"

#include <algorithm>
#include <array>

#include "fuzz/selftest/schedules/caller.h"
#include "fuzz/selftest/schedules/probes.h"
#include "strain/pool/thread_pool.h"
#include "strain/sync/thread.h"

namespace strain::fuzz {
namespace {

constexpr std::int64_t kMostIndices = 8;

/// What a script's tasks throw.
struct Thrown {
  std::int64_t chunk = 0;
};

}  // namespace

Grammar PoolLines::verbs() {
  const Field inner = word_field("inner", {"nothing", "loop", "submit", "resize", "shutdown"});
  Verb probe = Probe::verb(thread_probes());
  probe.fields.push_back(caller_field());
  Verb modes = {.name = "modes", .fields = ScriptModes::fields(), .most = 4};
  modes.fields.push_back(caller_field());
  return {
      {.name = "loop",
       .fields = {integer_field("count", 2, 0, kMostIndices), integer_field("grain", 1, 1, 4, {1}),
                  integer_field("throw_from", kMostIndices, 0, kMostIndices), inner,
                  caller_field()},
       .most = 6},
      {.name = "submit",
       .makes = "future",
       .fields = {flag_field("throws"), inner, caller_field()},
       .most = 6},
      {.name = "await", .takes = {"future"}},
      {.name = "get", .takes = {"future"}, .consumes = true},
      {.name = "drop", .takes = {"future"}, .consumes = true},
      {.name = "resize", .fields = {integer_field("threads", 1, 1, 4), caller_field()}, .most = 4},
      {.name = "shutdown", .fields = {caller_field()}, .most = 2},
      probe,
      modes,
  };
}

void PoolLines::run(const Instruction& line) {
  if (line.op == "modes") {
    modes_ = &line;
    return;
  }
  std::optional<ScriptModes> modes;
  if (modes_ != nullptr) modes.emplace(fields_of(*modes_));
  const Modes before = seen_modes();
  run_in_modes(line);
  if (seen_modes() != before) {
    referee_.report({Kind::wrong_mode, "work leaves its modes to its waiter", "", line.line});
  }
}

void PoolLines::run_in_modes(const Instruction& line) {
  if (line.op == "loop") return loop(line);
  if (line.op == "submit") return submit(line);
  if (line.op == "probe") return Probe::run(line, thread_probes(), referee_);
  if (line.op == "resize") {
    return set_num_threads(static_cast<int>(fields_of(line).integer("threads")));
  }
  if (line.op == "shutdown") {
    // Only under the explorer does the next script get a new pool.
    if (referee_.is_explored()) default_pool().shutdown();
    return;
  }
  Task& task = *named_.at(line.operands[0]);
  if (line.op == "await") {
    // A wait on the future would run the task here, and hide a worker that was never woken.
    const auto has_ended = task.has_ended.lock();
    task.ended.wait(has_ended, [&] { return *has_ended; });
    return;
  }
  if (line.op == "get") get(line, task);
  task.future = {};
  expect_joined(line, task.progress, true);
}

void PoolLines::finish() {
  for (Task& task : tasks_) {
    task.future = {};
    expect_joined(*task.line, task.progress, true);
  }
}

void PoolLines::loop(const Instruction& line) {
  const Arguments fields = fields_of(line);
  const std::int64_t count = fields.integer("count");
  const std::int64_t grain = fields.integer("grain");
  const std::int64_t throw_from = fields.integer("throw_from");
  std::vector<Progress>& indices = loops_.emplace_back(count);
  std::optional<std::int64_t> thrown;
  const Modes modes = seen_modes();
  try {
    default_pool().parallel_for(0, count, grain, [&](std::int64_t begin, std::int64_t end) {
      require(begin % grain == 0 && end == std::min(count, begin + grain), line,
              "a chunk has the wrong bounds");
      for (std::int64_t i = begin; i < end; ++i) work(line, indices.at(i), modes);
      if (end > throw_from) throw Thrown{begin / grain};
    });
  } catch (const Thrown& error) {
    thrown = error.chunk;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    expect_joined(line, indices[i], i / grain <= throw_from / grain);
  }
  require(throw_from < count ? thrown == throw_from / grain : !thrown, line,
          "the lowest chunk's exception did not reach the caller");
}

void PoolLines::submit(const Instruction& line) {
  Task& task = tasks_.emplace_back();
  named_[line.results[0]] = &task;
  task.line = &line;
  task.future = strain::submit([this, &line, &task, modes = seen_modes()] {
    work(line, task.progress, modes);
    task.has_ended.with([](bool& has_ended) { has_ended = true; });
    task.ended.notify_all();
    if (fields_of(line).flag("throws")) throw Thrown();
    return line.line;
  });
}

void PoolLines::get(const Instruction& line, Task& task) {
  bool is_right = fields_of(*task.line).flag("throws");
  try {
    is_right = task.future.get() == task.line->line && !is_right;
  } catch (const Thrown&) {  // NOLINT(bugprone-empty-catch): it is right if the task was to throw.
  }
  require(is_right, line, "a future did not give its task's outcome");
}

void PoolLines::work(const Instruction& line, Progress& progress, const Modes& starters) {
  ++progress.starts;
  yield();
  inner_work(line);
  if (seen_modes() != starters) referee_.report({Kind::wrong_mode, kWrongModes, "", line.line});
  require(!progress.is_joined, line, "a task is live after its join");
  ++progress.ends;
}

void PoolLines::inner_work(const Instruction& line) {
  const std::string& inner = fields_of(line).word("inner");
  if (inner == "loop") {
    std::array<int, 2> visits{};
    parallel_for(0, 2, 1, [&](std::int64_t i, std::int64_t /*end*/) { ++visits.at(i); });
    require(visits == std::array{1, 1}, line, "an index did not run exactly once");
  } else if (inner == "submit") {
    require(strain::submit([&] { return line.line; }).get() == line.line, line,
            "a future did not give its task's outcome");
  } else if (inner == "resize") {
    set_num_threads(num_threads() % 4 + 1);
  } else if (inner == "shutdown") {
    try {
      default_pool().shutdown();
      require(false, line, "a task was allowed to wait for its own pool");
    } catch (const SyncError&) {  // NOLINT(bugprone-empty-catch): this is the promised refusal.
    }
  }
}

void PoolLines::expect_joined(const Instruction& line, Progress& progress, bool must_have_run) {
  progress.is_joined = true;
  require(progress.starts == progress.ends, line, "a task is live after its join");
  require(progress.starts == 1 || (progress.starts == 0 && !must_have_run), line,
          "an index did not run exactly once");
}

void PoolLines::require(bool condition, const Instruction& line, const char* what) {
  if (!condition) referee_.report({Kind::broken_join, what, "", line.line});
}

}  // namespace strain::fuzz
