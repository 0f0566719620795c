#include "fuzz/selftest/script/explored_target.h"

#include <cstdlib>
#include <set>
#include <stdexcept>

#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/selftest/script/edits.h"
#include "strain/explore/explore.h"

namespace strain::fuzz {
namespace {

Grammar with_interleaving(Grammar grammar) {
  grammar.push_back({.name = "switch",
                     .fields = {integer_field("after", 0, 0, 400, {0, 2, 5, 8, 11, 14, 20, 40}),
                                integer_field("to", 1, 1, 7, {1, 2})}});
  grammar.push_back({.name = "shuffle",
                     .fields = {integer_field("decisions", 1000, 1, 2000, {30, 100, 300, 1000}),
                                integer_field("one_in", 4, 1, 32, {2, 4, 8, 16}),
                                integer_field("seed", 0, 0, 999'999)},
                     .most = 4,
                     .is_staple = true});
  return grammar;
}

/// Takes the interleaving out of `script`, as the bytes that `explore::follow` wants.
std::vector<std::uint8_t> take_choices(Program& script) {
  std::vector<std::uint8_t> choices;
  std::erase_if(script, [&](const Instruction& line) {
    const Arguments fields = fields_of(line);
    if (line.op == "switch") {
      choices.resize(choices.size() + fields.integer("after"));
      choices.push_back(fields.integer("to"));
    } else if (line.op == "shuffle") {
      Random random(fields.integer("seed"));
      const std::int64_t one_in = fields.integer("one_in");
      for (std::int64_t left = fields.integer("decisions"); left > 0; --left) {
        choices.push_back(random.below(one_in) == 0 ? random.below(256) : 0);
      }
    }
    return line.op == "switch" || line.op == "shuffle";
  });
  return choices;
}

Kind kind_of(explore::FailureKind kind) {
  using enum explore::FailureKind;
  if (kind == kDeadlock || kind == kLostWakeup || kind == kLivelock) return Kind::deadlock;
  return kind == kDeadObject || kind == kMisuse ? Kind::sync_misuse : Kind::exception;
}

/// Which thread it was differs between occurrences.
std::string title_of(const explore::Failure& failure) {
  std::vector<std::string_view> words = split(failure.message, ' ');
  for (std::string_view& word : words) {
    if (word.size() == 1 && word[0] >= 'A' && word[0] <= 'Z') word = "a thread";
  }
  return std::string(to_string(failure.kind)) + ": " + constant_part(joined(words, " "));
}

bool is_free_running() {
  const char* setting = std::getenv("STRAIN_FREE_RUNNING");
  const std::string_view text = trimmed(setting == nullptr ? "" : setting);
  if (text.empty() || text == "0" || text == "1") return text == "1";
  throw std::runtime_error("STRAIN_FREE_RUNNING must be 0 or 1");
}

class ExploredTarget final : public Target {
 public:
  ExploredTarget(Host& host, std::string name, Grammar grammar, Workload workload)
      : host_(host),
        name_(std::move(name)),
        grammar_(with_interleaving(std::move(grammar))),
        workload_(workload) {}

  TargetInfo info() const override { return {name_, "native", STRAIN_VERSION}; }

  std::optional<Finding> run(std::string_view input) override {
    std::optional<Finding> finding = judge(input, false);
    // Simplifying a trace takes hundreds of runs, which a bug that keeps coming back is not worth.
    if (!finding || !titles_.insert(finding->title()).second) return finding;
    return judge(input, true).value_or(*finding);
  }

  std::optional<Finding> replay(std::string_view input) override {
    host_.send(Suspect{{.details = {{"script", print_program(load_script(input, grammar_))}}}});
    return run(input);
  }

  Finding shrink(const Finding& finding) override {
    Finding best = finding;
    shrink_script(load_script(finding.input, grammar_), grammar_, [&](const Program& smaller) {
      const std::string text = print_program(smaller);
      host_.status.input.set(text);
      host_.status.heartbeat.add();
      const std::optional<Finding> again = judge(text, false);
      if (!again || again->title() != finding.title()) return false;
      best = *again;
      return true;
    });
    host_.status.input.set(best.input);
    const std::optional<Finding> traced = judge(best.input, true);
    return traced && traced->title() == best.title() ? *traced : best;
  }

  std::optional<std::string> mutate(std::string_view input, Random& random) override {
    return print_program(mutate_script(script_or_nothing(input), grammar_, random));
  }

  std::optional<std::string> cross(std::string_view first, std::string_view second,
                                   Random& random) override {
    if (random.percent(70)) return mutate(first, random);
    return print_program(
        cross_scripts(script_or_nothing(first), script_or_nothing(second), grammar_, random));
  }

 private:
  Program script_or_nothing(std::string_view input) const {
    try {
      return load_script(input, grammar_);
    } catch (const ProgramError&) {
      return {};
    }
  }

  std::optional<explore::Failure> execute(const Program& script, Referee& referee,
                                          std::size_t shrink_attempts) const {
    Program work = with_usual_fields(script, grammar_);
    const std::vector<std::uint8_t> choices = take_choices(work);
    host_.status.instructions.add(work.size());
    if (is_explored_) {
      return explore::follow(choices, [&] { workload_(work, referee); },
                             {.spurious_wakeups = 8,
                              .max_steps = 2'000'000,
                              .shrink_attempts = shrink_attempts})
          .failure;
    }
    try {
      workload_(work, referee);
    } catch (const std::exception& error) {
      return explore::Failure{explore::FailureKind::kException, error.what(), "", ""};
    }
    return std::nullopt;
  }

  std::optional<Finding> judge(std::string_view input, bool simplifies_trace) const {
    const Program script = load_script(input, grammar_);
    Referee referee(is_explored_);
    const auto failure = execute(script, referee, simplifies_trace ? 300 : 0);
    if (!failure && !referee.first()) return std::nullopt;

    Finding finding;
    if (referee.first() && (!failure || failure->kind == explore::FailureKind::kCheck)) {
      const Referee::Breach& breach = *referee.first();
      finding = {.kind = breach.kind, .what = breach.what, .line = breach.line};
      for (const Instruction& line : script) {
        if (line.line == breach.line) finding.source = print_instruction(line);
      }
      if (!breach.detail.empty()) finding.details.push_back({"detail", breach.detail});
    } else {
      finding = {.kind = kind_of(failure->kind),
                 .what = title_of(*failure),
                 .details = {{"message", failure->message}}};
    }
    finding.details.push_back({"script", print_program(script)});
    if (failure && is_explored_) {
      finding.details.push_back({"trace", failure->trace});
      finding.details.push_back({"token", failure->token});
    }
    finding.input = input;
    finding.cost = std::ssize(input);
    return finding;
  }

  Host& host_;
  std::string name_;
  Grammar grammar_;
  Workload workload_;
  bool is_explored_ = !is_free_running();
  std::set<std::string> titles_;
};

}  // namespace

void Referee::report(const Breach& breach) {
  {
    const std::lock_guard lock(mutex_);
    if (!first_) first_ = breach;
  }
  if (is_explored_) explore::detail::fail_check(breach.what);
}

std::unique_ptr<Target> make_explored_target(Host& host, std::string name, Grammar grammar,
                                             Workload workload) {
  if (!host.ops.empty()) throw std::runtime_error("--ops is for the programs target alone");
  return std::make_unique<ExploredTarget>(host, std::move(name), std::move(grammar), workload);
}

}  // namespace strain::fuzz
