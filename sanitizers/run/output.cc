#include "sanitizers/run/output.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <tuple>

#include "fuzz/process/spawn.h"

namespace strain::fuzz::run {
namespace {

/// A longer line is compared piece by piece, and only its first piece is matched.
constexpr std::size_t kPieceBytes = 64 << 10;
/// How much of a line is shown on each side of the first byte that differs.
constexpr std::size_t kShownBytes = 100;
constexpr const char* kUnkept = "cannot keep the first run's output in a temporary file";

std::shared_ptr<regex_t> compiled(const std::string& pattern) {
  auto expression = std::make_unique<regex_t>();
  if (const int error = regcomp(expression.get(), pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 200> reason = {};
    regerror(error, expression.get(), reason.data(), reason.size());
    throw std::runtime_error(fmt::format("--ignore-lines: '{}': {}", pattern, reason.data()));
  }
  return {expression.release(), [](regex_t* each) {
            regfree(each);
            delete each;
          }};
}

std::FILE* nameless_file() {
  const std::string folder = variable("TMPDIR");
  std::string path = (folder.empty() ? "/tmp" : folder) + "/strain-output-XXXXXX";
  const std::string failure = fmt::format("{}, {}", kUnkept, path);
  const int file = mkostemp(path.data(), O_CLOEXEC);
  check_errno(file >= 0 && unlink(path.c_str()) == 0, failure);
  std::FILE* stream = fdopen(file, "w+");
  check_errno(stream != nullptr, failure);
  return stream;
}

}  // namespace

OutputComparison::OutputComparison(const std::vector<std::string>& ignored)
    : record_(nameless_file(), std::fclose) {
  for (const std::string& pattern : ignored) ignored_.push_back(compiled(pattern));
}

void OutputComparison::take(std::string_view bytes) {
  std::string& piece = reading_.piece;
  while (!bytes.empty() && !reading_.difference) {
    std::string_view part = bytes.substr(0, kPieceBytes - piece.size());
    if (const std::size_t end = part.find('\n'); end != std::string_view::npos)
      part = part.substr(0, end + 1);
    piece += part;
    bytes.remove_prefix(part.size());
    if (piece.ends_with('\n') || piece.size() == kPieceBytes) take_piece();
  }
}

bool OutputComparison::is_ignored(std::string_view line) const {
  if (line.ends_with('\n')) line.remove_suffix(1);
  return std::ranges::any_of(ignored_, [&](const auto& expression) {
    regmatch_t range = {0, static_cast<regoff_t>(line.size())};
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `range` gives the length.
    return regexec(expression.get(), line.data(), 1, &range, REG_STARTEND) == 0;
  });
}

void OutputComparison::take_piece() {
  std::string& piece = reading_.piece;
  if (!reading_.is_mid_line) reading_.is_line_ignored = is_ignored(piece);
  if (!reading_.is_line_ignored && is_recorded_) {
    if (const std::string first = next_recorded_piece(); first != piece)
      note_difference(first, piece);
  } else if (!reading_.is_line_ignored) {
    check_errno(std::fwrite(piece.data(), 1, piece.size(), record_.get()) == piece.size(), kUnkept);
    if (!reading_.is_mid_line) ++lines_;
  }
  reading_.is_mid_line = !piece.ends_with('\n');
  if (!reading_.is_mid_line) ++reading_.line;
  piece.clear();
}

std::string OutputComparison::next_recorded_piece() {
  std::string piece;
  while (piece.size() < kPieceBytes && !piece.ends_with('\n')) {
    const int byte = getc_unlocked(record_.get());
    if (byte == EOF) break;
    piece += static_cast<char>(byte);
  }
  if (std::ferror(record_.get()) != 0) check_errno(false, kUnkept);
  return piece;
}

void OutputComparison::note_difference(const std::string& first, const std::string& later) {
  const std::size_t same = std::ranges::mismatch(first, later).in1 - first.begin();
  const std::size_t start = same - std::min(same, kShownBytes);
  const std::size_t end = same + kShownBytes;
  const auto shown = [&](std::string_view piece) -> std::optional<std::string> {
    if (piece.empty() && !reading_.is_mid_line) return std::nullopt;
    const bool is_whole = piece.ends_with('\n');
    const bool goes_on = !is_whole && piece.size() == kPieceBytes;
    if (is_whole) piece.remove_suffix(1);
    return fmt::format("{}{}{}", start > 0 || reading_.is_mid_line ? "..." : "",
                       piece.substr(start, end - start),
                       piece.size() > end || goes_on ? "..."
                       : is_whole                    ? ""
                                                     : " (with no newline)");
  };
  reading_.difference = {reading_.line, shown(first), shown(later)};
}

std::optional<Difference> OutputComparison::finish() {
  if (!reading_.piece.empty()) take_piece();
  if (is_recorded_ && !reading_.difference) {
    reading_.is_mid_line &= !reading_.is_line_ignored;
    if (const std::string first = next_recorded_piece(); !first.empty()) note_difference(first, "");
  }
  is_recorded_ = true;
  check_errno(std::fseek(record_.get(), 0, SEEK_SET) == 0, kUnkept);
  return std::exchange(reading_, {}).difference;
}

OutputPipe::OutputPipe(OutputComparison& comparison, int echo)
    : comparison_(comparison), echo_(echo) {
  std::tie(outlet_, inlet_) = make_pipe();
  check_errno(fcntl(outlet_.get(), F_SETFL, O_NONBLOCK) == 0, "cannot set up a pipe");
}

void OutputPipe::pump() {
  if (outlet_.get() < 0) return;
  // One read empties the pipe, and does not chase a process that goes on writing.
  int waiting = 0;
  check_errno(ioctl(outlet_.get(), FIONREAD, &waiting) == 0, "cannot look into a pipe");
  std::string bytes(waiting + 1, 0);
  const ssize_t size = read(outlet_.get(), bytes.data(), bytes.size());
  check_errno(size >= 0 || errno == EAGAIN, "cannot read the program's output");
  if (size == 0) outlet_ = {};
  bytes.resize(std::max<ssize_t>(size, 0));
  comparison_.take(bytes);
  show(bytes);
}

void OutputPipe::show(std::string_view bytes) {
  while (echo_ >= 0 && !bytes.empty()) {
    const ssize_t size = write(echo_, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno == EPIPE) {
      // A reader such as `head` has had enough, and the comparison still needs the rest.
      echo_ = -1;
    } else {
      pollfd room = {echo_, POLLOUT, 0};
      check_errno(errno == EINTR || (errno == EAGAIN && poll(&room, 1, -1) >= 0),
                  "cannot pass the program's output on");
    }
  }
}

std::optional<Difference> OutputPipe::finish() {
  pump();
  return comparison_.finish();
}

}  // namespace strain::fuzz::run
