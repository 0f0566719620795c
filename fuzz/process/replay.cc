#include "fuzz/process/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/whole_only.h"
#include "fuzz/process/death.h"
#include "fuzz/program/program.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

bool is_blank(std::string_view input) {
  const std::string text = plain_text(input);
  return std::ranges::count_if(split(text, '\n'), [](std::string_view line) {
           return !trimmed(line.substr(0, line.find('#'))).empty();
         }) <= 1;
}

/// Gathers what a worker says of one input.
class Listener {
 public:
  Launch launch(std::string_view input, const Limits& limits,
                const std::function<bool()>& should_stop) {
    return {{}, input, limits, [this](Message message) { take(std::move(message)); }, should_stop};
  }

  /// `ending` is empty if the worker lives on.
  Replay finish(const Launch& launch, std::optional<Ending> ending, const Status& status) {
    result_.was_stopped = ending && ending->cause == Ending::Cause::stopped;
    const bool has_passed =
        !ending || (is_done_ && ending->cause == Ending::Cause::exited && ending->code == 0);
    if (!result_.finding && !result_.rejection && !has_passed && !result_.was_stopped) {
      const bool in_engine = status.running.get() != 0 && status.outside_engine.get() == 0;
      Death death = explain_death(*ending, launch.limits, in_engine, std::move(suspect_));
      (death.is_the_engines ? result_.finding : result_.failure) = std::move(death.finding);
      result_.log = std::move(ending->log);
    }
    if (result_.finding) result_.finding->input = launch.input;
    result_.is_blank = result_.notes.empty() && is_blank(launch.input);
    return std::move(result_);
  }

 private:
  void take(Message message) {
    if (auto* finding = std::get_if<Finding>(&message)) result_.finding = std::move(*finding);
    if (auto* rejection = std::get_if<Rejection>(&message))
      result_.rejection = std::move(*rejection);
    if (auto* access = std::get_if<Grading>(&message)) result_.access = std::move(*access);
    if (auto* next = std::get_if<Suspect>(&message)) suspect_ = std::move(next->finding);
    if (auto* note = std::get_if<LineNote>(&message)) {
      const auto earlier = std::ranges::lower_bound(result_.notes, note->line, {}, &LineNote::line);
      const bool replaces = earlier != result_.notes.end() && earlier->line == note->line &&
                            earlier->why == kAwaitsWholeRun;
      (replaces ? *earlier : result_.notes.emplace_back()) = std::move(*note);
      suspect_ = Finding();
    }
    is_done_ = is_done_ || std::holds_alternative<Done>(message);
  }

  Replay result_;
  Finding suspect_;
  bool is_done_ = false;
};

/// Whether the line does more than set the scene.
bool is_op(const LineNote& note) {
  const std::vector<std::string_view> words = split(note.source, ' ');
  const auto equals = std::ranges::find(words, "=");
  const Op* op = find_op(equals != words.end() ? *std::next(equals) : words[0]);
  return op != nullptr && (op->role == Role::compute || is_of_gradients(op->role));
}

}  // namespace

Replay replay(const Fuzzer& fuzzer, std::string_view input, const Limits& limits,
              const std::function<bool()>& should_stop) {
  Listener listener;
  Launch launch = listener.launch(input, limits, should_stop);
  launch.command = fuzzer.command({"--replay=" + std::string(kInputPath)});
  const SharedStatus status;
  return listener.finish(launch, run_worker(launch, status), *status);
}

std::vector<LineNote> ReplayEntry::all_notes() const {
  std::vector<LineNote> notes = replay.notes;
  notes.insert(notes.end(), later_notes.begin(), later_notes.end());
  return notes;
}

std::string why_unchecked(const ReplayEntry& entry) {
  const Replay& replay = entry.replay;
  if (replay.finding || replay.failure || replay.rejection || entry.fuzzer.target == "parsers")
    return {};
  if (entry.fuzzer.target != "programs") return replay.is_blank ? "the script has no line" : "";
  if (std::ranges::none_of(replay.notes, is_op)) return "the program has no op";
  const bool has_reached = std::ranges::any_of(
      replay.notes, [](const LineNote& note) { return is_op(note) && note.was_tried(); });
  return has_reached ? "" : "every op was skipped or is unsupported";
}

void throw_if_failed(const ReplayEntry& entry) {
  if (const auto& rejection = entry.replay.rejection) {
    throw std::runtime_error(
        ProgramError(rejection->line, rejection->column, rejection->cause).in_file(entry.file));
  }
  if (const auto& failure = entry.replay.failure) {
    throw std::runtime_error(fmt::format(
        "{}: the worker ended outside the engine's code, so the fault may be Strain's\n{}{}",
        entry.file, render(*failure, label_of(entry.info), ""), trimmed(entry.replay.log)));
  }
}

Replay Bench::serve(Request request, std::string_view input, const Limits& limits) {
  if (should_stop_()) return {.was_stopped = true};
  if (!server_) server_.emplace(fuzzer_.command({}), status_);
  Listener listener;
  const Launch launch = listener.launch(input, limits, should_stop_);
  std::optional<Ending> ending = server_->serve(request, launch);
  has_child_ = !ending;
  Replay result = listener.finish(launch, std::move(ending), *status_);
  if (result.was_stopped) server_.reset();
  return result;
}

Replay Bench::run_alone(std::string_view input, const Limits& limits, bool with_tensors) {
  if (has_child_) serve(Request::leave, {}, limits);
  return serve(with_tensors ? Request::run_with_tensors : Request::run_and_leave, input, limits);
}

Replay Bench::probe(Request request, std::string_view input, const Limits& limits) {
  if (has_child_) serve(Request::leave, {}, limits);
  return serve(request, input, limits);
}

Replay Bench::run(std::string_view input, const Limits& limits, bool with_tensors) {
  const Request request = with_tensors ? Request::run_with_tensors : Request::run;
  const bool was_used = has_child_;
  const Replay result = serve(request, input, limits);
  // What an earlier input did to the heap may be the cause. It is not that of a hang.
  const bool is_hang = result.finding && result.finding->kind == Kind::hang;
  return was_used && !has_child_ && !is_hang ? serve(request, input, limits) : result;
}

}  // namespace strain::fuzz
