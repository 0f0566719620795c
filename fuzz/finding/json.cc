#include "fuzz/finding/json.h"

#include <nlohmann/json.hpp>

#include "fuzz/finding/stored_title.h"

namespace strain::fuzz {
namespace {

constexpr std::array<std::string_view, 3> kAnswerNames = {"result", "result or refusal", "refusal"};

// Each of these calls `visit` with the key and the member of every field.

void each_field(auto& finding, const auto& visit) {
  visit("op", finding.op);
  visit("dtype", finding.dtype);
  visit("line", finding.line);
  visit("source", finding.source);
}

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
}

void each_of_witness(auto& witness, const auto& visit) {
  visit("name", witness.name);
  visit("result", witness.result);
  visit("dtype", witness.dtype);
  visit("shape", witness.shape);
  visit("strides", witness.strides);
  visit("storage", witness.storage);
  visit("wrong", witness.wrong);
}

void each_of_element(auto& element, const auto& visit) {
  visit("index", element.index);
  visit("position", element.position);
  visit("low", element.low);
  visit("high", element.high);
  visit("got", element.got);
  visit("is_wrong", element.is_wrong);
}

auto writer_to(Json& value) {
  return [&](const char* key, const auto& member) { value[key] = member; };
}

auto reader_of(const Json& value) {
  return [&](const char* key, auto& member) { value.at(key).get_to(member); };
}

}  // namespace

void to_json(Json& value, const Finding& finding) {
  value = {{"title", finding.title()}, {"kind", name_of(finding.kind)}};
  each_field(finding, writer_to(value));
  Json& details = value["details"] = Json::array();
  for (const auto& [label, text] : finding.details)
    details.push_back({{"label", label}, {"text", text}});
  Json& parts = value["parts"] = Json::object();
  each_part(finding, [&]<typename Member>(const char* key, const Member& member) {
    if (member != Member()) parts[key] = member;
  });
  if (finding.subject) parts["subject"] = *finding.subject;
  if (finding.answer) parts["answer"] = kAnswerNames[static_cast<std::size_t>(*finding.answer)];
}

void from_json(const Json& value, Finding& finding) {
  const auto name = value.at("kind").get<std::string>();
  const std::optional<Kind> kind = kind_named(name);
  if (!kind) throw std::runtime_error("'" + name + "' is no kind of finding");
  finding.kind = *kind;
  each_field(finding, reader_of(value));
  for (const Json& detail : value.at("details"))
    finding.details.push_back({detail.at("label"), detail.at("text")});
  // Where there is a `symptom`, the `title` is that of the reduced bug.
  if (!value.contains("parts"))
    return read_stored_title(value.value("symptom", value.at("title").get<std::string>()), finding);
  const Json& parts = value["parts"];
  each_part(finding, [&](const char* key, auto& member) {
    if (parts.contains(key)) parts[key].get_to(member);
  });
  if (parts.contains("subject")) finding.subject = parts["subject"].get<std::string>();
  const auto answer = std::ranges::find(kAnswerNames, parts.value("answer", ""));
  if (answer != kAnswerNames.end())
    finding.answer = static_cast<Answer>(answer - kAnswerNames.begin());
}

void to_json(Json& value, const Witness& witness) {
  each_of_witness(witness, writer_to(value));
  Json& elements = value["elements"] = Json::array();
  for (const Witness::Element& element : witness.elements)
    each_of_element(element, writer_to(elements.emplace_back()));
}

void from_json(const Json& value, Witness& witness) {
  each_of_witness(witness, reader_of(value));
  for (const Json& element : value.at("elements"))
    each_of_element(witness.elements.emplace_back(), reader_of(element));
}

}  // namespace strain::fuzz
