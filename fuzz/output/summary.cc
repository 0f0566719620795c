#include "fuzz/output/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fuzz/output/known_list.h"
#include "fuzz/output/verdict.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// In three columns, read downward.
std::string table_of(const std::vector<OpTotals>& ops) {
  constexpr std::size_t kColumns = 3;
  constexpr std::string_view kCell = "{}{:<15} {:>7} {:>9}";
  const std::size_t rows = (ops.size() + kColumns - 1) / kColumns;
  std::vector<std::string> lines(rows + 1);
  for (std::size_t at = 0; at < ops.size(); ++at) {
    const std::string_view gap = at < rows ? "" : "   ";
    if (at % rows == 0) lines[0] += fmt::format(kCell, gap, "op", "ran", "undecided");
    lines[1 + at % rows] +=
        fmt::format(kCell, gap, ops[at].op, grouped(ops[at].ran), grouped(ops[at].undecided));
  }
  return joined(lines, "\n") + "\n\n";
}

std::string shortfalls_of(const Summary& summary) {
  const std::string why = why_inconclusive(summary);
  std::string text = why.empty() ? "" : fmt::format("inconclusive: {}\n", why);
  for (const Blocked& blocked : blocked_in(summary))
    text += fmt::format("not checked: {}\n", render(blocked));
  return text.empty() ? text : text + "\n";
}

/// The functions reached in each library, and the largest kernels left in the one most used.
std::string coverage_of(const std::vector<LibraryCoverage>& libraries) {
  constexpr std::size_t kKernelsNamed = 3;
  std::vector<std::string> counts;
  std::string problems;
  for (const LibraryCoverage& library : libraries) {
    if (library.functions > 0) {
      counts.push_back(fmt::format("{} of {} in {}", grouped(library.reached),
                                   grouped(library.functions), library.name));
    }
    if (!library.problem.empty()) {
      problems += fmt::format("coverage of {} is {}: {}\n", library.name,
                              library.reached > 0 ? "incomplete" : "missing", library.problem);
    }
  }
  if (counts.empty()) return problems;
  std::string text = fmt::format("functions reached: {}\n", joined(counts, ", "));
  std::vector<std::string> names;
  for (const UnreachedCode& kernel :
       std::ranges::max_element(libraries, {}, &LibraryCoverage::reached)->unreached_kernels) {
    if (names.size() < kKernelsNamed) names.push_back(kernel.name);
  }
  if (!names.empty())
    text += fmt::format("largest kernels never reached: {}\n", joined(names, ", "));
  return text + problems;
}

std::string line_for(std::string_view verb, const Bug& bug, Severity severity) {
  const std::string entry = !bug.catalog.name.empty() ? ", " + bug.catalog.name
                            : verb == "known"         ? ""
                                                      : ", new";
  return fmt::format("{}: {}  [{}{}]", verb, bug.identity.title, name_of(severity), entry);
}

/// "2 findings", or "1 new finding, 12 catalogued, 3 known".
std::string count_of_findings(const Summary& summary) {
  const std::size_t fresh = summary.new_findings();
  const std::size_t known = std::ranges::count(summary.findings, true, &SavedFinding::is_known);
  const std::size_t catalogued = summary.findings.size() - fresh - known;
  std::string text = counted(fresh, known + catalogued > 0 ? "new finding" : "finding");
  if (catalogued > 0) text += fmt::format(", {} catalogued", catalogued);
  return known > 0 ? text + fmt::format(", {} known", known) : text;
}

/// "22 findings, 3 of them new: 2 memory, 15 wrong-result, 5 marginal"
std::string count_by_severity(const Summary& summary) {
  std::vector<std::string> counts;
  for (const std::string_view name : kSeverityNames) {
    const auto count =
        std::ranges::count(summary.findings, severity_named(name), &SavedFinding::severity);
    if (count > 0) counts.push_back(fmt::format("{} {}", count, name));
  }
  std::string text = fmt::format("{}, {} new: {}\n", counted(summary.findings.size(), "finding"),
                                 summary.new_findings(), joined(counts, ", "));
  const auto mild = std::ranges::count_if(summary.findings, [&](const SavedFinding& saved) {
    return !saved.is_known && !summary.fails_for(saved);
  });
  if (mild > 0)
    text += fmt::format("--fail-on {} lets {} pass\n", name_of(summary.fail_on),
                        counted(mild, "finding"));
  return text;
}

std::string render_with(const std::vector<Detail>& more, const SavedFinding& saved,
                        const Summary& summary) {
  Finding finding = with_triage_details(saved.bug);
  for (const std::string& title : saved.other_titles()) finding.details.push_back({"also", title});
  finding.details.insert(finding.details.end(), more.begin(), more.end());
  return render(finding, label_of(summary.info),
                replay_command(summary.fuzzer, summary.folder / saved.path), saved.title(),
                heading_of(saved));
}

/// In full, but for the marginal ones.
std::string findings_of(const Summary& summary) {
  std::string text;
  std::string folded;
  for (const SavedFinding& saved : summary.findings) {
    if (saved.is_known) continue;
    if (saved.severity() != Severity::marginal) {
      text += render(saved, summary) + "\n";
      continue;
    }
    folded += fmt::format("  {}\n    {}\n", saved.title(),
                          (summary.folder / saved.path).replace_filename("finding.txt").string());
  }
  return folded.empty() ? text : text + "marginal, and so not shown in full:\n" + folded + "\n";
}

}  // namespace

const Identity& SavedFinding::worst() const {
  const Identity* found = &bug.identity;
  for (const Variant& variant : variants) {
    if (rank_of(variant.identity.sign) < rank_of(found->sign)) found = &variant.identity;
  }
  return *found;
}

std::vector<std::string> SavedFinding::other_titles() const {
  std::vector<std::string> titles;
  for (const Variant& variant : variants) {
    const std::string& other = variant.identity.title;
    // The `ops` line has said that.
    const bool is_of_kin = std::ranges::count(bug.identity.ops, variant.identity.op) > 0 &&
                           group_title_of(variant.identity) == group_title_of(bug.identity);
    if (other != title() && !is_of_kin && std::ranges::count(titles, other) == 0)
      titles.push_back(other);
  }
  return titles;
}

bool any_identity(const SavedFinding& saved, const std::function<bool(const Identity&)>& holds) {
  return holds(saved.bug.identity) ||
         std::ranges::any_of(saved.variants, holds, &Variant::identity);
}

void operator+=(Totals& sum, const Totals& more) {
  for (const auto field :
       {&Totals::programs, &Totals::instructions, &Totals::meant_valid, &Totals::accepted,
        &Totals::undecided, &Totals::unsupported, &Totals::avoided, &Totals::whole_runs}) {
    sum.*field += more.*field;
  }
  for (const OpTotals& op : more.ops) {
    const auto found = std::ranges::find(sum.ops, op.op, &OpTotals::op);
    OpTotals& into = found != sum.ops.end() ? *found : sum.ops.emplace_back(OpTotals{op.op});
    for (const auto field :
         {&OpTotals::ran, &OpTotals::undecided, &OpTotals::refused, &OpTotals::unsupported})
      into.*field += op.*field;
    for (const auto& [name, lines] : op.dtypes) into.dtypes[name] += lines;
    for (const auto& [name, lines] : op.layouts) into.layouts[name] += lines;
  }
}

std::size_t Summary::new_findings() const {
  return std::ranges::count_if(findings, &SavedFinding::is_new);
}

bool Summary::has_failing_finding() const {
  return std::ranges::any_of(findings, [&](const SavedFinding& saved) { return fails_for(saved); });
}

std::string replay_command(const Fuzzer& fuzzer, const std::filesystem::path& file) {
  const std::string path = (file.string().starts_with('-') ? "./" : "") + file.string();
  std::string command = fmt::format("{} replay {} --engine {}", shell_word(program_invocation_name),
                                    shell_word(path), shell_word(fuzzer.engine));
  if (fuzzer.target != "programs") command += " --target " + shell_word(fuzzer.target);
  // The others are the default where they are built, or check nothing more than the default does.
  if (fuzzer.sanitizer == "thread") command += " --sanitizer thread";
  for (const std::string& flag : fuzzer.flags) command += " " + shell_word(flag);
  return command;
}

std::string progress_line(const Summary& summary) {
  const std::uint64_t programs = summary.totals.programs;
  const double rate = summary.seconds > 0 ? static_cast<double>(programs) / summary.seconds : 0;
  return fmt::format(
      "{:.0f} s: {} ({} a second), {} in the corpus, {}", summary.seconds,
      counted(programs, summary.fuzzer.target == "programs" ? "program" : "input"),
      rate > 0 && rate < 10 ? fmt::format("{:.1f}", rate) : grouped(std::llround(rate)),
      grouped(summary.corpus), count_of_findings(summary));
}

std::string render(const Stale& entry) {
  return fmt::format(
      "known, but {}: {}\n",
      entry.has_input ? "no longer reproduces" : "not seen, and it has no program to replay",
      entry.title);
}

std::string one_line(const SavedFinding& saved) {
  return line_for(saved.is_known ? "known" : "found", saved.bug, saved.severity());
}

std::string one_line(const Bug& bug) { return line_for("found", bug, bug.severity()); }

std::vector<Detail> heading_of(const SavedFinding& saved) {
  std::vector<Detail> heading = heading_of(saved.bug);
  if (const Identity& worst = saved.worst(); &worst != &saved.bug.identity)
    heading[0].text =
        fmt::format("{}, where it shows as '{}'", describe_severity(worst.sign), worst.title);
  return heading;
}

std::string render(const SavedFinding& saved, const Summary& summary) {
  return render_with({}, saved, summary);
}

std::string render_with_program(const SavedFinding& saved, const Summary& summary) {
  const std::string& input = saved.bug.finding.input;
  if (input.empty()) return render(saved, summary);
  // Every byte of a parser's input matters.
  return render_with({{"program", summary.fuzzer.target == "parsers" ? input : plain_text(input)}},
                     saved, summary);
}

std::string render(const Summary& summary) {
  const std::string engine = label_of(summary.info);
  std::string text = shortfalls_of(summary) + findings_of(summary);
  const Totals& totals = summary.totals;
  if (!totals.ops.empty()) text += table_of(totals.ops);
  text += fmt::format("{}, {}\n", engine, progress_line(summary));
  if (totals.whole_runs > totals.programs) {
    text += fmt::format("{}, as each ran on many sets of data\n",
                        counted(totals.whole_runs, "checked run"));
  } else if (totals.whole_runs > 0) {
    text += fmt::format("{} also ran whole\n", counted(totals.whole_runs, "program"));
  }
  if (totals.meant_valid > 0) {
    text += fmt::format("{}: {} undecided; of those meant to be valid, {} accepted\n",
                        counted(totals.instructions, "instruction"),
                        percent(totals.undecided, totals.instructions),
                        percent(totals.accepted, totals.meant_valid));
  }
  text += coverage_of(summary.libraries);
  for (const SavedFinding& saved : summary.findings) text += one_line(saved) + "\n";
  if (!summary.findings.empty()) text += count_by_severity(summary);
  for (const Stale& entry : summary.stale) text += render(entry);
  for (const SavedFinding& saved : summary.unexplained) {
    text += fmt::format("unexplained, and so no finding: {} ({})\n", saved.title(),
                        (summary.folder / saved.path).parent_path().string());
  }
  if (!summary.findings.empty() && summary.fuzzer.target == "programs" &&
      summary.fuzzer.engine.find('/') != std::string::npos) {
    text += fmt::format("to tell the adapter's faults from the engine's: {} conform --engine {}\n",
                        shell_word(program_invocation_name), shell_word(summary.fuzzer.engine));
  }
  if (summary.list != kKnownName) {
    text += fmt::format("{} is left as it is, and the findings are listed in {}\n",
                        (summary.folder / kKnownName).string(),
                        (summary.folder / summary.list).string());
  }
  return printable(text + fmt::format("saved in {}\n", summary.folder.string()));
}

}  // namespace strain::fuzz
