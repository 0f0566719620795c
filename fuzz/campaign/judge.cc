#include "fuzz/campaign/judge.h"

#include <utility>

#include "fuzz/campaign/remainder.h"
#include "fuzz/finding/symptom.h"

namespace strain::fuzz {

Replay Judge::run(std::string_view input, bool tries_the_bench) {
  if (tries_the_bench) {
    Replay result = bench_.run_alone(input, limits_, keeps_tensors_);
    if (result.log.empty()) return result;
  }
  Replay result = replay(fuzzer_, input, limits_, should_stop_);
  if (!result.failure || !Symptom(*result.failure).is_heap_corruption) return result;
  // Strain's own code may be the first to touch a heap that the engine has corrupted.
  Replay probed = bench_.probe(Request::probe, input, limits_);
  if (probed.access.basis != Grading::Basis::stray_write) return result;
  if (probed.finding) return probed;
  result.finding = std::exchange(result.failure, std::nullopt);
  result.finding->input = input;
  return result;
}

bool Judge::weigh(const Finding& found, Bug& bug) {
  Fingerprint fingerprint(bug.identity, bug.finding.input);
  if (known_.is_probed())
    fingerprint.needs_as_given = attributes_needed(found, bug.identity, bench_, limits_);
  const bool is_known = known_.accepts(bug.identity, fingerprint);
  // What is shown is the user's own line, under the title of its bug.
  bug.finding = found;
  bug.rate = {};
  if (!is_known) known_.add_objection(bug, fingerprint);
  return is_known;
}

ReplayEntry Judge::judge(const std::string& file, const std::string& input, bool tries_the_bench) {
  ReplayEntry entry{file, fuzzer_, info_, run(input, tries_the_bench)};
  Remainder rest(input, fuzzer_.target == "programs");
  Replay latest = entry.replay;
  std::vector<int> passed_over;
  while (latest.finding) {
    Bug bug = diagnose_(latest);
    const bool is_known = weigh(*latest.finding, bug);
    bug.finding.line = rest.original_line(bug.finding.line);
    if (!entry.bug || (!is_known && (entry.is_known || bug.severity() < entry.bug->severity()))) {
      entry.bug = bug;
      entry.is_known = is_known;
    }
    if (!is_known && bug.severity() <= fail_on_) break;
    passed_over.push_back(bug.finding.line);
    (is_known ? entry.known_lines : entry.tolerated_lines).push_back(std::move(bug));
    if (!rest.take_out(latest)) break;
    latest = run(rest.text(), true);
    if (latest.failure || latest.rejection || latest.was_stopped) {
      entry.replay.failure = latest.failure;
      entry.replay.rejection = latest.rejection;
      entry.replay.was_stopped = latest.was_stopped;
      entry.replay.log = latest.log;
      if (latest.rejection)
        entry.replay.rejection->line = rest.original_line(latest.rejection->line);
    }
  }
  if (passed_over.empty()) return entry;
  for (LineNote& note : latest.notes) {
    note.line = rest.original_line(note.line);
    if (note.line > passed_over[0] && std::ranges::count(passed_over, note.line) == 0)
      entry.later_notes.push_back(std::move(note));
  }
  return entry;
}

}  // namespace strain::fuzz
