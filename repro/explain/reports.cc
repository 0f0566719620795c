#include "repro/explain/reports.h"

#include <algorithm>

#include "fuzz/program/text.h"
#include "repro/explain/log.h"

namespace strain::fuzz::explaining {
namespace {

constexpr auto kNowhere = std::string_view::npos;
constexpr std::size_t kMostLines = 4000;
constexpr std::size_t kLongestLine = 8000;
/// After so many lines with no frame, a report has been cut short. UBSan's often have no end.
constexpr int kLongestGap = 60;
constexpr int kLongestGapOfUBSan = 5;

/// Where the "#3 " of a frame is.
std::size_t frame_in(std::string_view line) {
  const std::size_t mark = line.find(" #");
  if (mark == kNowhere) return kNowhere;
  const std::size_t end = line.find_first_not_of("0123456789", mark + 2);
  return end != kNowhere && end > mark + 2 && line[end] == ' ' ? mark + 1 : kNowhere;
}

/// Whether a frame lacks its place, or the end of it.
bool is_cut_short(std::string_view frame) {
  const std::string_view word = frame.substr(frame.rfind(' ') + 1);
  if (word.ends_with(')'))
    return word.find("+0x") == kNowhere && frame.find("(BuildId") == kNowhere;
  return word.empty() || !is_digit(word.back()) || word.find(':') == kNowhere;
}

/// The width of the terminal that cut these lines, or 0.
std::size_t width_of_cut(const std::vector<std::string>& lines) {
  std::size_t width = 0;
  for (const std::string& line : lines) width = std::max(width, line.size());
  const auto is_full = [&](const std::string& line) { return line.size() == width; };
  return std::count_if(lines.begin(), lines.end(), is_full) >= 3 ? width : 0;
}

/// The report as the sanitizer printed it: without a prefix on each line, or wrapped lines.
std::string as_printed(const std::vector<std::string>& lines) {
  const auto has_frame = [](const std::string& line) { return frame_in(line) != kNowhere; };
  const auto frame = std::find_if(lines.begin() + 1, lines.end(), has_frame);
  const std::string_view prefix =
      frame == lines.end() ? "" : std::string_view(*frame).substr(0, frame_in(*frame));
  const std::string_view mark = prefix.substr(0, prefix.find_last_not_of(' ') + 1);

  std::string text;
  bool is_open = false;
  const std::size_t width = width_of_cut(lines);
  for (std::string_view line : lines) {
    const bool is_full = line.size() == width;
    if (shared_prefix(mark, line) == mark.size()) line.remove_prefix(shared_prefix(line, mark));
    const std::string_view words = trimmed(line);
    if (!is_open || words.empty() || words.starts_with('#')) {
      text += '\n';
    } else if (text.ends_with(')') && line.starts_with('/')) {
      text += ' ';
    }
    text += line;
    const std::string_view last = trimmed(std::string_view(text).substr(text.rfind('\n')));
    is_open = is_full || (last.starts_with('#') && is_cut_short(last));
  }
  return text;
}

std::string title_of(const CrashReport& report) {
  const std::string what = report.error.empty() ? "crash with " + report.signal : report.error;
  if (!report.function.empty()) return what + " in " + report.function;
  return report.place.empty() ? what : what + " at " + report.place;
}

bool has_same_frames(const CrashReport& a, const CrashReport& b) {
  return std::equal(a.stacks.begin(), a.stacks.end(), b.stacks.begin(), b.stacks.end(),
                    [](const auto& x, const auto& y) { return x.frames == y.frames; });
}

}  // namespace

void ReportCollector::add(long number, std::string_view line) {
  if (starts_sanitizer_report(line)) {
    end_report();
    start_ = number;
    lines_since_frame_ = 0;
  } else if (lines_.empty()) {
    return;
  }
  // The summary may run on into one more line.
  const bool is_last = !lines_.empty() && lines_.back().find("SUMMARY: ") != kNowhere;
  lines_.emplace_back(line.substr(0, kLongestLine));
  lines_since_frame_ = frame_in(line) == kNowhere ? lines_since_frame_ + 1 : 0;
  const bool is_ubsan = lines_.front().find(": runtime error: ") != kNowhere;
  if (is_last || lines_.size() == kMostLines ||
      lines_since_frame_ > (is_ubsan ? kLongestGapOfUBSan : kLongestGap)) {
    end_report();
  }
}

void ReportCollector::end_report() {
  if (lines_.empty()) return;
  CrashReport report = read_crash_report(as_printed(lines_));
  lines_.clear();
  if (report.error.empty() && report.signal.empty()) return;
  std::string title = title_of(report);
  for (LoggedReport& earlier : reports_) {
    if (earlier.title != title || !has_same_frames(earlier.report, report)) continue;
    ++earlier.count;
    return;
  }
  if (reports_.size() == kMostReports) {
    ++left_out_;
  } else {
    reports_.push_back({start_, 1, std::move(title), std::move(report)});
  }
}

std::vector<LoggedReport> ReportCollector::finish() {
  end_report();
  return std::move(reports_);
}

}  // namespace strain::fuzz::explaining
