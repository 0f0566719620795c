#include "fuzz/process/process.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <optional>

#include "fuzz/process/catalog.h"
#include "fuzz/process/spawn.h"
#include "fuzz/process/watchdog.h"
#include "fuzz/worker/coverage/search.h"
#include "fuzz/worker/leftovers.h"

namespace strain::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLogBytes = 256 << 10;

struct Pipe {
  Pipe() {
    std::tie(out, in) = make_pipe();
    fcntl(out.get(), F_SETFL, O_NONBLOCK);
  }

  /// Appends what has arrived, and closes the pipe at its end. Gives whether there was anything.
  bool read_into(std::string& text) {
    std::array<char, 1 << 16> block{};
    const ssize_t size = out.get() < 0 ? 0 : read(out.get(), block.data(), block.size());
    if (size == 0) out = Descriptor();
    if (size > 0) text.append(block.data(), size);
    return size > 0;
  }

  Descriptor out;
  Descriptor in;
};

/// A group of its own keeps Ctrl-C from a worker, so that only its supervisor gets it.
bool set_up_worker() {
  const rlimit no_core = {0, 0};
  return setpgid(0, 0) == 0 && setrlimit(RLIMIT_CORE, &no_core) == 0;
}

/// With the sanitizer options `ours` before the user's own, or after them.
std::map<std::string, std::string> worker_environment(const std::vector<std::string>& command,
                                                      const std::string& ours, bool overrides) {
  std::map<std::string, std::string> environment = {
      {std::string(kSupervisedVariable), std::string(kProtocol)},
      // OpenMP's threads spin by default, which starves a busy machine.
      {"OMP_WAIT_POLICY", variable("OMP_WAIT_POLICY", "passive")},
      // For an engine in Go, which is a program of its own.
      {"STRAIN_WORKER_LIBRARY", own_target_folder() / "python/host.so"},
      // Go's race detector would go on after a report, and wait a second at the end.
      {"GORACE", "halt_on_error=1 atexit_sleep_ms=0 " + variable("GORACE")}};
  if (std::ranges::count(command, "--explore") > 0) {
    const std::string library = own_target_folder() / "libstrain_preload.so";
    if (library.find_first_of(" :$") != std::string::npos)
      throw std::runtime_error(
          "--explore cannot put a path with a space, a colon or a dollar sign in LD_PRELOAD: " +
          library);
    environment["LD_PRELOAD"] = library + " " + variable("LD_PRELOAD");
  }
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    const std::string own = variable(name);
    environment[name] = fmt::format("{}:{}", overrides ? own : ours, overrides ? ours : own);
  }
  return environment;
}

Ending ending_of(bool by_signal, int code) {
  return {by_signal ? Ending::Cause::signalled : Ending::Cause::exited, code};
}

/// A worker, and the ends of its pipes.
class Worker {
 public:
  Worker(std::vector<std::string> command, std::map<std::string, std::string> environment,
         const Descriptor& requests, std::string_view input, const SharedStatus& status,
         int search = -1)
      : status_(status), input_(memfd_create("strain-input", MFD_CLOEXEC), "memfd_create") {
    static_assert(kMessageDescriptor == 3 && kStatusDescriptor == 4 && kSearchDescriptor == 6);
    give(input);
    // A server that was killed has left its child's id there.
    status->child.set(0);
    id_ = spawn({.command = std::move(command),
                 .environment = std::move(environment),
                 .descriptors = {requests.get(), printed_.in.get(), printed_.in.get(),
                                 messages_.in.get(), status.file().get(), input_.get(), search},
                 .set_up = set_up_worker});
    printed_.in = Descriptor();
    messages_.in = Descriptor();
  }

  ~Worker() {
    if (!exit_) {
      kill(-id_, SIGKILL);
      kill(id_, SIGKILL);
      reap_child(id_);
    }
    remove_leftovers_of(id_);
    if (const auto child = static_cast<pid_t>(status_->child.get())) remove_leftovers_of(child);
  }

  void give(std::string_view input) {
    const std::string failure = "cannot pass an input to a worker";
    check_errno(ftruncate(input_.get(), 0) == 0 && lseek(input_.get(), 0, SEEK_SET) == 0, failure);
    input_.write_all(input, failure);
    status_->running.set(0);
  }

  /// Until it ends or must be killed, or else until `is_over`.
  std::optional<Ending> follow(const Launch& launch, Watchdog& watchdog, const bool& is_over) {
    std::optional<Ending> ending;
    for (auto next_tick = Clock::now() + kTick; !ending && !is_over;) {
      std::array<pollfd, 2> pipes = {
          {{printed_.out.get(), POLLIN, 0}, {messages_.out.get(), POLLIN, 0}}};
      const bool is_exiting = printed_.out.get() < 0 && messages_.out.get() < 0;
      poll(pipes.data(), pipes.size(), is_exiting ? 1 : static_cast<int>(kTick.count()));
      read_both(launch);
      if (has_ended()) ending = ending_of(exit_->by_signal, exit_->code);
      if (ending || is_over || Clock::now() < next_tick) continue;
      next_tick = Clock::now() + kTick;
      // A sanitizer can take seconds to find the symbols for its report. UBSan may go on after one.
      const std::size_t report = log_.rfind("Sanitizer:");
      const bool is_reporting =
          report != std::string::npos &&
          !std::string_view(log_).substr(0, report).ends_with("SUMMARY: UndefinedBehavior");
      ending = watchdog.tick(id_, is_reporting);
      if (!ending && std::exchange(is_garbled_, false))
        ending = Ending{Ending::Cause::signalled, SIGKILL};
    }
    while ((has_ended() || is_over) && read_both(launch)) {
    }
    if (watchdog.is_stopping()) ending = Ending{Ending::Cause::stopped};
    if (ending && ending->cause == Ending::Cause::short_of_memory) {
      log_ = ending->log;
      launch.on_message(Rejection{1, 1, log_});
    }
    return ending;
  }

  bool has_ended() {
    if (!exit_) exit_ = reap_child(id_, WNOHANG);
    return exit_.has_value();
  }
  std::string take_log() { return std::exchange(log_, {}); }

 private:
  bool read_both(const Launch& launch) {
    const bool has_printed = printed_.read_into(log_);
    if (log_.size() > 2 * kLogBytes) log_.erase(0, log_.size() - kLogBytes);
    const std::size_t searched = pending_.size();
    const bool has_sent = messages_.read_into(pending_);
    if (pending_.find('\n', searched) != std::string::npos) deliver(launch);
    return has_printed || has_sent;
  }

  /// Passes on the whole lines that have come.
  void deliver(const Launch& launch) {
    std::size_t start = 0;
    for (std::size_t end = 0; (end = pending_.find('\n', start)) != std::string::npos;
         start = end + 1) {
      if (end == start) continue;
      std::optional<Message> message;
      try {
        message = decode(std::string_view(pending_).substr(start, end - start));
      } catch (const std::exception& error) {
        // An engine that corrupts memory can garble a message, which may have been a finding.
        log_ += fmt::format("\nthe worker sent a message that cannot be read: {}\n", error.what());
        is_garbled_ = true;
        continue;
      }
      if (is_garbled_ && std::holds_alternative<Done>(*message)) continue;
      if (std::holds_alternative<Ended>(*message)) is_garbled_ = false;
      launch.on_message(*std::move(message));
    }
    pending_.erase(0, start);
  }

  const SharedStatus& status_;
  Descriptor input_;
  Pipe printed_;
  Pipe messages_;
  pid_t id_;
  std::optional<ChildExit> exit_;
  std::string log_;
  std::string pending_;
  bool is_garbled_ = false;
};

}  // namespace

Ending run_worker(const Launch& launch, const SharedStatus& status) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  Watchdog watchdog(launch, status);
  Worker worker(launch.command, worker_environment(launch.command, "", false), nothing,
                launch.input, status);
  Ending ending = worker.follow(launch, watchdog, false).value();
  ending.log = worker.take_log();
  return ending;
}

struct Server::Parts {
  // A socket, since writing to a pipe that nobody reads would kill the supervisor.
  Parts(const SharedStatus& shared, std::vector<std::string> command, Environment environment,
        int search, std::pair<Descriptor, Descriptor> sockets = make_socket_pair())
      : status(shared),
        requests(std::move(sockets.first)),
        worker(std::move(command), std::move(environment), sockets.second, {}, shared, search) {}
  const SharedStatus& status;
  Descriptor requests;
  Worker worker;
  bool is_usable = true;
};

Server::Server(std::vector<std::string> command, const SharedStatus& status) {
  command.emplace_back("--serve");
  // Finding symbols takes a hundred times as long as a crash does.
  parts_ = std::make_unique<Parts>(status, command,
                                   worker_environment(command, "symbolize=0", true), -1);
}

Server::Server(std::vector<std::string> command, const SharedStatus& status,
               const Descriptor& search, const std::string& sanitizer_options) {
  command.emplace_back("--serve");
  parts_ = std::make_unique<Parts>(
      status, command, worker_environment(command, sanitizer_options, false), search.get());
}

bool Server::is_usable() const { return parts_->is_usable; }

Server::~Server() = default;

std::optional<Ending> Server::serve(Request request, const Launch& launch) {
  auto& [status, requests, worker, is_usable] = *parts_;
  bool lives_on = request == Request::run || request == Request::run_with_tensors;
  std::optional<Ending> ending;
  bool is_over = false;
  Launch watched = launch;
  watched.on_message = [&](Message message) {
    const auto* ended = std::get_if<Ended>(&message);
    if (ended != nullptr) ending = ending_of(ended->by_signal, ended->code);
    is_over = is_over || ended != nullptr || (lives_on && std::holds_alternative<Done>(message));
    launch.on_message(std::move(message));
  };
  worker.give(launch.input);
  Watchdog watchdog(watched, status);
  send(requests.get(), &request, 1, MSG_NOSIGNAL);
  if (std::optional<Ending> verdict = worker.follow(watched, watchdog, is_over)) {
    const auto child = static_cast<pid_t>(status->child.get());
    if (verdict->cause == Ending::Cause::stopped) return verdict;
    if (verdict->cause == Ending::Cause::short_of_memory && child == 0)
      throw std::runtime_error(verdict->log);
    is_usable = !worker.has_ended() && child != 0;
    if (!is_usable) {
      verdict->log = worker.take_log();
      if (request == Request::fuzz) return verdict;
      throw std::runtime_error("a worker's server has ended:\n" + verdict->log);
    }
    kill(child, SIGKILL);
    watched.limits = {.seconds = 1e9, .memory_mib = 1L << 30};
    lives_on = is_over = false;
    worker.follow(watched, watchdog, is_over);
    ending = verdict;
  }
  std::string log = worker.take_log();
  if (ending) ending->log = std::move(log);
  return ending;
}

}  // namespace strain::fuzz
