#include "fuzz/command/progress.h"

#include <fmt/core.h>

#include <csignal>

#include "fuzz/process/spawn.h"

namespace strain::fuzz {
namespace {

constexpr double kPeriod = 5;

/// The signal that has come, if any.
std::atomic<int> received = 0;

}  // namespace

Progress::Progress()
    : redraws_(isatty(STDERR_FILENO) != 0 && variable("NO_COLOR").empty() &&
               variable("TERM") != "dumb") {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { received = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // A limit on the size of files is then an error, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

Audience Progress::audience() {
  const auto tell = [this](const std::string& news) {
    erase();
    fmt::print(stderr, "{}\n", printable(news));
  };
  return {[this](const Summary& summary) { show(summary); }, tell, [] { return received != 0; },
          [] { return received == SIGTERM; }};
}

void Progress::show(const Summary& summary) {
  if (redraws_) {
    fmt::print(stderr, "\r\033[K{}", progress_line(summary));
  } else if (summary.seconds >= next_) {
    fmt::print(stderr, "{}\n", progress_line(summary));
    next_ = summary.seconds + kPeriod - 0.5;
  }
}

void Progress::erase() const {
  if (redraws_) std::fputs("\r\033[K", stderr);
}

}  // namespace strain::fuzz
