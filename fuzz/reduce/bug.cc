#include "fuzz/reduce/bug.h"

#include <fmt/core.h>

#include <limits>

#include "fuzz/program/text.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {

Bug unexamined(Finding finding, std::string log) {
  if (finding.op == kWholeProgram && finding.last_op.empty()) {
    if (const std::optional<Survey> seen = survey(finding)) finding.last_op = seen->op->spelling();
  }
  Identity identity{{}, sign_of(finding, finding)};
  identity.title = title_of(identity);
  finding.cost = std::numeric_limits<long>::max();
  return {.finding = std::move(finding), .identity = std::move(identity), .log = std::move(log)};
}

std::vector<Detail> heading_of(const Bug& bug) {
  std::vector<Detail> heading = {{"severity", describe_severity(bug.identity.sign)}};
  if (bug.catalog.name.empty()) return heading;
  heading.push_back({"catalog", bug.catalog.name + ": " + bug.catalog.bug});
  heading.push_back({"upstream", bug.catalog.upstream});
  return heading;
}

Finding with_triage_details(const Bug& bug) {
  constexpr std::string_view kNeeds = "needs ";
  Finding finding = bug.finding;
  for (const std::string& sentence : bug.needs)
    finding.details.push_back(
        {"needs", sentence.starts_with(kNeeds) ? sentence.substr(kNeeds.size()) : sentence});
  if (bug.identity.ops.size() > 1 && is_tied_to_its_op(bug.identity))
    finding.details.push_back({"ops", joined(bug.identity.ops, ", ")});
  if (bug.rate.runs > 0)
    finding.details.push_back(
        {"rate", fmt::format("{} of {} runs", bug.rate.failed, bug.rate.runs)});
  return finding;
}

std::string render(const Bug& bug, std::string_view engine, std::string_view replay) {
  return render(with_triage_details(bug), engine, replay, bug.identity.title, heading_of(bug));
}

}  // namespace strain::fuzz
