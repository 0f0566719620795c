#include "fuzz/output/json.h"

#include <nlohmann/json.hpp>

#include "fuzz/program/json_text.h"
#include "fuzz/trace/trace.h"

namespace strain::fuzz::trace {
namespace {

using Json = nlohmann::ordered_json;

Json of_line(const std::optional<Line>& line) {
  if (!line) return {};
  Json value = {{"file", line->file}, {"line", line->line}, {"source", line->source}};
  if (!line->within.empty()) value["within"] = line->within;
  if (!line->why.empty()) value["why"] = line->why;
  return value;
}

Json of_blame(const Blame& blame) {
  Json value = {
      {"kind", blame.kind},    {"title", blame.title},          {"failed", of_line(blame.failed)},
      {"error", blame.error},  {"cause", of_line(blame.cause)}, {"why", blame.why},
      {"also", Json::array()}, {"tensors", Json::array()},      {"stacks", Json::object()},
      {"fix", blame.fix}};
  for (const Line& other : blame.others) value["also"].push_back(of_line(other));
  for (const Hop& hop : blame.tensors)
    value["tensors"].push_back({{"place", hop.place}, {"op", hop.op}, {"tensor", hop.tensor}});
  for (const CrashStack& stack : blame.stacks) value["stacks"][stack.label] = stack.frames;
  return value;
}

Json of_check(const Check& check) {
  Json bugs = Json::array();
  for (const MetBug& met : check.bugs) {
    const Json reduced = Json::parse(fuzz::json_of(met.bug, met.fuzzer));
    bugs.push_back({{"places", met.places},
                    {"finding", reduced.at("finding")},
                    {"program", reduced.at("program")}});
  }
  return {{"engine", check.engine},
          {"judged", check.judged},
          {"with_data", check.with_data},
          {"unjudged", check.unjudged},
          {"bugs", bugs}};
}

}  // namespace

std::string json_of(const Trace& trace) {
  Json findings = Json::array();
  for (const Blame& blame : trace.findings) findings.push_back(of_blame(blame));
  const bool has_exited = trace.outcome.end == run::Outcome::End::exited;
  return json_text(Json{{"format", kJsonFormat},
                        {"status", has_exited ? Json(trace.outcome.code) : Json()},
                        {"signal", has_exited ? Json() : Json(signal_name(trace.outcome.code))},
                        {"findings", findings},
                        {"check", trace.check ? of_check(*trace.check) : Json()},
                        {"notes", trace.notes},
                        {"problems", trace.problems}});
}

}  // namespace strain::fuzz::trace
