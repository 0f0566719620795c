#include "fuzz/finding/messages.h"

#include <algorithm>

#include "fuzz/finding/json.h"

namespace strain::fuzz {

STRAIN_FIELDS(TargetInfo, target, engine, version, ops, sanitizer, lacked_dtypes, libraries)
STRAIN_FIELDS(Suspect, finding)
STRAIN_FIELDS(TensorNote, dtype, shape, strides, values, hash)
STRAIN_FIELDS(LineNote, line, source, outcome, why, results, unjudged)
STRAIN_FIELDS(Sample, index, subject, traits, program)
STRAIN_FIELDS(Ended, by_signal, code)
STRAIN_FIELDS(Rejection, line, column, cause)
STRAIN_FIELDS(Reproducer, text, error)

namespace {

Json tagged(const TargetInfo& info) { return {{"info", info}}; }
Json tagged(const Suspect& suspect) { return {{"suspect", suspect}}; }
Json tagged(const Grading& grading) { return {{"grading", grading}}; }
Json tagged(const LineNote& note) { return {{"note", note}}; }
Json tagged(const Rejection& rejection) { return {{"rejection", rejection}}; }
Json tagged(const Sample& sample) { return {{"sample", sample}}; }
Json tagged(const Reproducer& reproducer) { return {{"reproducer", reproducer}}; }
Json tagged(const Ended& ended) { return {{"ended", ended}}; }
Json tagged(const Done& /*done*/) { return {{"done", true}}; }

// An input may be any bytes, and a JSON string cannot.
Json of_input(const std::string& input) {
  const std::vector<unsigned char> bytes(input.begin(), input.end());
  const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
  return is_ascii ? Json(input) : Json(bytes);
}

std::string input_in(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

Json tagged(const Novelty& novelty) { return {{"novelty", of_input(novelty.input)}}; }

Json tagged(const Finding& finding) {
  return {{"finding", finding},
          {"cost", finding.cost},
          {"witness", finding.witness ? Json(*finding.witness) : Json()},
          {"input", of_input(finding.input)}};
}

Finding finding_in(const Json& value) {
  auto finding = value.at("finding").get<Finding>();
  value.at("cost").get_to(finding.cost);
  if (!value.at("witness").is_null()) finding.witness = value["witness"].get<Witness>();
  finding.input = input_in(value.at("input"));
  return finding;
}

Json tagged(const ExportRequest& request) {
  Json exhibits = Json::array();
  for (const Exhibit& exhibit : request.exhibits) {
    exhibits.emplace_back(tagged(exhibit.finding))
        .update({{"title", exhibit.title},
                 {"notes", exhibit.notes},
                 {"flaky", exhibit.is_flaky},
                 {"name", exhibit.name}});
  }
  return {{"export", exhibits}, {"language", request.language}, {"name", request.name}};
}

ExportRequest request_in(const Json& value) {
  ExportRequest request{value.at("language"), {}, value.at("name")};
  for (const Json& each : value.at("export")) {
    request.exhibits.push_back(
        {finding_in(each), each.at("title"), each.at("notes"), each.at("flaky"), each.at("name")});
  }
  return request;
}

}  // namespace

std::string encode(const Message& message) {
  const Json value = std::visit([](const auto& typed) { return tagged(typed); }, message);
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Message decode(std::string_view line) {
  const Json value = Json::parse(line);
  if (value.contains("info")) return value["info"].get<TargetInfo>();
  if (value.contains("suspect")) return value["suspect"].get<Suspect>();
  if (value.contains("grading")) return value["grading"].get<Grading>();
  if (value.contains("note")) return value["note"].get<LineNote>();
  if (value.contains("rejection")) return value["rejection"].get<Rejection>();
  if (value.contains("sample")) return value["sample"].get<Sample>();
  if (value.contains("export")) return request_in(value);
  if (value.contains("reproducer")) return value["reproducer"].get<Reproducer>();
  if (value.contains("novelty")) return Novelty{input_in(value["novelty"])};
  if (value.contains("ended")) return value["ended"].get<Ended>();
  if (value.contains("done")) return Done();
  return finding_in(value);
}

}  // namespace strain::fuzz
