#include "fuzz/finding/messages.h"

#include <algorithm>

// The command is built without optimisation, and the linker would take its copies of the library's
// templates for these too. A replay decodes two messages for each line.
#define NLOHMANN_JSON_NAMESPACE_NO_VERSION 1
#include <nlohmann/json.hpp>

namespace strain::fuzz {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Detail, label, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Witness::Element, index, position, low, high, got, is_wrong)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Witness, name, result, dtype, shape, strides, storage, wrong,
                                   elements)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TargetInfo, target, engine, version, ops, sanitizer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, kind, title, op, dtype, line, source, details, cost,
                                   way)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Suspect, finding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorNote, dtype, shape, strides, values, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LineNote, line, source, outcome, why, results,
                                                unjudged)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sample, index, subject, traits, program)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ended, by_signal, code)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rejection, line, column, cause)

namespace {

json tagged(const TargetInfo& info) { return {{"info", info}}; }
json tagged(const Suspect& suspect) { return {{"suspect", suspect}}; }
json tagged(const LineNote& note) { return {{"note", note}}; }
json tagged(const Rejection& rejection) { return {{"rejection", rejection}}; }
json tagged(const Sample& sample) { return {{"sample", sample}}; }
json tagged(const Ended& ended) { return {{"ended", ended}}; }
json tagged(const Done& /*done*/) { return {{"done", true}}; }

// An input may be any bytes, and a JSON string cannot.
json tagged(const Finding& finding) {
  const std::vector<unsigned char> bytes(finding.input.begin(), finding.input.end());
  const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
  return {{"finding", finding},
          {"witness", finding.witness ? json(*finding.witness) : json()},
          {"input", is_ascii ? json(finding.input) : json(bytes)}};
}

}  // namespace

std::string encode(const Message& message) {
  const json value = std::visit([](const auto& typed) { return tagged(typed); }, message);
  return value.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

Message decode(std::string_view line) {
  const json value = json::parse(line);
  if (value.contains("info")) return value["info"].get<TargetInfo>();
  if (value.contains("suspect")) return value["suspect"].get<Suspect>();
  if (value.contains("note")) return value["note"].get<LineNote>();
  if (value.contains("rejection")) return value["rejection"].get<Rejection>();
  if (value.contains("sample")) return value["sample"].get<Sample>();
  if (value.contains("ended")) return value["ended"].get<Ended>();
  if (value.contains("done")) return Done();
  auto finding = value.at("finding").get<Finding>();
  if (!value.at("witness").is_null()) finding.witness = value["witness"].get<Witness>();
  if (value.at("input").is_string()) {
    finding.input = value["input"].get<std::string>();
  } else {
    const auto bytes = value["input"].get<std::vector<unsigned char>>();
    finding.input.assign(bytes.begin(), bytes.end());
  }
  return finding;
}

}  // namespace strain::fuzz
