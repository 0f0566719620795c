#include "fuzz/checking/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "fuzz/checking/sampler.h"
#include "fuzz/checking/saved.h"
#include "fuzz/checking/tally.h"
#include "fuzz/checking/wording.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

/// The model's steps that one call may take, for each second of the check, within these limits.
/// It starts low, so that a failure is mostly found where it is quick to shrink.
constexpr double kWorkForASecond = 3e5;
constexpr double kLeastWork = 3e5;
constexpr double kMostWork = 8e6;
/// A check with too few calls goes on for up to this long.
constexpr double kOvertimeSeconds = 60;
constexpr int kLeastRefusals = 10;
constexpr int kMostRefusals = 200;

bool is_hang(const Verdict& verdict) {
  return verdict.failure && verdict.failure->fault == Fault::hang;
}

class Search {
 public:
  Search(const Problem& problem, Subject& subject)
      : problem_(problem),
        spec_(problem.spec),
        seed_(spec_.seed.value_or(std::random_device()())),
        judge_(problem, subject),
        sampler_(problem, seed_),
        tally_(problem) {}

  check::Report run() {
    try_saved_case();
    while (has_time()) try_signature();
    if (refused_) {
      const Failure& failure = refused_->second;
      throw check::Inconclusive(fmt::format(
          "{} refused every call, {} in all. The first had {}:\n{}", spec_.name, refusals_,
          problem_.describe(refused_->first.signature), failure.details.at(0).text));
    }
    check::Report report = tally_.report(watch_.seconds(), seed_);
    if (!judge_.guards_allocations())
      report.text +=
          "\n  skipped:  the margins of what the kernel allocates, as it does so on other threads";
    return report;
  }

 private:
  bool has_time() const {
    const bool is_open = refused_ ? refusals_ < kLeastRefusals : tally_.needs_more_time();
    const double overtime = is_open ? kOvertimeSeconds : 0;
    return watch_.seconds() < spec_.seconds + overtime && refusals_ < kMostRefusals;
  }

  void try_saved_case() try {
    if (spec_.folder.empty()) return;
    const std::string path = saved_path(problem_).string() + ".strain";
    const std::optional<Case> saved = load_case(path, judge_);
    if (!saved) return;
    Verdict verdict = judge_.judge(*saved, {.repeats = true});
    // Whether a refusal is a finding depends on the other calls.
    if (verdict.failure && verdict.failure->fault != Fault::refusal) {
      throw finding_of(
          problem_,
          shrink(judge_, *saved, *std::move(verdict.failure), verdict.kernel_seconds, true),
          "by the saved case");
    }
    take(*saved, std::move(verdict), true);
  } catch (const NoResult&) {
    // The reference has changed, and the search says so if that matters.
    return;
  } catch (const OverLimit&) {
    // The call has become too large for the model, as it may with gradients or a longer reference.
    return;
  }

  void try_signature() {
    const Stopwatch watch;
    const Signature signature = sampler_.next_signature();
    double cost = 0;
    try {
      cost = try_cases(signature);
    } catch (const NoResult& error) {
      const auto is_empty = [&](const Input& input) {
        return wide_count(problem_.shape_of(input.dims, signature)) == 0;
      };
      if (std::ranges::none_of(problem_.inputs, is_empty)) {
        throw check::SpecError(
            fmt::format("the reference fails with {}: {}\nIf it is not meant to take such a call, "
                        "rule that out in the spec.",
                        problem_.describe(signature), error.what()));
      }
      tally_.skip();
    } catch (const OverLimit& limit) {
      if (sampler_.is_least() && tally_.calls() == 0)
        throw check::SpecError(
            fmt::format("with {}, {}", problem_.describe(signature), limit.cause));
      cost = HUGE_VAL;
    }
    // One long compile must not use up the share of its kind of sizes.
    sampler_.note(signature, std::min(watch.seconds(), spec_.seconds / 10), cost);
  }

  /// Gives the cost, as Sampler::note takes it.
  double try_cases(const Signature& signature) {
    const Stopwatch tracing;
    const Reference& reference = judge_.reference_for(signature);
    const std::vector<Slot> slots = reference.slots();
    const double work = static_cast<double>(reference.work()) /
                        std::clamp(std::min(spec_.seconds, 4 * watch_.seconds()) * kWorkForASecond,
                                   kLeastWork, kMostWork);
    if (work > 2 && !sampler_.is_least()) return work;
    const double slow_seconds = std::min({spec_.seconds / 40, spec_.timeout / 40, 0.5});
    // Tracing, and a compile for this shape, are shared among enough calls to be worth their time.
    const double tracing_seconds = tracing.seconds();
    double overhead = tracing_seconds;
    double quickest = HUGE_VAL;
    const Stopwatch watch;
    Case call = sampler_.next_case(signature, slots);
    for (int calls = 1;; ++calls) {
      const bool repeats = sampler_.random().percent(quickest < 1e-3 ? 30 : 10);
      Verdict verdict = judge_.judge(call, {.repeats = repeats});
      if (is_hang(verdict)) verdict = unless_guards_hang(call, std::move(verdict));
      const double seconds = verdict.kernel_seconds;
      take(call, std::move(verdict), repeats);
      quickest = std::min(quickest, seconds);
      const bool may_have_compiled = calls == 1 && seconds > slow_seconds && !is_known_slow_;
      if (calls == 2 && overhead > slow_seconds) is_known_slow_ = overhead < 4 * seconds;
      if (may_have_compiled) overhead = seconds;
      const bool has_compiled = overhead > slow_seconds && quickest < overhead / 4;
      const bool is_paid = has_compiled ? calls >= 40 || watch.seconds() > 1.5 * overhead
                                        : calls >= 8 || watch.seconds() > 4 * overhead;
      if (refused_ || (is_paid && !may_have_compiled)) break;
      call = has_compiled || may_have_compiled ? sampler_.with_new_data(call, slots)
                                               : sampler_.next_case(signature, slots);
    }
    // What a call costs at any size is no reason to keep the sizes small.
    least_seconds_ = std::min(least_seconds_, quickest);
    return std::max({work, (quickest - least_seconds_) / std::max(slow_seconds, least_seconds_),
                     sampler_.is_least() ? 0 : tracing_seconds / slow_seconds});
  }

  /// Guarding PyTorch's allocations takes Python's lock. A kernel that holds that lock, and waits
  /// for threads that allocate, then hangs through no fault of its own. It goes on without the
  /// guards.
  Verdict unless_guards_hang(const Case& call, Verdict hang) {
    if (problem_.language != Language::torch || !judge_.guards_allocations()) return hang;
    const Manner brief = {.timeout = has_returned_ ? 5 * short_timeout(spec_, usual_seconds_) : 0};
    judge_.guard_allocations(false);
    Verdict unguarded = judge_.judge(call, brief);
    judge_.guard_allocations(true);
    if (is_hang(unguarded) || !is_hang(judge_.judge(call, brief))) return hang;
    judge_.guard_allocations(false);
    watch_ = {};
    return unguarded;
  }

  void take(const Case& call, Verdict verdict, bool has_repeated) {
    const bool is_refusal = verdict.failure && verdict.failure->fault == Fault::refusal;
    if (is_refusal && !has_returned_) {
      if (refusals_++ == 0) refused_.emplace(call, *std::move(verdict.failure));
      return;
    }
    // The first call may compile the kernel, which does not count against the time.
    if (!std::exchange(has_returned_, true)) watch_ = {};
    if (verdict.kernel_seconds > 0) {
      usual_seconds_ = usual_seconds_ == 0 ? verdict.kernel_seconds
                                           : std::max(verdict.kernel_seconds, usual_seconds_ * 0.9);
    }
    if (verdict.failure) report(call, *std::move(verdict.failure));
    if (refused_) report(refused_->first, refused_->second);
    tally_.add(call, verdict, has_repeated);
  }

  [[noreturn]] void report(const Case& call, Failure failure) {
    const std::string origin = fmt::format("by call {} after {:.2f} s, with seed {}",
                                           grouped(tally_.calls() + 1), watch_.seconds(), seed_);
    throw finding_of(problem_, shrink(judge_, call, std::move(failure), usual_seconds_, false),
                     origin);
  }

  const Problem& problem_;
  const check::Spec& spec_;
  std::uint64_t seed_;
  Judge judge_;
  Sampler sampler_;
  Tally tally_;
  Stopwatch watch_;
  bool has_returned_ = false;
  /// A slow call has been as slow the second time, so the kernel does not compile for each shape.
  bool is_known_slow_ = false;
  double usual_seconds_ = 0;
  double least_seconds_ = HUGE_VAL;
  /// While no call has returned: the first refusal, and how many there were.
  std::optional<std::pair<Case, Failure>> refused_;
  int refusals_ = 0;
};

}  // namespace

check::Report search(const Problem& problem, Subject& subject) {
  return Search(problem, subject).run();
}

}  // namespace strain::fuzz::checking
