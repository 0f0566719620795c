#include "fuzz/process/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <optional>

#include "fuzz/process/watchdog.h"

namespace strain::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLogBytes = 256 << 10;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    check_errno(pipe2(ends.data(), O_CLOEXEC) == 0, "cannot make a pipe");
    out = Descriptor(ends[0], "pipe");
    in = Descriptor(ends[1], "pipe");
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

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// A process in a group of its own, so that Ctrl-C reaches only its supervisor.
class Child {
 public:
  /// `environment` overrides the caller's. `descriptors` become the child's 0, 1, 2 and so on.
  Child(std::vector<std::string> command, std::vector<std::string> environment,
        std::array<int, 6> descriptors) {
    environment.push_back(std::string(kSupervisedVariable) + "=" + std::string(kProtocol));
    for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
    // OpenMP's threads spin by default, which starves a busy machine. A user's own setting comes
    // first.
    environment.emplace_back("OMP_WAIT_POLICY=passive");
    const std::vector<char*> arguments = pointers_to(command);
    const std::vector<char*> variables = pointers_to(environment);
    const pid_t parent = getpid();
    id_ = fork();
    check_errno(id_ >= 0, "cannot start " + command[0]);
    if (id_ > 0) return;

    // Other threads may have held locks at the fork, so nothing here allocates.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(2);
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    const int count = static_cast<int>(descriptors.size());
    for (int& descriptor : descriptors) descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, count);
    for (int number = 0; number < count; ++number) dup2(descriptors[number], number);
    execve(arguments[0], arguments.data(), variables.data());
    constexpr std::string_view kFailure = "it is not an executable that this machine can run\n";
    _exit(write(STDERR_FILENO, kFailure.data(), kFailure.size()) > 0 ? 2 : 3);
  }

  ~Child() {
    if (ending_) return;
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Empty while it runs.
  const std::optional<Ending>& ending() {
    int how = 0;
    if (!ending_ && waitpid(id_, &how, WNOHANG) == id_) {
      ending_ = WIFSIGNALED(how) ? Ending{Ending::Cause::signalled, WTERMSIG(how)}
                                 : Ending{Ending::Cause::exited, WEXITSTATUS(how)};
    }
    return ending_;
  }

  pid_t id() const { return id_; }

 private:
  pid_t id_;
  std::optional<Ending> ending_;
};

/// A worker, and the ends of its pipes.
class Worker {
 public:
  Worker(std::vector<std::string> command, std::vector<std::string> environment,
         const Descriptor& requests, std::string_view input, const SharedStatus& status)
      : status_(status), input_(memfd_create("strain-input", MFD_CLOEXEC), "memfd_create") {
    static_assert(kMessageDescriptor == 3 && kStatusDescriptor == 4);
    give(input);
    child_.emplace(std::move(command), std::move(environment),
                   std::array{requests.get(), printed_.in.get(), printed_.in.get(),
                              messages_.in.get(), status.file().get(), input_.get()});
    printed_.in = Descriptor();
    messages_.in = Descriptor();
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
      ending = child_->ending();
      if (ending || is_over || Clock::now() < next_tick) continue;
      next_tick = Clock::now() + kTick;
      // A sanitizer can take seconds to find the symbols for its report.
      ending = watchdog.tick(child_->id(), log_.find("Sanitizer:") != std::string::npos);
      if (!ending && std::exchange(is_garbled_, false))
        ending = Ending{Ending::Cause::signalled, SIGKILL};
    }
    while ((child_->ending() || is_over) && read_both(launch)) {
    }
    if (watchdog.is_stopping()) ending = Ending{Ending::Cause::stopped};
    if (ending && ending->cause == Ending::Cause::short_of_memory) {
      log_ = ending->log;
      launch.on_message(Rejection{1, 1, log_});
    }
    return ending;
  }

  bool has_ended() { return child_->ending().has_value(); }
  std::string take_log() { return std::exchange(log_, {}); }

 private:
  bool read_both(const Launch& launch) {
    const std::size_t before = log_.size();
    const bool has_printed = printed_.read_into(log_);
    if (has_printed) launch.on_print(std::string_view(log_).substr(before));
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
  std::optional<Child> child_;
  std::string log_;
  std::string pending_;
  bool is_garbled_ = false;
};

/// The sanitizers' options, with `ours` before the user's own or after them.
std::vector<std::string> sanitizer_options(const std::string& ours, bool overrides) {
  std::vector<std::string> environment;
  for (const std::string name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    const char* const setting = std::getenv(name.c_str());
    const std::string own = setting != nullptr ? setting : "";
    environment.push_back(
        fmt::format("{}={}:{}", name, overrides ? own : ours, overrides ? ours : own));
  }
  return environment;
}

}  // namespace

SharedStatus::SharedStatus() : file_(memfd_create("strain-status", MFD_CLOEXEC), "memfd_create") {
  check_errno(ftruncate(file_.get(), sizeof(Status)) == 0, "cannot size a worker's status");
  void* memory = mmap(nullptr, sizeof(Status), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  check_errno(memory != MAP_FAILED, "cannot map a worker's status");
  status_ = new (memory) Status();
}

SharedStatus::~SharedStatus() { munmap(status_, sizeof(Status)); }

Ending run_worker(const Launch& launch, const SharedStatus& status) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  Watchdog watchdog(launch, status);
  Worker worker(launch.command, sanitizer_options(launch.sanitizer_options, false), nothing,
                launch.input, status);
  Ending ending = worker.follow(launch, watchdog, false).value();
  ending.log = worker.take_log();
  return ending;
}

struct Server::Parts {
  Parts(const SharedStatus& shared, Descriptor ours, std::vector<std::string> command,
        const Descriptor& theirs)
      : status(shared),
        requests(std::move(ours)),
        // Finding symbols takes a hundred times as long as a crash does.
        worker(std::move(command), sanitizer_options("symbolize=0", true), theirs, {}, shared) {}
  const SharedStatus& status;
  Descriptor requests;
  Worker worker;
};

Server::Server(std::vector<std::string> command, const SharedStatus& status) {
  // A socket, since writing to a pipe that nobody reads would kill the supervisor.
  std::array<int, 2> ends{};
  check_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
              "cannot make a socket");
  Descriptor ours(ends[0], "socket");
  const Descriptor theirs(ends[1], "socket");
  command.emplace_back("--serve");
  parts_ = std::make_unique<Parts>(status, std::move(ours), std::move(command), theirs);
}

Server::~Server() = default;

std::optional<Ending> Server::serve(Request request, const Launch& launch) {
  auto& [status, requests, worker] = *parts_;
  bool lives_on = request == Request::run || request == Request::run_with_tensors;
  std::optional<Ending> ending;
  bool is_over = false;
  Launch watched = launch;
  watched.on_message = [&](Message message) {
    const auto* ended = std::get_if<Ended>(&message);
    if (ended != nullptr)
      ending =
          Ending{ended->by_signal ? Ending::Cause::signalled : Ending::Cause::exited, ended->code};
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
    if (worker.has_ended() || child == 0)
      throw std::runtime_error("a worker's server has ended:\n" + worker.take_log());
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
