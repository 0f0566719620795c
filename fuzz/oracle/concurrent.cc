#include "fuzz/oracle/concurrent.h"

#include <algorithm>

#include "fuzz/oracle/selection.h"

namespace strain::fuzz {
namespace {

/// Scalar steps, in all the rounds together.
constexpr std::int64_t kWorkOfRounds = 1 << 22;

}  // namespace

std::optional<Finding> run_concurrently(const Program& program, Adapter& adapter,
                                        const EngineInfo& info, Arena& arena, Observer& observer,
                                        Observer& prober) {
  const auto staged = [](Finding finding) {
    finding.stage = kConcurrentLines;
    return finding;
  };
  // The engine may say that it lacks a line. The program is then tried without that.
  for (std::set<const Instruction*> left_out;;) {
    arena.reset();
    Selection selection(adapter, info, arena, prober);
    for (const Instruction& line : program) {
      if (left_out.contains(&line) || selection.add(line, true)) selection.leave_out(line);
    }
    const Transcript& transcript = selection.finish();
    if (!transcript.can_run_whole() ||
        std::ranges::none_of(transcript.lines(), &Instruction::thread) ||
        !observer.enter_whole(staged(transcript.last())) || !prober.enter_whole(transcript.last()))
      return std::nullopt;
    WholeOutcome outcome;
    for (int round = 0;
         !outcome.lack && round * selection.work() < kWorkOfRounds && observer.enter_round(round);
         ++round) {
      std::optional<Finding> finding =
          run_at_once(transcript, adapter, info, arena, observer, round, outcome);
      if (!finding) continue;
      if (run_at_once(transcript, adapter, info, arena, observer, {}, outcome)) return std::nullopt;
      return staged(*std::move(finding));
    }
    if (outcome.lacking_line == nullptr) return std::nullopt;
    left_out.insert(outcome.lacking_line);
  }
}

}  // namespace strain::fuzz
