#include "fuzz/output/html/page.h"

#include <algorithm>

#include "fuzz/output/html/sections.h"
#include "fuzz/output/verdict.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::report {
namespace {

/// Of a longer list only the first is unfolded, so that the titles can be read at a glance.
constexpr std::size_t kMostUnfolded = 4;

std::string name_of(const Record& record) {
  if (record.version.empty()) return record.engine;
  return record.engine.substr(0, record.engine.find('@')) + " " + record.version;
}

std::string settings_of(const Record& record) {
  Strings parts = {"target " + record.target};
  if (!record.sanitizer.empty()) parts.push_back("sanitizer " + record.sanitizer);
  parts.insert(parts.end(), record.flags.begin(), record.flags.end());
  if (!record.is_guided) parts.emplace_back("unguided");
  if (record.seed) parts.push_back(fmt::format("seed {}", *record.seed));
  parts.push_back(counted(record.jobs, "job"));
  return joined(parts, " · ");
}

Html totals_of(const Record& record) {
  Html tiles;
  const auto add = [&](std::string_view value, std::string_view label, const char* tone = "") {
    tiles += html("<li class='{}'><b>{}</b> {}</li>", tone, value, label);
  };
  const std::size_t all = record.findings.size();
  const std::size_t known = std::ranges::count(record.findings, true, &Entry::is_known);
  const std::size_t catalogued = std::ranges::count_if(record.findings, [](const Entry& entry) {
    return !entry.is_known && !entry.catalog.name.empty();
  });
  const std::size_t fresh = all - known - catalogued;
  std::string noun = std::string(fresh < all ? "new " : "") + (fresh == 1 ? "finding" : "findings");
  if (catalogued > 0) noun += fmt::format(", {}{} catalogued", known > 0 ? "" : "and ", catalogued);
  if (known > 0) noun += fmt::format(", and {} known", known);
  add(grouped(fresh), noun, all > known ? "bad" : record.inconclusive.empty() ? "good" : "warning");
  if (!record.unexplained.empty())
    add(grouped(record.unexplained.size()), "unexplained", "warning");
  add(duration(record.seconds), "of fuzzing");
  const bool has_lines = record.target == "programs";
  std::string runs = has_lines ? "programs" : "inputs";
  if (record.seconds >= 1) {
    runs += fmt::format(", {} a second",
                        abridged(static_cast<double>(record.totals.programs) / record.seconds));
  }
  add(grouped(record.totals.programs), runs);
  if (has_lines) add(grouped(record.totals.instructions), "lines");
  add(grouped(record.corpus), "in the corpus");
  if (has_lines && record.totals.meant_valid > 0) {
    add(percent(record.totals.accepted, record.totals.meant_valid), "of valid lines accepted");
    add(percent(record.totals.undecided, record.totals.instructions), "of lines undecided");
  }
  return html("<ul class='totals'>{}</ul>", tiles);
}

/// The marginal ones are folded away together, unless there is nothing else.
Html cards_of(std::vector<Entry>& entries, const Record& record, std::string_view prefix) {
  Html cards;
  Html marginal;
  std::size_t number = 0;
  for (Entry& entry : entries) {
    const bool is_marginal = entry.severity == Severity::marginal;
    const bool is_open = (++number == 1 || entries.size() <= kMostUnfolded) && !is_marginal;
    (is_marginal ? marginal : cards) +=
        card_of(entry, record, fmt::format("{}-{}", prefix, number), is_open);
  }
  if (cards.empty() || marginal.empty()) return cards += marginal;
  const auto count = std::ranges::count(entries, Severity::marginal, &Entry::severity);
  return cards += html("<details class='marginal'><summary>{}</summary>{}</details>\n",
                       counted(count, "marginal finding"), marginal);
}

Html explained(std::string_view explanation, const Html& body) {
  return body.empty() ? body : html("<p class='note'>{}</p>{}", explanation, body);
}

Html list_of(const Strings& lines) {
  Html items;
  for (const std::string& line : lines) items += html("<li>{}</li>", line);
  return items.empty() ? items : html("<ul>{}</ul>", items);
}

}  // namespace

std::string page_of(Record& record) {
  Html findings = cards_of(record.findings, record, "finding");
  if (findings.empty()) findings = html("<p>None.</p>");
  const Html deaths = cards_of(record.unexplained, record, "death");

  Html links;
  Html sections;
  const auto add = [&](const char* id, const char* title, const Html& body) {
    if (body.empty()) return;
    links += html("<a href='#{}'>{}</a> ", id, title);
    sections += html("<section id='{}'><h2>{}</h2>\n{}</section>\n", id, title, body);
  };
  add("damage", "Damage",
      explained("These could not be read, so the page is not complete.",
                list_of(all_damage(record))));
  Strings unchecked;
  if (!record.inconclusive.empty()) unchecked.push_back("Inconclusive: " + record.inconclusive);
  for (const Blocked& blocked : record.blocked) unchecked.push_back(render(blocked));
  add("unchecked", "Not checked", list_of(unchecked));
  add("time", "Over time", charts_of(record));
  add("findings", "Findings", findings);
  add("stale", "No longer found",
      explained("These are in the list of known findings, and do not reproduce.",
                list_of(record.stale)));
  add("unexplained", "Unexplained deaths",
      explained("A worker died, and it did not happen again or it happened in Strain's own code.",
                deaths));
  add("libraries", "Code reached",
      explained(
          "A function counts once any run in this folder has entered it. The lists of what was "
          "never reached leave out the files and scopes that were not entered at all.",
          libraries_of(record)));
  add("exercised", "What was exercised", heat_maps_of(record));

  return html(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Strain: {0}</title>
<style>{1}</style></head>
<body><header><h1><span>Strain on</span> {0}</h1><p class="note">{2}</p>{3}<nav>{4}</nav></header>
<main>{5}</main></body></html>
)",
              name_of(record), style_sheet(), settings_of(record), totals_of(record), links,
              sections)
      .markup();
}

}  // namespace strain::fuzz::report
