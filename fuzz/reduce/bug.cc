#include "fuzz/reduce/bug.h"

#include <fmt/core.h>

#include <limits>

#include "fuzz/program/text.h"

namespace strain::fuzz {

Bug unexamined(Finding finding, std::string log) {
  Identity identity{{}, sign_of(finding, finding)};
  identity.title = title_of(identity);
  finding.cost = std::numeric_limits<long>::max();
  return {.finding = std::move(finding), .identity = std::move(identity), .log = std::move(log)};
}

Finding with_triage_details(const Bug& bug) {
  constexpr std::string_view kNeeds = "needs ";
  Finding finding = bug.finding;
  for (const std::string& sentence : bug.needs)
    finding.details.push_back(
        {"needs", sentence.starts_with(kNeeds) ? sentence.substr(kNeeds.size()) : sentence});
  if (bug.identity.ops.size() > 1)
    finding.details.push_back({"ops", joined(bug.identity.ops, ", ")});
  if (bug.rate.runs > 0)
    finding.details.push_back(
        {"rate", fmt::format("{} of {} runs", bug.rate.failed, bug.rate.runs)});
  return finding;
}

}  // namespace strain::fuzz
