#include "repro/explain/match.h"

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

namespace strain::fuzz::explaining {
namespace {

using Kind = DocumentedError::Kind;

/// ONNX Runtime puts a path and a C++ signature between a fallback's words and the real message.
constexpr std::size_t kFallbackReach = 4096;

Span message_of(const Occurrence& occurrence) { return occurrence.evidence[0].span; }

/// Its evidence without its context.
std::span<const Evidence> phrases_of(const Occurrence& occurrence) {
  return std::span(occurrence.evidence).first(occurrence.pattern->phrases.size());
}

bool overlap(Span a, Span b) { return a.start < b.end && b.start < a.end; }

/// Whether a message needs no answer of its own, since a cause has been named for the same words.
bool is_answered_by(const Occurrence& occurrence, const Occurrence& other) {
  if (occurrence.error->kind != Kind::message || !other.pattern->cause) return false;
  if (occurrence.error == other.error && occurrence.pattern->cause == other.pattern->cause)
    return false;
  for (const Evidence& own : phrases_of(occurrence)) {
    for (const Evidence& answered : phrases_of(other)) {
      if (overlap(own.span, answered.span)) return true;
    }
  }
  return false;
}

/// Whether a fallback is followed by a message of its engine, before it is repeated.
bool introduces_another(const Occurrence& fallback, const std::vector<Occurrence>& all) {
  Span reach = {message_of(fallback).start, message_of(fallback).end + kFallbackReach};
  for (const Occurrence& other : all) {
    if (other.pattern == fallback.pattern && message_of(other).start > reach.start)
      reach.end = std::min(reach.end, message_of(other).start);
  }
  return std::ranges::any_of(all, [&](const Occurrence& other) {
    return other.error != fallback.error && engine_of(*other.error) == engine_of(*fallback.error) &&
           other.exceptions == fallback.exceptions && overlap(reach, message_of(other));
  });
}

/// A match in the making, and the patterns that it has evidence of.
struct Draft {
  const DocumentedError* error;
  bool is_generic;
  std::optional<Cause> cause;
  std::vector<Evidence> evidence = {};
  std::set<const MessagePattern*> patterns = {};

  void add(const Occurrence& occurrence) {
    const bool is_repeat = occurrence.pattern->is_narrowed && !patterns.empty();
    if (is_repeat || !patterns.insert(occurrence.pattern).second) return;
    for (const Evidence& seen : occurrence.evidence) {
      const auto shows_it = [&](const Evidence& other) {
        return overlap(other.span, seen.span) ||
               (other.shown.start <= seen.span.start && seen.span.end <= other.shown.end);
      };
      if (std::ranges::none_of(evidence, shows_it)) evidence.push_back(seen);
    }
  }

  /// A `message:` is evidence wherever it is in the log, as a kernel's assert is for the error that
  /// comes later. An `if:` is evidence for one occurrence.
  bool takes(const Occurrence& occurrence, const std::optional<Cause>& its_cause) const {
    if (occurrence.error != error) return false;
    if (its_cause && cause && its_cause->text == cause->text) return true;
    const auto is_whole = [](const MessagePattern* pattern) { return !pattern->is_narrowed; };
    return !occurrence.pattern->cause && std::ranges::any_of(patterns, is_whole);
  }
};

std::optional<Cause> cause_of(const Occurrence& occurrence) {
  const DocumentedError& error = *occurrence.error;
  if (!occurrence.pattern->cause && error.kind != Kind::reproduction) return std::nullopt;
  Cause cause = error.causes[occurrence.pattern->cause.value_or(0)];
  cause.text = filled(cause.text, occurrence.captures);
  cause.fix = filled(cause.fix, occurrence.captures);
  return cause;
}

}  // namespace

std::vector<Match> matches_of(std::vector<Occurrence> occurrences) {
  // Causes come first, so that the generic messages which they answer can be left out.
  std::ranges::sort(occurrences, {}, [](const Occurrence& each) {
    return std::tuple(!each.pattern->cause, each.error, each.pattern, message_of(each).start);
  });
  std::vector<const Occurrence*> kept;
  std::vector<Draft> drafts;
  for (const Occurrence& each : occurrences) {
    const auto answers = [&](const Occurrence* other) { return is_answered_by(each, *other); };
    if (std::ranges::any_of(kept, answers)) continue;
    if (each.pattern->is_fallback && introduces_another(each, occurrences)) continue;
    kept.push_back(&each);
    const std::optional<Cause> cause = cause_of(each);
    auto draft =
        std::ranges::find_if(drafts, [&](const Draft& one) { return one.takes(each, cause); });
    if (draft == drafts.end())
      draft = drafts.insert(draft, {each.error, !each.pattern->cause, cause});
    draft->add(each);
  }

  std::vector<Match> matches;
  for (Draft& draft : drafts) {
    std::ranges::sort(draft.evidence, {}, [](const Evidence& seen) { return seen.span.start; });
    matches.push_back({*draft.error, draft.is_generic, draft.cause, std::move(draft.evidence)});
  }
  std::ranges::sort(matches, {}, [](const Match& match) {
    const bool is_unlikely = match.is_generic && match.error.kind == Kind::finding;
    return std::tuple(match.is_generic, is_unlikely, match.evidence.front().line,
                      match.evidence.back().span.start, match.error.name);
  });
  return matches;
}

}  // namespace strain::fuzz::explaining
