#include "repro/explain/search.h"

#include <algorithm>
#include <tuple>

#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

constexpr std::size_t kWindowBytes = 1 << 18;
/// The phrases of one pattern are within this many lines, which a deep traceback may fill.
constexpr long kNearLines = 40;
/// How much of a line is shown on either side of a match.
constexpr std::size_t kMargin = 40;
constexpr std::size_t kKeys = 128;

std::size_t slot_of(char first, char second) { return first * kKeys + second; }

std::string excerpt(std::string_view text, std::size_t start, std::size_t end) {
  const std::size_t line = text.rfind('\n', start) + 1;
  const std::size_t line_end = text.find('\n', end);
  const std::size_t from = start - line > kMargin ? start - kMargin : line;
  const std::size_t to = std::min(line_end, end + kMargin);
  std::string shown;
  // A cut may fall inside a character, and junk need not be UTF-8 at all.
  for (const char c : text.substr(from, to - from)) {
    const char plain = c > ' ' && c <= '~' ? c : ' ';
    if (plain != ' ' || !shown.ends_with(' ')) shown += plain;
  }
  return (from > line ? "..." : "") + std::string(trimmed(shown)) + (to < line_end ? "..." : "");
}

}  // namespace

PatternSearch::PatternSearch(const std::vector<DocumentedError>& errors)
    : errors_(errors), by_start_(kKeys * kKeys) {
  for (std::size_t index = 0; index < errors.size(); ++index) {
    for (const MessagePattern& pattern : errors[index].patterns) {
      for (std::size_t phrase = 0; phrase < pattern.phrases.size(); ++phrase) {
        const std::string_view start = pattern.phrases[phrase].start();
        by_start_[slot_of(start[0], start[1])].push_back({progress_.size(), phrase});
        by_start_[slot_of(start[0], 0)].push_back({progress_.size(), phrase});
      }
      progress_.push_back({index, &pattern, std::vector<Evidence>(pattern.phrases.size())});
    }
  }
}

void PatternSearch::add(long number, std::string_view line) {
  lines_.push_back({window_.size(), number});
  window_.append(line).push_back('\n');
  if (window_.size() - searched_ < kWindowBytes) return;
  search_until(window_.size() - Phrase::kLongestMatch);
  const auto is_done = [&](const Line& each) { return each.start <= searched_; };
  lines_.erase(lines_.begin(), std::partition_point(lines_.begin(), lines_.end(), is_done) - 1);
  const std::size_t dropped = lines_.front().start;
  window_.erase(0, dropped);
  searched_ -= dropped;
  for (Line& each : lines_) each.start -= dropped;
}

void PatternSearch::search_until(std::size_t end) {
  for (std::size_t at = searched_; at < end; ++at) {
    const char first = Phrase::key_of(window_[at]);
    if (first == 0) continue;
    // The window ends in a newline. Past one, a prefix may come before the second key.
    std::size_t next = at + 1;
    while (window_[next] != '\n' && Phrase::key_of(window_[next]) == 0) ++next;
    for (const Candidate& candidate : by_start_[slot_of(first, Phrase::key_of(window_[next]))])
      try_at(at, candidate);
  }
  searched_ = end;
}

void PatternSearch::try_at(std::size_t at, const Candidate& candidate) {
  Progress& progress = progress_[candidate.progress];
  if (progress.is_complete) return;
  const auto end = progress.pattern->phrases[candidate.phrase].match(window_, at);
  if (!end) return;
  const auto is_before = [&](const Line& line) { return line.start <= at; };
  const long number = (std::partition_point(lines_.begin(), lines_.end(), is_before) - 1)->number;
  progress.seen[candidate.phrase] = {number, excerpt(window_, at, *end)};
  progress.is_complete = std::all_of(progress.seen.begin(), progress.seen.end(), [&](auto& seen) {
    return seen.line > 0 && number - seen.line <= kNearLines;
  });
}

std::vector<Match> PatternSearch::finish() {
  search_until(window_.size());
  std::vector<Match> matches;
  for (std::size_t index = 0; index < errors_.size(); ++index) {
    Match match{errors_[index]};
    for (const Progress& progress : progress_) {
      if (progress.error != index || !progress.is_complete) continue;
      match.is_generic = match.is_generic && progress.pattern->is_generic;
      for (const Evidence& seen : progress.seen) {
        const auto is_there = [&](const Evidence& other) { return other.line == seen.line; };
        if (std::none_of(match.evidence.begin(), match.evidence.end(), is_there))
          match.evidence.push_back(seen);
      }
    }
    std::sort(match.evidence.begin(), match.evidence.end());
    if (!match.evidence.empty()) matches.push_back(std::move(match));
  }
  const auto rank = [](const Match& match) {
    return std::tie(match.is_generic, match.evidence.front().line, match.error.name);
  };
  std::sort(matches.begin(), matches.end(),
            [&](const Match& a, const Match& b) { return rank(a) < rank(b); });
  return matches;
}

}  // namespace strain::fuzz::explaining
