#include "repro/runner/cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "fuzz/program/json_text.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kCaseFormat = 1;

void require(bool condition, const std::string& cause) {
  if (!condition) throw std::runtime_error(cause);
}

/// A misspelt key would otherwise switch a check off without a word.
void require_known_keys(const Json& object, const std::vector<std::string_view>& keys) {
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    require(std::count(keys.begin(), keys.end(), key) > 0,
            fmt::format("the key '{}' is unknown{}", key, suggestion(key, keys)));
  }
}

/// An empty list or phrase would be found in any output.
Phrases phrases_at(const Json& object, const std::string& key) {
  auto phrases = object.at(key).get<Phrases>();
  require(!phrases.empty() && std::count(phrases.begin(), phrases.end(), "") == 0,
          fmt::format("'{}' needs at least one entry, and no empty one", key));
  return phrases;
}

CaseCheck check_of(const Json& value) {
  require_known_keys(
      value, {"patch", "sanitizer", "scenario", "symptoms", "hardened", "refused", "neighbours"});
  CaseCheck check;
  value.at("patch").get_to(check.patch);
  value.at("sanitizer").get_to(check.sanitizer);
  value.at("scenario").get_to(check.scenario);
  check.symptoms = phrases_at(value, "symptoms");
  check.hardened = phrases_at(value, "hardened");
  check.refused = value.value("refused", false);
  check.neighbours = phrases_at(value, "neighbours");
  return check;
}

CaseProgram program_of(const Json& value) {
  require_known_keys(value, {"file", "engines"});
  CaseProgram program;
  value.at("file").get_to(program.file);
  const Json& engines = value.at("engines");
  for (const auto& [engine, phrases] : engines.get_ref<const Json::object_t&>()) {
    program.engines[engine] = phrases_at(engines, engine);
  }
  return program;
}

Json with_runs(Json value, const std::vector<CaseRun>& runs) {
  value["passed"] = all_as_expected(runs);
  value["runs"] = Json::array();
  for (const CaseRun& run : runs) {
    value["runs"].push_back({{"role", run.role},
                             {"command", run.command.empty() ? Json() : Json(run.command)},
                             {"output", run.output},
                             {"problem", run.problem.empty() ? Json() : Json(run.problem)}});
  }
  return value;
}

Json of_case(const CaseResult& result) {
  Json value = {{"name", result.name},
                {"passed", all_as_expected(result.all_runs())},
                {"checks", Json::array()},
                {"programs", Json::array()}};
  for (const auto& [check, runs] : result.checks) {
    value["checks"].push_back(with_runs({{"patch", check.patch},
                                         {"sanitizer", check.sanitizer},
                                         {"scenario", check.scenario},
                                         {"symptoms", check.symptoms},
                                         {"hardened", check.hardened}},
                                        runs));
  }
  for (const auto& [file, runs] : result.programs) {
    value["programs"].push_back(with_runs({{"file", file}}, runs));
  }
  return value;
}

}  // namespace

Case parse_case(std::string_view text) try {
  // Copying or comparing a JSON value recurses, so its depth needs a limit.
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    require(depth < 16, "the values are nested too deeply");
    return true;
  };
  const Json value = Json::parse(plain_text(text), limit_depth);
  require(value.at("format") == kCaseFormat, "this Strain reads cases of format 1 only");
  require_known_keys(value, {"format", "checks", "programs"});
  Case parsed;
  for (const Json& check : value.at("checks")) parsed.checks.push_back(check_of(check));
  for (const Json& program : value.value("programs", Json::array())) {
    parsed.programs.push_back(program_of(program));
  }
  require(!parsed.checks.empty(), "a case needs at least one check");
  return parsed;
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  throw std::runtime_error(std::string(message.substr(message.find(' ') + 1)));
}

std::vector<CaseRun> CaseResult::all_runs() const {
  std::vector<CaseRun> all;
  for (const auto& [check, runs] : checks) all.insert(all.end(), runs.begin(), runs.end());
  for (const auto& [file, runs] : programs) all.insert(all.end(), runs.begin(), runs.end());
  return all;
}

bool all_as_expected(const std::vector<CaseRun>& runs) {
  return std::all_of(runs.begin(), runs.end(),
                     [](const CaseRun& run) { return run.problem.empty(); });
}

std::string json_of(const std::vector<CaseResult>& results) {
  Json value = {{"format", kJsonFormat}, {"cases", Json::array()}};
  for (const CaseResult& result : results) value["cases"].push_back(of_case(result));
  return json_text(value);
}

}  // namespace strain::fuzz
