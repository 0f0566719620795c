#pragma once

// Runs the user's command with the checkers preloaded.

#include <csignal>
#include <functional>

#include "fuzz/process/spawn.h"
#include "sanitizers/run/confinement.h"
#include "sanitizers/run/family.h"
#include "sanitizers/run/input.h"
#include "sanitizers/run/listener.h"
#include "sanitizers/run/output.h"

namespace strain::fuzz::run {

struct Outcome {
  /// Strain ends a run that is `deadlocked` or `stopped`.
  enum class End : std::uint8_t { exited, signalled, timed_out, deadlocked, stopped };

  End end = End::exited;
  /// The exit status, or the signal.
  int code = 0;
  double seconds = 0;
  /// The processes that were still running when Strain stopped waiting for them.
  std::size_t left_running = 0;
  CheckerOutput reported = {};
  /// Of a confined run, as Confinement gives it.
  std::string refusal = {};
  /// From the first run's output, if the two were compared.
  std::optional<Difference> difference = {};

  bool has_failed() const { return end != End::exited || code != 0; }
  /// Whether it has failed in a way that no finding of a checker's accounts for.
  bool has_failed_by_itself() const {
    return has_failed() && end != End::deadlocked && end != End::stopped;
  }
};

/// "exits with status 3", "is killed by SIGSEGV" and so on.
std::string describe(const Outcome& outcome);

struct Program {
  std::vector<std::string> command;
  std::set<Checker> checkers;
  /// How long to wait for what the command leaves running.
  double linger_seconds = 0;
  bool is_repeated = false;
  /// Sends its standard output to standard error.
  bool is_output_diverted = false;
  /// If there is one, it is given the output of every run that is not confined.
  OutputComparison* comparison = nullptr;
  /// Further variables for the command.
  Environment environment = {};
};

struct Attempt {
  Disturbance disturbance = {};
  /// Zero for no limit.
  double timeout_seconds = 0;
  bool is_silent = false;
  /// Keeps a silent run from having any effect, as Confinement does, and leaves nothing running.
  bool is_confined = false;
  /// A confined run is stopped soon after this holds.
  std::function<bool(const CheckerOutput&)> has_shown_enough = [](const CheckerOutput&) {
    return false;
  };
  /// Called with each report soon after it is made, so that a program that hangs hides none.
  std::function<void(const RawReport&)> on_report = [](const RawReport&) {};
};

/// While it lives, this process passes its signals on to the program.
class Launcher {
 public:
  /// Throws std::runtime_error if the checkers' library is missing.
  explicit Launcher(Program program);
  ~Launcher();
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  /// Throws as `spawn` does. A SetUpError means that the system does not let the run be confined.
  Outcome run(const Attempt& attempt);

  /// The signal that has asked Strain to stop, or zero.
  int stop_signal();

 private:
  int start(const Listener& listener, const Attempt& attempt,
            std::optional<Confinement>& confinement, std::optional<OutputPipe>& output);
  /// To `process`, or if that is zero to whatever the command has left running.
  void relay_signals(int process);

  Program program_;
  RepeatedInput input_;
  Descriptor library_;
  std::string library_path_;
  sigset_t former_mask_ = {};
  sighandler_t former_on_child_ = SIG_DFL;
  Descriptor signals_;
  int stop_signal_ = 0;
  Family family_;
};

}  // namespace strain::fuzz::run
