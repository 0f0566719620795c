#include "fuzz/trace/events.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace strain::fuzz::trace {
namespace {

using Json = nlohmann::json;

Line line_in(const Json& line) {
  return {line.at("file"),   line.at("line"),          line.at("place"),
          line.at("source"), line.value("within", ""), line.value("why", "")};
}

Blame blame_in(const Json& told) {
  Blame blame{.kind = told.at("kind"),
              .title = told.at("title"),
              .error = told.at("error"),
              .why = told.at("why"),
              .fix = told.at("fix")};
  if (!told.at("failed").is_null()) blame.failed = line_in(told["failed"]);
  if (!told.at("cause").is_null()) blame.cause = line_in(told["cause"]);
  for (const Json& line : told.at("others")) blame.others.push_back(line_in(line));
  for (const Json& hop : told.at("tensors"))
    blame.tensors.push_back({hop.at("place"), hop.at("op"), hop.at("tensor")});
  return blame;
}

Call call_in(const Json& call) {
  return {call.at("op"),       call.at("place"),   call.at("is_gradient"), call.at("is_on_cuda"),
          call.at("elements"), call.at("program"), call.at("with_data")};
}

}  // namespace

Events read_events(const std::filesystem::path& file) {
  Events events;
  std::vector<std::pair<std::string, Blame>> named;
  std::set<std::string> withdrawn;
  std::set<std::string> programs;
  std::ifstream lines(file);
  // A line without its end is that of a process which was killed as it wrote.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const Json event = Json::parse(line);
    if (event.contains("python") && events.python.empty()) events.python = event["python"];
    if (event.contains("finding"))
      named.emplace_back(event.value("name", ""), blame_in(event["finding"]));
    if (event.contains("withdrawn")) withdrawn.insert(event["withdrawn"].get<std::string>());
    if (event.contains("failure")) events.failures.push_back(blame_in(event["failure"]));
    if (event.contains("suspect")) events.suspects.push_back(blame_in(event["suspect"]));
    if (event.contains("error")) events.errors.push_back(event["error"]);
    if (event.contains("lacking")) ++events.lacking[event["lacking"]];
    if (event.contains("most_calls")) events.most_calls = event["most_calls"];
    // Each of a DataLoader's workers makes the same calls.
    if (event.contains("call") &&
        programs.insert(event["call"].at("program").get<std::string>()).second)
      events.calls.push_back(call_in(event["call"]));
  }
  for (auto& [name, blame] : named)
    (withdrawn.contains(name) ? events.withdrawn : events.findings).push_back(std::move(blame));
  return events;
}

}  // namespace strain::fuzz::trace
