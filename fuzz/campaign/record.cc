#include "fuzz/output/html/record.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/campaign/stored.h"
#include "fuzz/output/fields.h"
#include "fuzz/output/files.h"
#include "fuzz/output/json.h"
#include "fuzz/output/markdown.h"
#include "fuzz/output/order.h"
#include "fuzz/program/file.h"
#include "fuzz/program/json_text.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::report {
namespace {

namespace fs = std::filesystem;

std::string read_inside(const fs::path& folder, const fs::path& relative) {
  const auto refuse = [&](std::string_view why) {
    throw std::runtime_error(fmt::format("{} {}", relative.string(), why));
  };
  std::error_code ignored;
  const fs::path path = folder / relative;
  if (relative.native().find('\0') != std::string::npos) refuse("is no path");
  if (!lies_in(folder, path)) refuse("is outside the campaign's folder");
  if (!fs::exists(path, ignored)) refuse("is missing");
  if (!fs::is_regular_file(path, ignored)) refuse("is not a file");
  return read_input(path);
}

Json read_object(const fs::path& folder, const fs::path& relative) {
  Json value = Json::parse(plain_text(read_inside(folder, relative)), nullptr, false);
  if (!value.is_object()) throw std::runtime_error(relative.string() + " is not a JSON object");
  return value;
}

/// The fields of a JSON object. One that is missing or null leaves its variable alone. So does one
/// of the wrong type, which is noted as damage.
class Fields {
 public:
  Fields(const Json& object, std::string_view file, Strings& damage)
      : object_(object), file_(file), damage_(damage) {}

  template <typename Value>
  void read(const char* key, Value& value) const {
    const auto found = object_.find(key);
    if (found == object_.end() || found->is_null() || take(*found, value)) return;
    note_damage(key);
  }

  void read_all(HasFields auto& object) const {
    each_field(object, [&](const char* key, auto& member) { read(key, member); });
  }

 private:
  void note_damage(const char* key) const {
    const std::string note = fmt::format("{} has a bad '{}'", file_, key);
    if (std::ranges::find(damage_, note) == damage_.end()) damage_.push_back(note);
  }

  template <typename Plain>
  static bool take_if(bool fits, const Json& json, Plain& value) {
    if (fits) value = json.get<Plain>();
    return fits;
  }
  static bool take(const Json& json, std::string& to) {
    return take_if(json.is_string(), json, to);
  }
  static bool take(const Json& json, Severity& to) {
    const auto named = json.is_string() ? severity_named(json.get<std::string>()) : std::nullopt;
    to = named.value_or(to);
    return named.has_value();
  }
  static bool take(const Json& json, bool& to) { return take_if(json.is_boolean(), json, to); }
  static bool take(const Json& json, std::uint64_t& to) {
    return take_if(json.is_number_unsigned(), json, to);
  }
  static bool take(const Json& json, std::signed_integral auto& to) {
    return take_if(json.is_number_integer(), json, to);
  }
  static bool take(const Json& json, double& seconds) {
    return take_if(json.is_number() && json >= 0 && json < 1e12, json, seconds);
  }

  template <typename Item>
  bool take(const Json& json, std::optional<Item>& optional) const {
    if (Item item{}; take(json, item)) optional = std::move(item);
    return optional.has_value();
  }

  template <typename Item>
  bool take(const Json& json, std::vector<Item>& items) const {
    if (!json.is_array()) return false;
    items.clear();
    for (const Json& each : json) {
      if (Item item{}; take(each, item)) items.push_back(std::move(item));
    }
    return items.size() == json.size();
  }

  bool take(const Json& json, std::map<std::string, std::uint64_t>& counts) const {
    if (!json.is_object()) return false;
    bool fits = true;
    for (const auto& each : json.items()) fits &= take(each.value(), counts[each.key()]);
    return fits;
  }

  template <typename Object>
    requires std::is_class_v<Object>
  bool take(const Json& json, Object& object) const {
    if (json.is_object()) read_fields(Fields(json, file_, damage_), object);
    return json.is_object();
  }

  static void read_fields(const Fields& fields, HasFields auto& object) { fields.read_all(object); }

  static void read_fields(const Fields& fields, Also& also) {
    fields.read("title", also.title);
    fields.read("path", also.path);
  }

  static void read_fields(const Fields& fields, Rate& rate) {
    fields.read_all(rate);
    if (rate.failed >= 0 && rate.runs >= 0) return;
    fields.note_damage("reproduces");
    rate = {};
  }

  static void read_fields(const Fields& summary, Entry& entry) {
    const Fields fields(summary.object_, summary.file_, entry.damage);
    fields.read("title", entry.title);
    fields.read("kind", entry.kind);
    entry.severity = severity_of({.kind = kind_named(entry.kind).value_or(Kind::none)});
    fields.read("severity", entry.severity);
    entry.has_severity = fields.object_.contains("severity");
    fields.read("catalog", entry.catalog.name);
    fields.read("catalog_bug", entry.catalog.bug);
    fields.read("upstream", entry.catalog.upstream);
    fields.read_all(entry.finding);
    fields.read("path", entry.path);
    fields.read("seconds", entry.seconds);
    fields.read("known", entry.is_known);
    fields.read("needs", entry.needs);
    fields.read("ops", entry.ops);
    fields.read("also", entry.also);
    fields.read("reproduces", entry.reproduces);
  }

  const Json& object_;
  std::string_view file_;
  Strings& damage_;
};

/// The command on the last line of a finding as it is printed.
std::string replay_in(std::string_view printed) {
  constexpr std::string_view kLabel = "\n  replay:";
  const std::size_t start = printed.rfind(kLabel);
  if (start == std::string_view::npos) return "";
  return std::string(trimmed(split(printed.substr(start + kLabel.size()), '\n')[0]));
}

/// A finding.json of the first release has no severity, and then its programs give it one.
void read_grading(const fs::path& folder, const Json& object, Entry& entry) {
  std::optional<SavedFinding> saved = finding_from(json_text(object));
  if (!saved) return;
  if (!saved->is_graded) {
    saved->bug.finding.input = entry.finding.input;
    for (Variant& variant : saved->variants) {
      const fs::path path =
          fs::path(entry.path).replace_filename(fs::path(variant.path).filename());
      if (fs::is_regular_file(folder / path)) variant.input = read_inside(folder, path);
    }
    grade_if_needed(*saved);
  }
  if (!entry.has_severity) entry.severity = saved->severity();
  if (saved->severity() == entry.severity) entry.evidence = heading_of(*saved)[0].text;
}

void read_files(const fs::path& folder, Entry& entry) {
  if (entry.title.empty()) entry.title = "(no title)";
  if (entry.path.empty()) return entry.damage.push_back("summary.json gives it no path");
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::runtime_error& error) {
      entry.damage.emplace_back(error.what());
    }
  };
  const auto if_beside = [&](const char* name, const auto& step) {
    const fs::path relative = fs::path(entry.path).replace_filename(name);
    std::error_code ignored;
    if (lies_in(folder, folder / relative.parent_path()) && fs::exists(folder / relative, ignored))
      attempt([&] { step(relative); });
  };
  attempt([&] { entry.finding.input = read_inside(folder, entry.path); });
  if_beside("log.txt", [&](const fs::path& path) { entry.log = read_inside(folder, path); });
  if_beside("report.md", [&](const fs::path& path) {
    entry.reproducer = reproducer_in(read_inside(folder, path));
  });
  if_beside("finding.json", [&](const fs::path& path) {
    const Json object = read_object(folder, path);
    const Fields fields(object, "finding.json", entry.damage);
    // A running campaign may have replaced the program since it wrote the summary.
    fields.read("line", entry.finding.line);
    fields.read("details", entry.finding.details);
    fields.read("witness", entry.finding.witness);
    fields.read("replay", entry.replay);
    read_grading(folder, object, entry);
  });
  if (!entry.replay.empty()) return;
  if_beside("finding.txt", [&](const fs::path& path) {
    entry.replay = replay_in(plain_text(read_inside(folder, path)));
  });
}

/// Each finding.json under `group` has all that a summary says of its finding.
Json findings_under(const fs::path& folder, const char* group, const Json& set_aside) {
  Json findings = Json::array();
  for (const fs::path& entry : entries_of(folder / group)) {
    const fs::path home = group / entry.filename();
    const std::string path = home / kInputName;
    if (!fs::is_directory(entry) || std::count(set_aside.begin(), set_aside.end(), path) > 0)
      continue;
    Json finding = Json::object();
    // Whatever else is wrong with the file is noted when it is read again, with the entry.
    if (lies_in(folder, entry / kFindingName) && fs::is_regular_file(entry / kFindingName))
      finding = Json::parse(plain_text(read_inside(folder, home / kFindingName)), nullptr, false);
    if (!finding.is_object()) finding = Json::object();
    finding["path"] = path;
    findings.push_back(std::move(finding));
  }
  return findings;
}

bool is_lost_in(const fs::path& folder, std::string_view name) {
  const fs::path file = folder / name;
  return !fs::exists(file) || (lies_in(folder, file) && fs::is_regular_file(file) && is_lost(file));
}

/// In the place of a summary.json that is lost.
Json rebuilt_summary(const fs::path& folder) {
  Json summary = is_lost_in(folder, kSpareSummaryName) ? Json{{"format", kJsonFormat}}
                                                       : read_object(folder, kSpareSummaryName);
  summary.erase("inconclusive");
  summary["findings"] = findings_under(folder, "findings", summary["set_aside"]);
  summary["unexplained"] = findings_under(folder, "unexplained", {});
  for (Json& finding : summary["findings"]) {
    if (summary.contains("engine") || !finding["replay"].is_string()) continue;
    const Fuzzer fuzzer = fuzzer_named_by(finding["replay"].get<std::string>());
    summary.update({{"engine", fuzzer.engine}, {"target", fuzzer.target}});
  }
  summary.emplace("engine", "an unknown engine");
  return summary;
}

Json read_summary(const fs::path& folder, Strings& damage) {
  try {
    if (!fs::is_directory(folder))
      throw std::runtime_error(fs::exists(folder) ? "it is a file" : "it does not exist");
    const bool is_rebuilt = is_campaign(folder) && is_lost_in(folder, kSummaryName);
    if (is_rebuilt)
      damage.emplace_back("summary.json is empty or missing, so the totals may be too low");
    Json summary = is_rebuilt ? rebuilt_summary(folder) : read_object(folder, kSummaryName);
    if (!summary["format"].is_number_integer() || !summary["engine"].is_string())
      throw std::runtime_error("summary.json has no format or no engine");
    if (summary["format"] > kJsonFormat)
      throw std::runtime_error("summary.json was written by a later version of Strain");
    return summary;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("cannot read a campaign's folder at {}: {}", folder.string(), error.what()));
  }
}

}  // namespace

bool lies_in(const fs::path& folder, const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  const fs::path within = real.lexically_relative(fs::canonical(folder));
  return !error && !within.empty() && *within.begin() != "..";
}

Record read_record(const fs::path& folder) {
  Record record;
  const Json summary = read_summary(folder, record.damage);
  const Fields fields(summary, "summary.json", record.damage);
  fields.read("engine", record.engine);
  fields.read("version", record.version);
  fields.read("target", record.target);
  fields.read("sanitizer", record.sanitizer);
  fields.read("flags", record.flags);
  fields.read("seed", record.seed);
  fields.read("jobs", record.jobs);
  fields.read("seconds", record.seconds);
  fields.read_all(record.totals);
  fields.read("corpus", record.corpus);
  fields.read("guided", record.is_guided);
  fields.read("libraries", record.libraries);
  fields.read("history", record.history);
  fields.read("findings", record.findings);
  fields.read("unexplained", record.unexplained);
  fields.read("stale", record.stale);
  fields.read("inconclusive", record.inconclusive);
  fields.read("blocked", record.blocked);
  for (Entry& entry : record.findings) read_files(folder, entry);
  for (Entry& entry : record.unexplained) read_files(folder, entry);
  sort_stably(record.findings,
              [](const Entry& entry) { return std::pair(entry.severity, entry.is_known); });
  return record;
}

Strings all_damage(const Record& record) {
  Strings notes = record.damage;
  for (const auto* entries : {&record.findings, &record.unexplained}) {
    for (const Entry& entry : *entries) {
      for (const std::string& note : entry.damage)
        notes.push_back(fmt::format("'{}': {}", entry.title, note));
    }
  }
  return notes;
}

std::string json_of(const Record& record, const fs::path& page) {
  const Json value = {{"format", kJsonFormat},
                      {"path", page.string()},
                      {"findings", record.findings.size()},
                      {"unexplained", record.unexplained.size()},
                      {"damage", all_damage(record)}};
  return json_text(value);
}

}  // namespace strain::fuzz::report
