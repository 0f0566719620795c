#include "fuzz/output/json.h"

#include <fmt/core.h>

#include <cmath>

#include "fuzz/model/random.h"
#include "fuzz/output/fields.h"
#include "fuzz/output/verdict.h"
#include "fuzz/program/json_text.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

double to_milliseconds(double seconds) { return std::round(seconds * 1e3) / 1e3; }

template <typename Item, typename Convert>
Json array_of(const std::vector<Item>& items, Convert convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json of_bug(const Bug& bug) {
  Finding graded = bug.finding;
  graded.grading = bug.identity.sign.grading;
  Json value = graded;
  value["severity"] = name_of(bug.severity());
  value["catalog"] = text_or_null(bug.catalog.name);
  value["catalog_bug"] = text_or_null(bug.catalog.bug);
  value["upstream"] = text_or_null(bug.catalog.upstream);
  value["title"] = bug.identity.title;
  value["symptom"] = bug.finding.title();
  value["ops"] = bug.identity.ops;
  value["needs"] = bug.needs;
  value["reproduces"] = bug.rate;
  return value;
}

Json of_saved(const SavedFinding& saved) {
  Json value = of_bug(saved.bug);
  value["severity"] = name_of(saved.severity());
  value["path"] = saved.path;
  value["seconds"] = to_milliseconds(saved.seconds);
  value["known"] = saved.is_known;
  value["also"] = array_of(saved.variants, [](const Variant& variant) {
    return Json{{"title", variant.identity.title},
                {"severity", name_of(severity_of(variant.identity.sign))},
                {"path", variant.path}};
  });
  return value;
}

Json of_identity(const Identity& identity) {
  return {{"title", identity.title},     {"sign", Json(identity.sign)},
          {"op", identity.op},           {"ops", identity.ops},
          {"trigger", identity.trigger}, {"circumstances", identity.common_traits}};
}

Json of_stale(const std::vector<Stale>& stale) {
  return array_of(stale, [](const Stale& entry) { return entry.title; });
}

Json of_blocked(const Blocked& blocked) {
  Json value = blocked;
  value["total"] = blocked.is_total;
  return value;
}

Json of_moment(Moment moment) {
  moment.seconds = to_milliseconds(moment.seconds);
  return moment;
}

Identity to_identity(const Json& value) {
  return {value.at("title"), value.at("sign"),    value.at("op"),
          value.at("ops"),   value.at("trigger"), value.at("circumstances")};
}

Totals to_totals(Json value) {
  Totals totals;
  for (const Json& op : value.value("ops", Json::array()))
    read_present(op, totals.ops.emplace_back());
  value.erase("ops");
  read_present(value, totals);
  return totals;
}

Json of_engine(const EngineEntry& entry) {
  if (!entry.info) return {{"name", entry.name}, {"available", false}, {"problem", entry.problem}};
  const auto of_fuzzer = [](const Fuzzer& fuzzer) {
    return Json{
        {"target", fuzzer.target}, {"sanitizer", fuzzer.sanitizer}, {"path", fuzzer.path.string()}};
  };
  return {{"name", entry.name},
          {"available", true},
          {"version", entry.info->version},
          {"ops", entry.info->ops},
          {"lacked_dtypes", entry.info->lacked_dtypes},
          {"targets", array_of(entry.fuzzers, of_fuzzer)}};
}

Json of_replay(const ReplayEntry& entry) {
  const auto of_tensor = [](const TensorNote& tensor) {
    return Json{{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"strides", tensor.strides}};
  };
  const auto of_note = [&](const LineNote& note) {
    return Json{{"line", note.line},
                {"source", note.source},
                {"outcome", note.outcome},
                {"why", note.why},
                {"results", array_of(note.results, of_tensor)}};
  };
  const auto of_known = [](const Bug& bug) {
    return Json{{"line", bug.finding.line},
                {"title", bug.identity.title},
                {"severity", name_of(bug.severity())},
                {"catalog", text_or_null(bug.catalog.name)}};
  };
  return {{"file", entry.file},
          {"engine", entry.fuzzer.engine},
          {"version", entry.info.version},
          {"sanitizer", entry.info.sanitizer},
          {"verdict", entry.bug                      ? "finding"
                      : why_unchecked(entry).empty() ? "passed"
                                                     : "unchecked"},
          {"finding", entry.bug ? of_bug(*entry.bug) : Json()},
          {"known", entry.is_known},
          {"known_lines", array_of(entry.known_lines, of_known)},
          {"tolerated_lines", array_of(entry.tolerated_lines, of_known)},
          {"lines", array_of(entry.all_notes(), of_note)}};
}

Json of_comparison(const SideBySide& comparison) {
  Json firsts = Json::array();
  for (const Row& row : comparison.rows) {
    for (const Difference each : row.first)
      firsts.push_back({{"line", row.line}, {"source", row.source}, {"in", name_of(each)}});
  }
  return {{"file", comparison.file},
          {"from", text_or_null(comparison.from)},
          {"first_differences", firsts}};
}

Json of_check(const Check& check) {
  return {{"subject", check.subject},
          {"verdict", name_of(check.verdict)},
          {"ran", check.ran},
          {"failed", check.failed},
          {"advice", check.advice},
          {"finding", check.finding ? Json(*check.finding) : Json()},
          {"program", check.finding ? check.finding->input : ""}};
}

}  // namespace

std::string json_of(const Summary& summary) {
  Json value = {{"format", kJsonFormat},
                {"engine", summary.fuzzer.engine},
                {"version", summary.info.version},
                {"target", summary.fuzzer.target},
                {"sanitizer", summary.fuzzer.sanitizer},
                {"flags", summary.fuzzer.flags},
                {"folder", summary.folder.string()},
                {"seed", summary.seed},
                {"jobs", summary.jobs},
                {"seconds", to_milliseconds(summary.seconds)}};
  value.update(summary.totals);
  value.update({{"corpus", summary.corpus},
                {"findings", array_of(summary.findings, of_saved)},
                {"new", summary.new_findings()},
                {"fail_on", name_of(summary.fail_on)},
                {"unexplained", array_of(summary.unexplained, of_saved)},
                {"stale", of_stale(summary.stale)},
                {"inconclusive", text_or_null(why_inconclusive(summary))},
                {"blocked", array_of(blocked_in(summary), of_blocked)},
                {"set_aside", summary.set_aside},
                {"runs", summary.runs},
                {"guided", summary.is_guided},
                {"libraries", summary.libraries},
                {"history", array_of(summary.history, of_moment)}});
  return json_text(value);
}

std::string json_of(const std::vector<EngineEntry>& engines) {
  return json_text(Json{{"format", kJsonFormat}, {"engines", array_of(engines, of_engine)}});
}

std::string json_of(const std::vector<ReplayEntry>& replays,
                    const std::vector<SideBySide>& comparisons, const std::vector<Stale>& stale) {
  return json_text(Json{{"format", kJsonFormat},
                        {"results", array_of(replays, of_replay)},
                        {"comparisons", array_of(comparisons, of_comparison)},
                        {"stale", of_stale(stale)}});
}

std::string json_of(const Conformance& conformance) {
  return json_text(Json{{"format", kJsonFormat},
                        {"engine", conformance.fuzzer.engine},
                        {"version", conformance.info.version},
                        {"conforms", conformance.conforms()},
                        {"checks", array_of(conformance.checks, of_check)}});
}

std::string json_of_error(std::string_view message) {
  return json_text(Json{{"format", kJsonFormat}, {"error", message}});
}

std::string valid_utf8(std::string_view text) { return Json::parse(json_text(Json(text))); }

std::string json_of(const std::optional<Bug>& bug, const Fuzzer& fuzzer) {
  return json_text(Json{{"format", kJsonFormat},
                        {"engine", fuzzer.engine},
                        {"finding", bug ? of_bug(*bug) : Json()},
                        {"program", bug ? Json(bug->finding.input) : Json()}});
}

std::string json_of(const SavedFinding& saved) {
  const Bug& bug = saved.bug;
  Json value = {{"format", kJsonFormat}};
  value.update(of_saved(saved));
  value["replay"] = saved.replay;
  value["reduced"] = bug.is_reduced;
  value["cost"] = bug.finding.cost;
  value["identity"] = of_identity(bug.identity);
  for (std::size_t k = 0; k < saved.variants.size(); ++k)
    value["also"][k]["identity"] = of_identity(saved.variants[k].identity);
  value["witness"] = bug.finding.witness ? Json(*bug.finding.witness) : Json();
  return json_text(value);
}

std::optional<Summary> summary_from(std::string_view text) {
  try {
    const Json value = Json::parse(plain_text(text));
    if (value.at("format").get<int>() > kJsonFormat)
      throw LaterFormat("was written by a later version of Strain");
    Summary summary{.fuzzer = {{},
                               value.at("target"),
                               value.at("engine"),
                               value.value("sanitizer", ""),
                               value.value("flags", Json::array())},
                    .info = {},
                    .seconds = value.value("seconds", 0.0),
                    .totals = to_totals(value)};
    summary.jobs = value.value("jobs", 1L);
    summary.seed = value.value("seed", std::uint64_t{0});
    summary.is_guided = value.value("guided", true);
    summary.set_aside = value.value("set_aside", Json::array());
    summary.runs = value.value("runs", Json::array());
    // A run without a name is told from others by what it did.
    if (summary.runs.empty()) summary.runs = {fmt::format("{:016x}", Random::hash(value.dump()))};
    for (const Json& each : value.value("unexplained", Json::array()))
      summary.unexplained.push_back({{}, each.at("path")});
    for (const Json& each : value.value("blocked", Json::array())) {
      if (!each.at("total")) summary.left_out.push_back(each);
    }
    if (const Json why = value.value("inconclusive", Json()); !why.is_null())
      summary.left_out.push_back({{}, "a run was inconclusive: " + why.get<std::string>()});
    return summary;
  } catch (const LaterFormat&) {
    throw;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::optional<SavedFinding> finding_from(std::string_view text) {
  try {
    const Json value = Json::parse(plain_text(text));
    SavedFinding saved{.bug = {.finding = value,
                               .identity = to_identity(value.at("identity")),
                               .needs = value.at("needs"),
                               .rate = value.at("reproduces"),
                               .is_reduced = value.at("reduced")},
                       .seconds = value.at("seconds"),
                       .replay = value.value("replay", "")};
    saved.bug.finding.cost = value.at("cost");
    saved.is_graded = value.contains("severity");
    if (!value.value("catalog", Json()).is_null())
      saved.bug.catalog = {value["catalog"], value.at("catalog_bug"), value.at("upstream")};
    if (!value.at("witness").is_null()) saved.bug.finding.witness = value["witness"].get<Witness>();
    for (const Json& each : value.at("also"))
      saved.variants.push_back({to_identity(each.at("identity")), {}, each.at("path")});
    return saved;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace strain::fuzz
