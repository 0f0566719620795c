#include <nlohmann/json.hpp>

#include "fuzz/program/json_text.h"
#include "sanitizers/run/render.h"

namespace strain::fuzz::run {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kVerdicts = {"clean", "idle", "found", "incomplete", "interrupted"};
constexpr std::array kStates = {"off", "idle", "active", "blind"};
constexpr std::array kEnds = {"exited", "signalled", "timed-out", "deadlocked", "stopped"};
constexpr std::array kComparisons = {"off", "same", "differs", "unsteady", "empty", "uncompared"};

template <typename Names, typename Enum>
const char* name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

Json of_stack(const Stack& stack) {
  Json frames = Json::array();
  for (const Frame& frame : stack.frames) {
    frames.push_back({{"function", frame.function},
                      {"file", frame.file},
                      {"line", frame.line},
                      {"module", frame.address.module},
                      {"offset", frame.address.offset}});
  }
  const Frame* own = own_frame(stack.frames);
  return {{"label", stack.label},
          {"own", own == nullptr ? Json() : frames[own - stack.frames.data()]},
          {"frames", frames}};
}

Json of_report(const Report& report) {
  Json details = Json::array();
  for (const Detail& detail : report.details)
    details.push_back({{"label", detail.label}, {"text", detail.text}});
  Json stacks = Json::array();
  for (const Stack& stack : report.stacks) stacks.push_back(of_stack(stack));
  return {{"checker", report.checker}, {"kind", report.kind}, {"title", report.title},
          {"details", details},        {"stacks", stacks},    {"replay", report.replay},
          {"trace", report.trace}};
}

Json of_comparison(const Comparison& output) {
  const auto text = [](const std::optional<std::string>& line) {
    return line ? Json(*line) : Json();
  };
  Json variation;
  if (const std::optional<Difference>& at = output.variation)
    variation = {{"line", at->line}, {"first", text(at->first)}, {"later", text(at->later)}};
  return {{"state", name_in(kComparisons, output.state)},
          {"lines", output.lines},
          {"variation", variation}};
}

Json of_outcome(const Outcome& outcome) {
  return {
      {"end", name_in(kEnds, outcome.end)}, {"code", outcome.code}, {"seconds", outcome.seconds}};
}

}  // namespace

std::string json_of(const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const Report& report : diagnosis.findings) findings.push_back(of_report(report));
  Json undecided = Json::array();
  for (const Report& report : diagnosis.undecided) undecided.push_back(of_report(report));
  Json checkers;
  for (const Checker checker : {Checker::threads, Checker::device}) {
    checkers[name_in(preload::kCheckerNames, checker)] = {
        {"state", name_in(kStates, diagnosis.states[static_cast<std::size_t>(checker)])},
        {"calls", diagnosis.calls(checker)}};
  }
  Json unseen = Json::array();
  for (const Unseen& each : diagnosis.unseen)
    unseen.push_back({{"program", each.program}, {"reason", each.reason}});
  const Json value = {
      {"format", kJsonFormat},
      {"verdict", name_in(kVerdicts, diagnosis.verdict)},
      {"findings", findings},
      {"undecided", undecided},
      {"undisturbed", diagnosis.undisturbed ? of_outcome(*diagnosis.undisturbed) : Json()},
      {"runs", diagnosis.runs},
      {"failures", diagnosis.failing_seeds.size()},
      {"failing_seeds", diagnosis.failing_seeds},
      {"wake_ups", diagnosis.count(Counter::wake_ups)},
      {"delays", diagnosis.count(Counter::delays)},
      {"lone_delays", diagnosis.count(Counter::lone_delays)},
      {"output", of_comparison(diagnosis.output)},
      {"schedules", diagnosis.schedules},
      {"switches", diagnosis.count(Counter::switches)},
      {"exhausted", diagnosis.is_exhausted},
      {"escapes", diagnosis.escapes},
      {"driven_runs", diagnosis.driven_runs},
      {"programs", diagnosis.programs},
      {"checkers", checkers},
      {"unseen", unseen},
      {"gaps", diagnosis.gaps},
      {"notes", diagnosis.notes}};
  return json_text(value);
}

}  // namespace strain::fuzz::run
