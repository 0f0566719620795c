#include "fuzz/campaign/triage.h"

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/process/probe.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/margins.h"
#include "fuzz/reduce/mend.h"

namespace strain::fuzz {
namespace {

/// For a candidate, in seconds. The result of a reduction is then held to the user's own limit.
constexpr double kTimeOfAHang = 0.3;
constexpr double kTimeOfACandidate = 3;
/// Filling gigabytes takes longer than a candidate gets.
constexpr long kMibOfARunaway = 192;
/// A candidate may run this long past the end of its reduction. Stopping it costs a new server.
constexpr double kSecondsToFinish = 0.5;
constexpr double kSecondsToFinishCompile = 10;
/// A rate rests on fewer runs if they take longer than this.
constexpr double kSecondsForARate = 5;
constexpr std::size_t kMostProbed = 1024;

bool is_hang(const Finding& finding) { return finding.kind == Kind::hang; }

/// It hung outside the engine. Another try would take as long, and tell as little.
bool has_stalled(const Replay& replay) { return replay.failure && is_hang(*replay.failure); }

bool shows_again(const Finding& finding, const Replay& replay) {
  if (!replay.finding) return false;
  const Symptom before(finding);
  const Symptom now(*replay.finding);
  // A death outside any op is titled by its stack, which the bench does not have.
  return finding.op.empty() && before.is_lethal() ? before.kind == now.kind : before.stays_as(now);
}

/// Which results the other ways keep depends on the lines, so a reduction has to try them all.
Ways ways_to_reduce(const Finding& finding) {
  if (finding.stage.empty()) return {};
  return finding.way % kWholeWays == 0 ? Ways::only(finding.way)
                                       : Ways::in_mode(mode_of(finding.way));
}

/// The input with all its lines on the main thread, if it is a program that has others.
std::optional<std::string> on_one_thread(const std::string& input) try {
  const Program program = parse_program(input);
  return has_threads(program) ? std::optional(print_program(without_threads(program)))
                              : std::nullopt;
} catch (const ProgramError&) {
  return std::nullopt;
}

/// A fuzz target may have been built with more ops than the command.
bool has_unknown_op(const std::string& input) try {
  return std::ranges::any_of(parse_program(input),
                             [](const Instruction& line) { return find_op(line.op) == nullptr; });
} catch (const ProgramError&) {
  return false;
}

/// While one lives, the bench passes over undefined behaviour that is not the finding's.
class Wish {
 public:
  Wish(Bench& bench, const Finding& finding)
      : bench_(bench), before_(bench.want(finding.what.empty() ? "" : finding.title())) {}
  ~Wish() { bench_.want(before_); }
  Wish(const Wish&) = delete;
  Wish& operator=(const Wish&) = delete;

 private:
  Bench& bench_;
  std::string before_;
};

/// For an input that is no program of ours. Last lines first, since an earlier one may define what
/// a later one uses.
Reduction without_spare_lines(const Finding& finding, const Trials& trials) {
  Reduction reduction{{finding}, unexamined(finding).identity};
  std::vector<std::string_view> lines = split(finding.input, '\n');
  for (auto width = lines.size() > kLongProgram ? std::ssize(lines) / 2 : 1; width > 0;
       width /= 2) {
    for (auto end = std::ssize(lines); end > width && !trials.should_hurry(); end -= width) {
      if (width == 1 && lines[end - 1].empty()) continue;
      std::vector<std::string_view> fewer = lines;
      fewer.erase(fewer.begin() + end - width, fewer.begin() + end);
      const Replay again{trials.run(joined(fewer, "\n"), false).finding};
      if (!shows_again(finding, again)) continue;
      reduction.steps.push_back(*again.finding);
      lines = std::move(fewer);
    }
  }
  reduction.is_complete = !trials.should_hurry();
  return reduction;
}

}  // namespace

bool Triage::still_shows(const Bug& bug) {
  const Wish wish(bench_, bug.finding);
  const int tries = bug.rate.failed == bug.rate.runs ? kTries : 10 * kTries;
  const Limits limits = is_hang(bug.finding) ? hasty_limits(Finding()) : limits_;
  for (int attempt = 0; attempt < tries; ++attempt) {
    if (bench_.run_alone(bug.finding.input, limits).finding) return true;
  }
  return false;
}

Limits Triage::hasty_limits(const Finding& finding) const {
  Limits limits = limits_.hasty(is_hang(finding) ? kTimeOfAHang : kTimeOfACandidate);
  if (finding.kind == Kind::out_of_memory) limits.hasty_mib = kMibOfARunaway;
  return limits;
}

double Triage::seconds_for(const Effort& effort) const {
  return effort.seconds * (bench_.compiles_slowly() ? 3 : 1);
}

Reduction Triage::reduce(const Finding& finding, const Effort& effort, Care care) {
  const Limits limits = hasty_limits(finding);
  const auto run = [&](const std::string& text, bool with_tensors) {
    Replay again;
    for (int attempt = 0; attempt < care.tries && !again.finding && !has_stalled(again);
         ++attempt) {
      again = care.alone && !with_tensors ? bench_.run_alone(text, limits)
                                          : bench_.run(text, limits, with_tensors);
    }
    // The notes of a worker that died would pass for those of a clean run.
    if (again.failure || again.was_stopped) again.notes.clear();
    if (care.keeps_access && again.finding && !probe(*again.finding).is_of_memory()) return Trial();
    return Trial{std::move(again.finding), std::move(again.notes)};
  };
  const double seconds = seconds_for(effort);
  const bool is_slow = bench_.compiles_slowly();
  const Trials trials{run, [&] { return should_stop_() || watch_.seconds() > seconds; }, is_slow};
  last_second_ = seconds + (is_slow ? kSecondsToFinishCompile : kSecondsToFinish);
  const auto lift = [](double* second) { *second = HUGE_VAL; };
  const std::unique_ptr<double, decltype(lift)> until_the_end(&last_second_, lift);
  return fuzzer_.target == "programs" && !has_unknown_op(finding.input)
             ? fuzz::reduce(finding, trials)
             : without_spare_lines(finding, trials);
}

Rate Triage::measure(const Finding& finding, long runs) {
  const Wish wish(bench_, finding);
  const Stopwatch watch;
  Rate rate;
  while (rate.runs < runs && (rate.runs == 0 || watch.seconds() < kSecondsForARate)) {
    const Replay again = bench_.run_alone(finding.input, limits_);
    if (again.was_stopped) break;
    ++rate.runs;
    if (shows_again(finding, again)) ++rate.failed;
  }
  return rate;
}

const Grading& Triage::probe(const Finding& finding) {
  if (probed_.size() == kMostProbed) probed_.clear();
  const auto [entry, is_new] = probed_.try_emplace(finding.input);
  if (is_new) entry->second = probe_memory(finding, bench_, hasty_limits(finding));
  return entry->second;
}

Grading Triage::grading_of(std::span<const Finding> steps) {
  const Finding& finding = steps.back();
  if (const Grading& access = probe(finding); access.is_of_memory()) return access;
  return grade_by_program(steps, [&](const Program& program) {
    // A parser's input may be a program, but then its very text matters.
    if (fuzzer_.target != "programs") return true;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const Replay again = bench_.run(print_program(program), hasty_limits(finding));
      // Only a run that passes shows that the finding is marginal.
      if (again.was_stopped || again.failure) return true;
      if (again.finding) return severity_of(*again.finding) != Severity::marginal;
    }
    return false;
  });
}

void Triage::grade(Bug& bug) { bug.identity.sign.grading = grading_of({&bug.finding, 1}); }

const Finding* Triage::step_with_access(const Reduction& reduction) {
  const Finding& reduced = reduction.steps.back();
  if (fuzzer_.target != "programs" || !is_of_elements(reduced.kind)) return nullptr;
  // An op that has been dropped since may have a bug of its own.
  const auto ops_in = [](const Finding& step) {
    return std::ranges::count_if(parse_program(step.input), [](const Instruction& line) {
      return role_of(line) == Role::compute && find_op(line.op)->family != Family::views;
    });
  };
  const Finding& first = *std::ranges::find(reduction.steps, ops_in(reduced), ops_in);
  return &first != &reduced && !probe(reduced).is_of_memory() && probe(first).is_of_memory()
             ? &first
             : nullptr;
}

std::optional<Bug> Triage::identify(const std::string& program, std::string_view title,
                                    bool probes) {
  const Limits limits = hasty_limits({.kind = title.ends_with(": hang") ? Kind::hang : Kind::none});
  const auto shows = [&](const Replay& again) {
    return again.finding && again.finding->title().starts_with(title);
  };
  const Ways ways = bench_.keep_to({});
  const auto restore = [ways](Bench* bench) { bench->keep_to(ways); };
  const std::unique_ptr<Bench, decltype(restore)> until_the_end(&bench_, restore);
  Replay again = bench_.run(program, limits);
  // What a stray access does depends on what has run before it.
  if (again.finding && !shows(again)) again = bench_.run_alone(program, limits);
  if (!shows(again)) return std::nullopt;
  Effort effort = for_the_title();
  effort.grades = false;
  const Stopwatch watch = watch_;
  std::vector<Bug> bugs = diagnose(*again.finding, effort);
  watch_ = watch;
  if (bugs.empty()) return std::nullopt;
  if (probes) bugs.back().identity.sign.grading = probe(bugs.back().finding);
  return std::move(bugs.back());
}

void Triage::look_up(Bug& bug) {
  if (catalog_ == nullptr || !bug.catalog.name.empty()) return;
  bug.catalog =
      catalog_->find(bug, [this](const std::string& program, std::string_view title, bool probes) {
        return identify(program, title, probes);
      });
}

void Triage::add_stack(Bug& bug) {
  const bool is_death = bug.finding.kind == Kind::crash || bug.finding.kind == Kind::sanitizer;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    Replay again = is_death ? replay(fuzzer_, bug.finding.input, limits_, should_stop_)
                            : bench_.run_alone(bug.finding.input, hasty_limits(bug.finding), true);
    if (again.was_stopped || has_stalled(again)) return;
    if (!shows_again(bug.finding, again)) continue;
    bug.notes = std::move(again.notes);
    if (!is_death) return;
    again.finding->cost = bug.finding.cost;
    bug.finding = *std::move(again.finding);
    bug.log = std::move(again.log);
    return;
  }
}

std::vector<Bug> Triage::diagnose(const Finding& finding, const Effort& effort) {
  const Wish wish(bench_, finding);
  const Limits limits = is_hang(finding) ? hasty_limits(finding) : limits_;
  if (const auto serial =
          fuzzer_.target == "programs" ? on_one_thread(finding.input) : std::nullopt) {
    if (const Replay plainer = bench_.run_alone(*serial, limits); plainer.finding)
      return diagnose(*plainer.finding, effort);
  }
  Care care;
  bench_.keep_to(ways_to_reduce(finding));
  Replay again = bench_.run(finding.input, limits);
  for (int attempt = 0;
       attempt < kTries && !again.finding && !again.rejection && !has_stalled(again); ++attempt) {
    care = {true, attempt == 0 ? 1 : kTries};
    again = bench_.run_alone(finding.input, limits);
  }
  bench_.keep_to({});
  if (!again.finding) return {};
  if (fuzzer_.target == "programs" && has_unknown_op(finding.input)) {
    watch_ = Stopwatch();
    const Finding shorter = reduce(*again.finding, effort, care).steps.back();
    if (!has_unknown_op(shorter.input)) return diagnose(shorter, effort);
    Bug bug = unexamined(shorter);
    bug.finding.details.push_back(
        {"note", "only whole lines were taken out, since it needs an op that this strain lacks"});
    bug.rate = measure(bug.finding, effort.runs);
    return {std::move(bug)};
  }
  // The finding that was given may have symbols in its stack.
  Finding seen =
      shows_again(finding, again) && finding.line == again.finding->line ? finding : *again.finding;
  for (int attempt = 0; attempt < kTries && seen.kind == Kind::sanitizer && seen.site.empty();
       ++attempt) {
    const std::optional<Finding> with_symbols =
        replay(fuzzer_, seen.input, limits_, should_stop_).finding;
    if (!with_symbols || with_symbols->kind != Kind::sanitizer) continue;
    seen = *with_symbols;
    break;
  }
  // TSan does not see a race in every run.
  if (seen.kind == Kind::sanitizer && seen.site.empty() && shows_again(finding, again))
    seen.site = finding.site;
  // UBSan reports a site only once in a process.
  care.alone =
      care.alone || Symptom(seen).is_heap_corruption || seen.kind == Kind::undefined_behaviour;
  const Wish as_seen(bench_, seen);
  std::vector<Bug> bugs;
  watch_ = Stopwatch();
  bench_.keep_to(ways_to_reduce(seen));
  diagnose(seen, effort, care, bugs);
  bench_.keep_to({});
  return bugs;
}

void Triage::diagnose(const Finding& finding, const Effort& effort, Care care,
                      std::vector<Bug>& bugs) {
  Reduction reduction = reduce(finding, effort, care);
  // A wrong index lands outside its tensor in one program, and on another element in a smaller one.
  if (const Finding* step =
          reduction.is_complete && effort.grades ? step_with_access(reduction) : nullptr) {
    Reduction second = reduce(*step, effort, {care.alone, care.tries, true});
    if (second.is_complete) reduction = std::move(second);
  }
  const bool has_time = watch_.seconds() < seconds_for(effort);
  if (reduction.plainer && bugs.empty() && has_time) diagnose(*reduction.plainer, effort, {}, bugs);
  Bug bug{reduction.steps.back(), reduction.identity, reduction.needs, {}, reduction.is_complete};
  bug.in_other_ops = reduction.in_other_ops;
  const auto price = [&] {
    const std::string& input = bug.finding.input;
    bug.finding.cost =
        fuzzer_.target == "programs" ? cost_of(parse_program(input)) : std::ssize(input);
  };
  price();
  if (effort.grades) {
    bug.identity.sign.grading = grading_of(reduction.steps);
    bug.identity.title = title_of(bug.identity);
    look_up(bug);
  }
  if (effort.is_wanted(bug)) {
    bug.rate = measure(bug.finding, effort.runs);
    if (bug.rate.failed < bug.rate.runs && !is_hang(finding) && care.tries == 1 &&
        (has_time || bug.rate.failed == 0)) {
      // It failed for what had run before it, or by a chance that has also misled the reduction.
      const bool is_lost = bug.rate.failed == 0;
      // The bench has no symbols.
      bug.finding.site = finding.site;
      return diagnose(is_lost ? finding : bug.finding, effort,
                      {true, is_lost && !care.alone ? 1 : kTries}, bugs);
    }
    // A call that is slow, and not endless, has been reduced until it no longer reaches the limit.
    for (std::size_t step = reduction.steps.size() - 1;
         bug.rate.runs > 0 && bug.rate.failed == 0 && step > 0;) {
      bug.finding = reduction.steps[step /= 2];
      bug.needs.clear();
      bug.rate = measure(bug.finding, effort.runs);
      price();
    }
    // It was slow for the load on the machine, and is not now.
    if (is_hang(finding) && bug.rate.runs > 0 && bug.rate.failed == 0) return;
    add_stack(bug);
  }
  bugs.push_back(std::move(bug));
}

}  // namespace strain::fuzz
