#include "sanitizers/run/launcher.h"

#include <fmt/core.h>
#include <sys/personality.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cmath>

#include "fuzz/process/catalog.h"
#include "fuzz/process/stopwatch.h"
#include "sanitizers/run/executable.h"

namespace strain::fuzz::run {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::array kOtherSignals = {SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, SIGPIPE};
constexpr int kPollMilliseconds = 20;
/// How long processes get to go, once they are killed or told to stop.
constexpr double kDyingSeconds = 5;
/// How long a run that has shown enough may go on, since its next rounds may show more.
constexpr double kGraceSeconds = 0.25;

std::string list_of(const std::string& first, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : ":") + second;
}

/// A thread that spins before it sleeps would only keep its turn for longer.
Environment explored_environment() {
  return {{"OMP_WAIT_POLICY", variable("OMP_WAIT_POLICY", "passive")}};
}

bool is_ignored(int signal) {
  struct sigaction action = {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

/// A command that passes has expected its child's crash, as a death test does.
void account_for_children(Outcome& outcome, const Attempt& attempt) {
  CheckerOutput& reported = outcome.reported;
  for (const Crash& crash : reported.child_crashes) {
    if (outcome.has_failed()) {
      attempt.on_report(reported.reports.emplace_back(report_of(crash)));
    } else {
      reported.notes.emplace(crash.program.filename(),
                             "a child process was killed by " + signal_name(crash.signal));
    }
  }
}

}  // namespace

std::string describe(const Outcome& outcome) {
  switch (outcome.end) {
    case Outcome::End::exited:
      return fmt::format("exits with status {}", outcome.code);
    case Outcome::End::signalled:
      return "is killed by " + signal_name(outcome.code);
    case Outcome::End::timed_out:
      return "runs past the time limit";
    case Outcome::End::deadlocked:
      return "deadlocks";
    case Outcome::End::stopped:
      return "is ended, since it would hang or crash";
  }
  return "";
}

Launcher::Launcher(Program program)
    : program_(std::move(program)),
      input_(program_.is_repeated),
      library_path_(own_target_folder() / "libstrain_preload.so") {
  library_ = Descriptor(open(library_path_.c_str(), O_RDONLY | O_CLOEXEC),
                        "cannot open the checkers' library " + library_path_);
  // LD_PRELOAD has no way to quote these.
  if (library_path_.find_first_of(" :$") != std::string::npos)
    library_path_ = path_for_others(library_);

  sigset_t caught;
  sigemptyset(&caught);
  for (const int each : kStopSignals) sigaddset(&caught, each);
  for (const int each : kOtherSignals) sigaddset(&caught, each);
  signals_ = Descriptor(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK), "cannot catch signals");
  sigprocmask(SIG_BLOCK, &caught, &former_mask_);
  // Were it ignored, no exit status could be had.
  former_on_child_ = std::signal(SIGCHLD, SIG_DFL);
}

Launcher::~Launcher() {
  relay_signals(0);
  sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
}

int Launcher::stop_signal() {
  relay_signals(0);
  return stop_signal_;
}

void Launcher::relay_signals(int process) {
  signalfd_siginfo info = {};
  while (read(signals_.get(), &info, sizeof info) == sizeof info) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD || signal == SIGPIPE) continue;
    if (std::ranges::count(kStopSignals, signal) > 0 && !is_ignored(signal)) stop_signal_ = signal;
    // A terminal sends these to the whole process group, which the program is in.
    const bool has_it_already =
        info.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH);
    if (has_it_already) continue;
    for (const int each : process > 0 ? std::set{process} : family_.members()) kill(each, signal);
  }
}

int Launcher::start(const Listener& listener, const Attempt& attempt,
                    std::optional<Confinement>& confinement, std::optional<OutputPipe>& output) {
  const bool is_silent = attempt.is_silent;
  const bool is_explored = attempt.disturbance.schedule.strategy != Strategy::none;
  Environment environment = is_explored ? explored_environment() : Environment();
  environment.insert(program_.environment.begin(), program_.environment.end());
  environment[preload::kChannelVariable] = listener.path();
  environment["LD_PRELOAD"] = list_of(library_path_, variable("LD_PRELOAD"));
  environment["ASAN_OPTIONS"] = list_of(variable("ASAN_OPTIONS"), preload::kAsanOption);
  const Descriptor input = confinement ? input_.copy() : input_.start_run();
  const Descriptor nothing(open("/dev/null", O_WRONLY | O_CLOEXEC), "cannot open /dev/null");
  const int errors = is_silent ? nothing.get() : -1;
  // For a negative descriptor the program inherits this process's.
  const int shown = program_.is_output_diverted ? STDERR_FILENO : -1;
  if (program_.comparison != nullptr && !confinement)
    output.emplace(*program_.comparison, is_silent ? -1 : std::max(shown, STDOUT_FILENO));
  const Descriptor inlet = output ? output->take_inlet() : Descriptor();
  const int printed = output ? inlet.get() : is_silent ? nothing.get() : shown;
  const int process = spawn({.command = program_.command,
                             .searches_path = true,
                             .environment = environment,
                             .descriptors = {input.get(), printed, errors},
                             .set_up = [&] {
                               std::signal(SIGCHLD, former_on_child_);
                               sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
                               // Otherwise a table that is keyed by addresses has another order in
                               // each run.
                               if (is_explored)
                                 personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE);
                               return !confinement || confinement->enter();
                             }});
  if (confinement) confinement->attach(process);
  return process;
}

Outcome Launcher::run(const Attempt& attempt) {
  Listener listener(program_.checkers, attempt.disturbance);
  const Stopwatch watch;
  std::optional<Confinement> confinement;
  if (attempt.is_confined) confinement.emplace(listener.path());
  std::optional<OutputPipe> output;
  const int process = start(listener, attempt, confinement, output);
  listener.expect_command(process,
                          find_program(program_.command[0], variable("PATH", "/bin:/usr/bin"), ""));

  std::size_t passed_on = 0;
  const auto listen = [&](bool is_over) -> const CheckerOutput& {
    const CheckerOutput& reported = listener.read(is_over);
    while (passed_on < reported.reports.size()) attempt.on_report(reported.reports[passed_on++]);
    return reported;
  };

  Outcome outcome;
  // Set once the command has ended, or is being killed.
  std::optional<double> deadline;
  std::optional<double> grace_end;
  bool is_killing = false;
  while (true) {
    std::array<pollfd, 3> awaited = {pollfd{signals_.get(), POLLIN, 0},
                                     confinement ? confinement->awaited() : input_.awaited(),
                                     pollfd{output ? output->outlet() : -1, POLLIN, 0}};
    check_errno(poll(awaited.data(), awaited.size(), kPollMilliseconds) >= 0 || errno == EINTR,
                "cannot wait for the program");
    if (const short events = awaited[1].revents)
      confinement ? confinement->answer(events) : input_.pump(events);
    if (output && awaited[2].revents != 0) output->pump();
    relay_signals(deadline ? 0 : process);
    const double now = watch.seconds();
    if (const std::optional<ChildExit> ended = Family::reap(process); ended && !deadline) {
      outcome = {ended->by_signal ? Outcome::End::signalled : Outcome::End::exited, ended->code,
                 now};
      deadline = now + program_.linger_seconds;
    }
    const CheckerOutput& reported = listen(false);
    if (confinement && !grace_end && attempt.has_shown_enough(reported))
      grace_end = now + kGraceSeconds;
    const bool is_late = !deadline && attempt.timeout_seconds > 0 && now > attempt.timeout_seconds;
    const bool is_of_no_more_use =
        confinement && (stop_signal_ != 0 || now >= grace_end.value_or(INFINITY) ||
                        now >= deadline.value_or(INFINITY));
    const bool is_stopped = reported.is_to_be_ended || is_of_no_more_use;
    if (!is_killing && (reported.is_stuck || is_stopped || is_late)) {
      outcome = {reported.is_stuck ? Outcome::End::deadlocked
                 : is_stopped      ? Outcome::End::stopped
                                   : Outcome::End::timed_out,
                 0, now};
      deadline = now + kDyingSeconds;
      is_killing = true;
    }
    if (deadline && stop_signal_ != 0) deadline = std::min(*deadline, now + kDyingSeconds);
    if (is_killing) family_.kill_members();
    const double extension = listener.awaits_stack() ? kDyingSeconds : 0;
    if (deadline && (now >= *deadline + extension || family_.members().empty())) break;
  }
  if (confinement) {
    outcome.refusal = confinement->refusal();
  } else {
    input_.end_run();
  }
  outcome.left_running = family_.let_go();
  outcome.reported = listen(true);
  if (output) outcome.difference = output->finish();
  // Another thread has ended the process in the time that the crashing one took to report.
  if (outcome.reported.crash && outcome.end == Outcome::End::exited) {
    outcome.end = Outcome::End::signalled;
    outcome.code = outcome.reported.crash->signal;
  }
  account_for_children(outcome, attempt);
  return outcome;
}

}  // namespace strain::fuzz::run
