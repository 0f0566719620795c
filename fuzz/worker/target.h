#pragma once

// A fuzz target defines `make_target`. The worker around it makes that a standard libFuzzer
// executable, which `strain` can also supervise.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "fuzz/finding/messages.h"
#include "fuzz/generator/thresholds.h"
#include "fuzz/model/random.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// What a worker lends its target, for the target's whole life.
struct Host {
  Status& status;
  std::function<void(const Message&)> send;
  /// The names given with `--ops=`.
  std::vector<std::string> ops = {};
  /// The values of `--cpu=` and `--device=`, under those names.
  std::map<std::string, std::string> settings = {};
  /// Whether a replay's notes hold the tensors that its lines made.
  bool wants_tensors = true;
  /// Whether `--concurrent` and `--explore` are given.
  bool is_concurrent = false;
  bool explores = false;
  /// Null unless coverage guides a campaign.
  Thresholds* thresholds = nullptr;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual TargetInfo info() const = 0;

  /// True for an input from the corpus that would take too long to run again, and serves only as a
  /// parent.
  virtual bool keeps_without_running(std::string_view /*input*/) { return false; }
  /// Throws ProgramError for an input that means nothing to the target. The worker fills in the
  /// finding's `input` and `cost` if they are left empty.
  virtual std::optional<Finding> run(std::string_view input) = 0;
  /// The same for a user's file. It may check more, and send Suspect and LineNote messages.
  virtual std::optional<Finding> replay(std::string_view input) { return run(input); }
  /// The same for one of the probes. It may send a Grading.
  virtual std::optional<Finding> probe(Request /*request*/, std::string_view input) {
    return run(input);
  }
  /// The same bug, with a smaller input if the target can find one.
  virtual Finding shrink(const Finding& finding) { return finding; }
  /// Of two findings with one title, these differ if they may well be different bugs.
  virtual std::uint64_t variety(const Finding& /*finding*/) const { return 0; }

  /// Runs the samples of the conformance check from the one numbered `first`, if it has an adapter.
  virtual void conform(int /*first*/) {}

  /// Throws std::exception, naming the cause, where it cannot be written.
  virtual std::string reproducer(const ExportRequest& /*request*/,
                                 const std::string& /*sanitizer*/) const {
    throw std::runtime_error("only programs can be exported, and not inputs of the target " +
                             info().target);
  }

  /// The latest run was the first to reach some code, which compares with these. The host has
  /// thresholds.
  virtual void learn(std::span<const std::uint32_t> /*constants*/) {}
  /// A new input. With no answer, libFuzzer mutates the bytes.
  virtual std::optional<std::string> mutate(std::string_view /*input*/, Random& /*random*/) {
    return std::nullopt;
  }
  virtual std::optional<std::string> cross(std::string_view /*first*/, std::string_view /*second*/,
                                           Random& /*random*/) {
    return std::nullopt;
  }
};

/// Throws std::exception if the host's options make no sense for the target.
std::unique_ptr<Target> make_target(Host& host);

}  // namespace strain::fuzz
