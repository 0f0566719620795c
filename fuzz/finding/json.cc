#include "fuzz/finding/json.h"

#include "fuzz/finding/stored_title.h"

namespace strain::fuzz {
namespace {

constexpr std::array<std::string_view, 3> kAnswerNames = {"result", "result or refusal", "refusal"};
constexpr auto kBasisNames =
    std::to_array<std::string_view>({"", "stray-write", "stray-read", "uninitialised", "overlap",
                                     "huge-attribute", "edge-value", "few-ulps"});

/// Calls `visit` with the key and the value of each member that goes under "parts" as it is.
void each_part(auto& finding, const auto& visit) {
  visit("what", finding.what);
  visit("reason", finding.reason);
  visit("dtypes", finding.dtypes);
  visit("function", finding.function);
  visit("site", finding.site);
  visit("signal", finding.signal);
  visit("limit", finding.limit);
  visit("gradient", finding.blames_gradient);
  visit("whole", finding.in_whole_run);
  visit("way", finding.way);
  visit("cause", finding.cause_line);
  visit("tensor", finding.tensor);
  visit("stage", finding.stage);
  visit("filed_under", finding.filed_under);
  visit("partner", finding.partner);
  visit("last_op", finding.last_op);
}

}  // namespace

void to_json(Json& value, const Grading& grading) {
  value = {{"basis", kBasisNames[static_cast<std::size_t>(grading.basis)]},
           {"evidence", grading.evidence}};
}

void from_json(const Json& value, Grading& grading) {
  const auto name = value.at("basis").get<std::string>();
  const auto basis = std::ranges::find(kBasisNames, name);
  if (basis == kBasisNames.end())
    throw std::runtime_error("'" + name + "' is no basis of a severity");
  grading = {static_cast<Grading::Basis>(basis - kBasisNames.begin()), value.at("evidence")};
}

void to_json(Json& value, const Finding& finding) {
  value = {{"title", finding.title()},
           {"kind", name_of(finding.kind)},
           {"severity", name_of(severity_of(finding))}};
  to_json<Finding>(value, finding);
  if (!finding.stage.empty()) value["stage"] = finding.stage;
  if (!finding.filed_under.empty()) value["filed_under"] = finding.filed_under;
  Json& parts = value["parts"] = Json::object();
  each_part(finding, [&]<typename Member>(const char* key, const Member& member) {
    if (member != Member()) parts[key] = member;
  });
  if (finding.grading.basis != Grading::Basis::none) parts["grading"] = finding.grading;
  if (finding.subject) parts["subject"] = *finding.subject;
  if (finding.answer) parts["answer"] = kAnswerNames[static_cast<std::size_t>(*finding.answer)];
}

void from_json(const Json& value, Finding& finding) {
  const auto name = value.at("kind").get<std::string>();
  const std::optional<Kind> kind = kind_named(name);
  if (!kind) throw std::runtime_error("'" + name + "' is no kind of finding");
  finding.kind = *kind;
  from_json<Finding>(value, finding);
  // Where there is a `symptom`, the `title` is that of the reduced bug.
  if (!value.contains("parts"))
    return read_stored_title(value.value("symptom", value.at("title").get<std::string>()), finding);
  const Json& parts = value["parts"];
  each_part(finding, [&](const char* key, auto& member) {
    if (parts.contains(key)) parts[key].get_to(member);
  });
  if (parts.contains("grading")) finding.grading = parts["grading"].get<Grading>();
  if (parts.contains("subject")) finding.subject = parts["subject"].get<std::string>();
  const auto answer = std::ranges::find(kAnswerNames, parts.value("answer", ""));
  if (answer != kAnswerNames.end())
    finding.answer = static_cast<Answer>(answer - kAnswerNames.begin());
}

}  // namespace strain::fuzz
