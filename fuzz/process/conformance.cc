#include "fuzz/process/conformance.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "fuzz/process/death.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Verdict = Check::Verdict;

/// Fewer samples than this prove nothing about an attribute.
constexpr int kLeastWithTrait = 2;

std::string advice_for(std::string_view subject, const Finding& finding) {
  const Kind kind = finding.kind;
  if (subject == Sample::kTensors)
    return "wrap must borrow the buffer with its strides and offset, counted in elements, and "
           "describe must give them back; a copy hides bugs";
  if (subject == Sample::kInvalid) {
    if (kind == Kind::accepted_invalid)
      return "if the engine does not promise PyTorch's refusals, clear Contract::refuses_invalid";
    if (kind == Kind::internal_error)
      return "classify must give Failure::Kind::refusal for the engine's own errors";
    return "if the engine leaves these checks to its callers, clear Contract::survives_invalid";
  }
  if (kind == Kind::wrong_alias)
    return "if the engine's views may be copies, or its results may share memory, clear "
           "Contract::has_views";
  if (kind == Kind::wrong_dtype)
    return "check the dtype that describe gives, or convert the operands to Call::compute";
  if (is_error(kind)) return "check the arguments, and throw Unsupported for what the engine lacks";
  if (kind == Kind::lost_precision || finding.what == kInaccurateValue)
    return "declare the accuracy that the engine documents, in its Contract";
  if (subject == Sample::kGradients)
    return "check backward and grad, and that wrap honours requires_grad";
  if (subject.starts_with("dtype "))
    return "check which of the engine's dtypes this one is mapped to";
  return "check which function it calls, and the order and meaning of the arguments";
}

/// An attribute that every failing sample has, and that most samples fail with; or empty.
std::string trait_to_blame(const std::vector<const SampleRun*>& trials, int failed, Kind kind) {
  std::map<std::string, std::pair<int, int>> ran_and_failed;
  for (const SampleRun* trial : trials) {
    for (const std::string& trait : trial->sample.traits) {
      ran_and_failed[trait].first += trial->ran() ? 1 : 0;
      ran_and_failed[trait].second += trial->finding ? 1 : 0;
    }
  }
  const auto ran = std::ranges::count_if(trials, &SampleRun::ran);
  for (const auto& [trait, counts] : ran_and_failed) {
    // An attribute that is dropped or misread gives another result, and no crash.
    if (is_death(kind)) break;
    // A result of the right dtype shows that the attribute arrived.
    if (trait.starts_with("dtype=") && kind != Kind::wrong_dtype) continue;
    if (counts.second == failed && failed >= kLeastWithTrait && 2 * failed > counts.first &&
        counts.first < ran)
      return trait;
  }
  return "";
}

Check judge(const std::string& subject, const std::vector<const SampleRun*>& trials) {
  Check check{subject};
  for (const SampleRun* trial : trials) {
    check.ran += trial->ran() ? 1 : 0;
    if (!trial->finding) continue;
    ++check.failed;
    if (check.finding && check.finding->input.size() <= trial->sample.program.size()) continue;
    check.finding = trial->finding;
    check.finding->input = trial->sample.program;
  }
  if (check.ran == 0) {
    check.verdict = Verdict::never_ran;
    check.advice = trials.front()->note.why;
  } else if (check.failed > 0) {
    const std::string trait = trait_to_blame(trials, check.failed, check.finding->kind);
    const bool is_most = 2 * check.failed > check.ran || subject == Sample::kTensors;
    check.verdict = is_most || !trait.empty() ? Verdict::adapter : Verdict::engine;
    if (is_most) check.advice = advice_for(subject, *check.finding);
    if (!trait.empty())
      check.advice =
          fmt::format("only calls with {} fail: check that it reaches the engine", trait);
  }
  return check;
}

std::string render(const Check& check, std::string_view engine) {
  if (check.verdict == Verdict::never_ran) {
    return fmt::format("{}: never ran, as the adapter calls every sample unsupported{}{}\n\n",
                       check.subject, check.advice.empty() ? "" : ": ", check.advice);
  }
  Finding finding = *check.finding;
  finding.details.insert(finding.details.begin(), {"finding", finding.title()});
  const std::string title =
      fmt::format("{}: {} of {} plain calls fail, so {}", check.subject, check.failed, check.ran,
                  check.verdict == Verdict::adapter ? "the adapter is most likely at fault"
                                                    : "this is more likely a bug in the engine");
  finding.details.push_back({"program", finding.input});
  if (!check.advice.empty()) finding.details.push_back({"fix", check.advice});
  return render(finding, engine, "", title) + "\n";
}

}  // namespace

std::vector<SampleRun> run_samples(const Fuzzer& fuzzer, const Limits& limits) {
  std::vector<SampleRun> trials;
  bool is_done = false;
  const auto on_message = [&](Message message) {
    if (auto* sample = std::get_if<Sample>(&message)) trials.push_back({std::move(*sample)});
    is_done = is_done || std::holds_alternative<Done>(message);
    if (trials.empty()) return;
    if (auto* finding = std::get_if<Finding>(&message)) trials.back().finding = std::move(*finding);
    if (auto* note = std::get_if<LineNote>(&message)) trials.back().note = std::move(*note);
  };
  while (!is_done) {
    const std::size_t before = trials.size();
    const int first = trials.empty() ? 0 : trials.back().sample.index + 1;
    const SharedStatus status;
    const Ending ending = run_worker(
        {fuzzer.command({fmt::format("--conform={}", first), "-runs=0"}), {}, limits, on_message},
        status);
    if (is_done) break;
    if (trials.size() == before) {
      throw std::runtime_error(fmt::format("{} ended between two samples:\n{}",
                                           fuzzer.path.string(), trimmed(ending.log)));
    }
    trials.back().finding =
        explain_death(ending, limits, true, {.op = std::string(status->op.get())}).finding;
  }
  return trials;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames = {"passed", "never-ran", "engine", "adapter"};
  return kNames[static_cast<std::size_t>(verdict)];
}

bool Conformance::conforms() const {
  return std::ranges::count(checks, Verdict::adapter, &Check::verdict) == 0;
}

Conformance check_conformance(const Fuzzer& fuzzer, const Limits& limits) {
  if (fuzzer.target != "programs")
    throw std::runtime_error("only the target 'programs' has an adapter to check");
  Conformance conformance{fuzzer, describe(fuzzer)};
  const std::vector<SampleRun> trials = run_samples(fuzzer, limits);
  std::vector<std::string> subjects;
  std::map<std::string, std::vector<const SampleRun*>> by_subject;
  for (const SampleRun& trial : trials) {
    if (!by_subject.contains(trial.sample.subject)) subjects.push_back(trial.sample.subject);
    by_subject[trial.sample.subject].push_back(&trial);
  }
  // An op that is mapped wrongly fails again among the samples of its dtype, and says nothing of
  // that.
  std::set<std::string> blamed_ops;
  for (const std::string& subject : subjects) {
    std::vector<const SampleRun*>& left = by_subject[subject];
    std::erase_if(left, [&](const SampleRun* trial) {
      return subject.starts_with("dtype ") && trial->finding &&
             blamed_ops.contains(trial->finding->op);
    });
    if (left.empty()) continue;
    const Check& check = conformance.checks.emplace_back(judge(subject, left));
    if (check.verdict == Verdict::adapter && !subject.starts_with("dtype "))
      blamed_ops.insert(check.finding->op);
    // Every other sample would fail for the same reason.
    if (subject == Sample::kTensors && check.verdict == Verdict::adapter) break;
  }
  const auto has_called = [](const Check& check) {
    return check.subject != Sample::kTensors && check.ran > 0;
  };
  if (conformance.conforms() && std::ranges::none_of(conformance.checks, has_called))
    throw std::runtime_error("nothing was checked, as the adapter calls every op unsupported");
  return conformance;
}

std::string render(const Conformance& conformance) {
  const std::string engine = label_of(conformance.info);
  std::string text;
  int ran = 0;
  for (const Check& check : conformance.checks) {
    ran += check.ran;
    if (check.verdict != Verdict::passed) text += render(check, engine);
  }
  return printable(fmt::format("{}{}: the adapter {}, on {} plain calls\n", text, engine,
                               conformance.conforms() ? "conforms" : "does not conform", ran));
}

}  // namespace strain::fuzz
