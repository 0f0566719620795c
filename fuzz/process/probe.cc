#include "fuzz/process/probe.h"

#include <fmt/core.h>

#include "fuzz/finding/symptom.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using Basis = Grading::Basis;

/// A result that varies by itself must not pass for one that follows a filler. One that varies like
/// a coin does so once in 2^15 times.
constexpr int kConfirmations = 7;

bool may_hide_an_access(const Finding& finding) {
  return Symptom(finding).is_bad_access() ||
         (find_op(finding.op) != nullptr &&
          (is_of_elements(finding.kind) || is_of_form(finding.kind) ||
           finding.kind == Kind::accepted_invalid));
}

/// What the engine gave.
std::string outcome_of(const Finding& finding) {
  std::string text = fmt::format("{} {} {}", finding.line, finding.signal, finding.detail("got"));
  if (!finding.witness) return text;
  for (const Witness::Element& element : finding.witness->elements) text += " " + element.got;
  return text;
}

/// Empty if the run did not get to the end.
std::string outcome_of(const Replay& replay) {
  if (replay.was_stopped || replay.failure || replay.rejection) return {};
  if (!replay.finding) return "passed";
  return is_one_of(replay.finding->kind, {Kind::hang, Kind::out_of_memory})
             ? ""
             : outcome_of(*replay.finding);
}

}  // namespace

Grading probe_memory(const Finding& finding, Bench& bench, const Limits& limits) {
  if (!may_hide_an_access(finding)) return {};
  Grading seen;
  const auto run = [&](Request request) {
    const Replay replay = bench.probe(request, finding.input, limits);
    if (replay.access.basis != Basis::none && seen.basis != Basis::stray_write)
      seen = replay.access;
    return outcome_of(replay);
  };
  // Most wrong results are the same whatever lies around them, and one run shows that.
  if (!is_death(finding.kind)) {
    const std::string outcome = run(Request::probe_all);
    if (outcome.empty() || outcome == outcome_of(finding) || seen.basis == Basis::stray_write)
      return seen;
  }
  const std::string plain = run(Request::probe);
  const auto follows = [&](Request request) {
    if (seen.basis != Basis::none) return false;
    const std::string other = run(request);
    bool holds = other != plain && !other.empty() && !plain.empty() && seen.basis == Basis::none;
    for (int round = 0; holds && round < kConfirmations; ++round)
      holds = run(Request::probe) == plain && run(request) == other;
    return holds;
  };
  if (follows(Request::probe_margins))
    return {Basis::stray_read, "its result changes with the bytes around the engine's heap blocks"};
  if (seen.basis == Basis::none) run(Request::probe_starts);
  if (follows(Request::probe_new_blocks))
    return {Basis::uninitialised, "its result changes with what new heap memory holds"};
  return seen;
}

}  // namespace strain::fuzz
