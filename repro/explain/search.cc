#include "repro/explain/search.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

constexpr std::size_t kWindowBytes = 1 << 18;
/// The phrases of one pattern are within this many lines, which a deep traceback may fill.
constexpr long kNearLines = 40;
/// A traceback through a framework, or a kernel's asserts, may come this long before the message.
constexpr long kContextLines = 400;
/// An exception's message starts within this many bytes of its name, with a wrapped line's prefix.
constexpr std::size_t kNameToMessage = 200;
/// Enough for different errors with one message, while a log that repeats one takes no more memory.
constexpr std::size_t kMostOccurrences = 16;
/// How much of a line is shown on either side of a match.
constexpr std::size_t kMargin = 40;
constexpr std::size_t kKeys = 128;

constexpr std::array kFrames = {"(most recent call last)", ", line {n}, in"};

std::size_t slot_of(char first, char second) { return first * kKeys + second; }

/// Whether this "Error" ends a name such as "IndexError:", and is not a logger's level or a word.
bool ends_exception_name(std::string_view text, std::size_t start, std::size_t end) {
  return start > 0 && std::isalpha(static_cast<unsigned char>(text[start - 1])) != 0 &&
         (text[end] == ':' || text[end] == '\n');
}

/// Of the bytes from `start` to `end` of a text that comes after `offset` others.
Evidence evidence_at(std::string_view text, std::size_t start, std::size_t end,
                     std::size_t offset) {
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
  return {.span = {offset + start, offset + end},
          .text = (from > line ? "..." : "") + std::string(trimmed(shown)) +
                  (to < line_end ? "..." : ""),
          .shown = {offset + from, offset + to}};
}

}  // namespace

PatternSearch::PatternSearch(const std::vector<DocumentedError>& errors)
    : by_start_(kKeys * kKeys) {
  sought_[seek(Phrase("Error"))].landmark = Landmark::exception;
  for (const char* frame : kFrames) sought_[seek(Phrase(frame))].landmark = Landmark::frame;
  for (const DocumentedError& error : errors) {
    for (const MessagePattern& pattern : error.patterns) {
      Progress progress{&error, &pattern};
      for (const Phrase& phrase : pattern.phrases) progress.phrases.push_back(seek(phrase));
      for (const Phrase& phrase : pattern.context) progress.phrases.push_back(seek(phrase));
      for (const std::size_t index : progress.phrases)
        sought_[index].patterns.push_back(progress_.size());
      progress_.push_back(std::move(progress));
    }
  }
}

std::size_t PatternSearch::seek(const Phrase& phrase) {
  const std::string_view start = phrase.start();
  for (const std::size_t index : by_start_[slot_of(start[0], start[1])]) {
    if (sought_[index].phrase == phrase) return index;
  }
  by_start_[slot_of(start[0], start[1])].push_back(sought_.size());
  by_start_[slot_of(start[0], 0)].push_back(sought_.size());
  sought_.push_back({phrase});
  return sought_.size() - 1;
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
  dropped_ += dropped;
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
    for (const std::size_t index : by_start_[slot_of(first, Phrase::key_of(window_[next]))])
      try_at(at, sought_[index]);
  }
  searched_ = end;
}

void PatternSearch::try_at(std::size_t at, Sought& sought) {
  auto found = sought.phrase.match(window_, at);
  if (!found) return;
  const auto is_before = [&](const Line& line) { return line.start <= at; };
  const auto next_line = std::partition_point(lines_.begin(), lines_.end(), is_before);
  const std::size_t start = dropped_ + at;
  const std::size_t line_end =
      dropped_ + (next_line == lines_.end() ? window_.size() : next_line->start);
  if (sought.landmark == Landmark::exception && ends_exception_name(window_, at, found->end)) {
    ++place_.exceptions;
    exception_ = {start, line_end};
  } else if (sought.landmark == Landmark::frame) {
    ++place_.frames;
    exception_.reset();
  }
  const auto is_wanted = [&](std::size_t index) {
    return progress_[index].found.size() < kMostOccurrences;
  };
  if (std::ranges::none_of(sought.patterns, is_wanted)) return;

  sought.last = {evidence_at(window_, at, found->end, dropped_), std::move(found->captures), place_,
                 line_end, sought.last.line_end};
  sought.last.evidence.line = (next_line - 1)->number;
  sought.last.place.is_in_exception_line = exception_ && start < exception_->end;
  sought.last.place.follows_exception = exception_ && start < exception_->start + kNameToMessage;
  for (const std::size_t index : sought.patterns) {
    if (is_wanted(index)) try_to_complete(progress_[index]);
  }
}

// An error is its traceback, with any output since the last exception, and then its own exception.
bool PatternSearch::is_in_same_error(const Sighting& context, const Sighting& message) {
  // A program that catches an error may print its message again and again, with other numbers.
  if (context.evidence.span.start < message.previous_line_end &&
      context.line_end != message.line_end)
    return false;
  const long lines_before = message.evidence.line - context.evidence.line;
  const bool is_before = context.evidence.span.start < message.evidence.span.start;
  const long exceptions_between = message.place.exceptions - context.place.exceptions;
  if (is_before && !context.place.is_in_exception_line) {
    return lines_before <= kContextLines &&
           exceptions_between <= (message.place.follows_exception ? 1 : 0);
  }
  return exceptions_between == 0 && context.place.frames == message.place.frames &&
         std::abs(lines_before) <= kNearLines;
}

void PatternSearch::try_to_complete(Progress& progress) {
  const MessagePattern& pattern = *progress.pattern;
  const Sighting& message = sought_[progress.phrases[0]].last;
  if (!progress.found.empty() &&
      progress.found.back().evidence[0].span.start == message.evidence.span.start)
    return;
  long first = message.evidence.line;
  long last = first;
  for (std::size_t index = 0; index < progress.phrases.size(); ++index) {
    const Sighting& seen = sought_[progress.phrases[index]].last;
    if (seen.evidence.line == 0) return;
    if (index < pattern.phrases.size()) {
      first = std::min(first, seen.evidence.line);
      last = std::max(last, seen.evidence.line);
    } else if (!is_in_same_error(seen, message)) {
      return;
    }
  }
  if (last - first > kNearLines) return;

  Occurrence occurrence{progress.error, &pattern, {}, {}, message.place.exceptions};
  for (const std::size_t index : progress.phrases) {
    const Sighting& seen = sought_[index].last;
    occurrence.evidence.push_back(seen.evidence);
    occurrence.captures.insert(seen.captures.begin(), seen.captures.end());
  }
  const auto holds = [&](const Comparison& each) { return each.holds(occurrence.captures); };
  if (std::ranges::all_of(pattern.comparisons, holds))
    progress.found.push_back(std::move(occurrence));
}

std::vector<Occurrence> PatternSearch::finish() {
  search_until(window_.size());
  std::vector<Occurrence> all;
  for (Progress& progress : progress_) std::ranges::move(progress.found, std::back_inserter(all));
  return all;
}

}  // namespace strain::fuzz::explaining
