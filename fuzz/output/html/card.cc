#include <algorithm>
#include <utility>

#include "fuzz/output/html/picture.h"
#include "fuzz/output/html/sections.h"
#include "fuzz/program/program.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::report {
namespace {

constexpr std::size_t kMostLines = 200;
constexpr std::size_t kLongestLine = 1000;
constexpr std::size_t kLongestDetail = 8000;
constexpr std::int64_t kMostRows = 8;

std::string clipped(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  return fmt::format("{} … and {} more", text.substr(0, most), counted(text.size() - most, "byte"));
}

/// The numbered lines of `text`, with `marked` among them. If there are too many and none is
/// marked, the last ones.
Html listing_of(std::string_view text, int marked) {
  std::vector<std::string_view> lines = split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  const std::size_t end =
      marked <= 0 ? lines.size() : std::min(lines.size(), std::max(kMostLines, marked + 10UL));
  Html items;
  for (std::size_t at = end - std::min(end, kMostLines); at < end; ++at) {
    const Html line = Html::text(clipped(lines[at], kLongestLine));
    items += html("<li data-line='{}'>{}</li>", at + 1,
                  std::cmp_equal(at + 1, marked) ? html("<mark>{}</mark>", line) : line);
  }
  const Html note = lines.size() <= kMostLines
                        ? Html()
                        : html("<p class='note'>{} of {} lines.</p>", kMostLines, lines.size());
  return html("<ol class='listing'>{}</ol>{}", items, note);
}

/// Without its first word, which the label has, and with what is between backticks as code.
Html need_of(std::string_view sentence) {
  constexpr std::string_view kLabel = "needs ";
  if (sentence.starts_with(kLabel)) sentence.remove_prefix(kLabel.size());
  Html text;
  bool is_code = false;
  for (const std::string_view piece : split(sentence, '`')) {
    text += is_code ? html("<code>{}</code>", piece) : Html::text(piece);
    is_code = !is_code;
  }
  return html("<p>{}</p>", text);
}

Html facts_of(const Entry& entry) {
  Html facts;
  const auto add = [&](std::string_view label, const Html& text) {
    if (!text.empty()) facts += html("<dt>{}</dt><dd>{}</dd>", label, text);
  };
  if (entry.evidence != name_of(entry.severity)) add("severity", Html::text(entry.evidence));
  if (!entry.catalog.name.empty()) {
    add("catalog", html("<code>{}</code>{}", entry.catalog.name, need_of(entry.catalog.bug)));
    add("upstream", Html::text(entry.catalog.upstream));
  }
  for (const Detail& detail : entry.finding.details)
    add(detail.label, html("<code>{}</code>", clipped(detail.text, kLongestDetail)));
  Html needs;
  for (const std::string& need : entry.needs) needs += need_of(need);
  add("needs", needs);
  const auto [failed, runs] = entry.reproduces;
  if (runs > 0) add("fails", html("in {} of {}", grouped(failed), counted(runs, "run")));
  if (entry.ops.size() > 1 || (!entry.ops.empty() && entry.ops[0] != entry.finding.op))
    add("ops", html("<code>{}</code>", joined(entry.ops, ", ")));
  Html symptoms;
  for (const Also& also : entry.also) {
    if (&*std::ranges::find(entry.also, also.title, &Also::title) != &also) continue;
    const auto others = std::ranges::count(entry.also, also.title, &Also::title) - 1;
    symptoms += html("<p>{} <code class='note'>{}</code>{}</p>", also.title, also.path,
                     others > 0 ? fmt::format(" and {} more", others) : "");
  }
  add("also as", symptoms);
  add("first seen", html("after {}", duration(entry.seconds)));
  if (!entry.path.empty()) add("file", html("<code>{}</code>", entry.path));
  return html("<dl>{}</dl>", facts);
}

Html wrong_elements_of(const Witness& witness) {
  Html rows;
  std::int64_t shown = 0;
  for (const Witness::Element& element : witness.elements) {
    if (!element.is_wrong || element.index < 0) continue;
    rows += html("<tr><td>{}</td><td>{}</td><td>{}</td><td class='got'>{}</td></tr>",
                 print_ints(index_at(element.index, witness.shape)), element.position,
                 expectation_of(element), element.got);
    if (++shown == kMostRows) break;
  }
  if (shown == 0) return {};
  const std::int64_t wrong = std::max(witness.wrong, shown);
  return html(
      "<h4>{} wrong of {}{}</h4><table class='elements'><tr><th>element</th><th>position</th>"
      "<th>expected</th><th>got</th></tr>{}</table>",
      grouped(wrong), grouped(count(witness.shape)),
      shown < wrong ? fmt::format(", the first {}", shown) : "", rows);
}

Html memory_of(Entry& entry, bool is_program) {
  const Finding& finding = entry.finding;
  std::vector<Placement> placements;
  Html table;
  try {
    if (is_program && finding.line > 0 && !finding.input.empty()) placements = operands_of(finding);
  } catch (const ProgramError& error) {
    entry.damage.push_back(error.in_file(entry.path));
  }
  try {
    if (finding.witness) {
      add_witness(finding, placements);
      table = wrong_elements_of(*finding.witness);
    }
  } catch (const std::runtime_error& error) {
    entry.damage.emplace_back(error.what());
  }
  if (placements.empty()) return {};
  return html("<div><h4>In memory</h4>{}{}</div>", picture_of(placements), table);
}

Html badges_of(const Entry& entry) {
  Html badges;
  const auto add = [&](const char* kind, std::string_view text) {
    if (!text.empty()) badges += html(" <span class='badge {}'>{}</span>", kind, text);
  };
  const auto [failed, runs] = entry.reproduces;
  if (!entry.damage.empty()) add("warning", "damaged");
  if (failed < runs) add("warning", fmt::format("fails in {} of {}", failed, runs));
  if (entry.is_known) add("known", "known");
  if (!entry.catalog.name.empty()) add("catalogued", "catalogued");
  add("kind", entry.kind);
  add(entry.severity == Severity::memory ? "severity worst" : "severity", name_of(entry.severity));
  return badges;
}

}  // namespace

Html card_of(Entry& entry, const Record& record, std::string_view id, bool is_open) {
  const Finding& finding = entry.finding;
  const bool is_program = record.target == "programs";
  const Html memory = memory_of(entry, is_program);
  Html story;
  for (const std::string& note : entry.damage) story += html("<p class='damage'>{}</p>", note);
  if (!finding.input.empty()) {
    // Every byte of a parser's input matters.
    const std::string text = record.target == "parsers" ? finding.input : plain_text(finding.input);
    story +=
        html("<h4>{}</h4>{}", is_program ? "Program" : "Input", listing_of(text, finding.line));
  }
  story += facts_of(entry);
  Html ending;
  if (!entry.replay.empty()) ending += html("<h4>Replay</h4><pre>{}</pre>", entry.replay);
  if (!entry.reproducer.empty())
    ending += html("<h4>Reproducer</h4><pre class='reproducer'>{}</pre>", entry.reproducer);
  if (!entry.log.empty()) {
    ending += html("<details class='log'><summary>What the worker printed</summary>{}</details>",
                   listing_of(plain_text(entry.log), 0));
  }
  return html(
      "<details class='finding' id='{}'{}><summary><h3>{}</h3><span class='badges'>{}</span>"
      "</summary><div class='halves'><div>{}</div>{}</div>{}</details>\n",
      id, is_open ? " open" : "", entry.title, badges_of(entry), story, memory, ending);
}

}  // namespace strain::fuzz::report
