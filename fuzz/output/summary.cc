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

}  // namespace

std::vector<std::string> SavedFinding::other_titles() const {
  std::vector<std::string> titles;
  for (const Variant& variant : variants) {
    const std::string& other = variant.identity.title;
    if (other != title() && std::ranges::count(titles, other) == 0) titles.push_back(other);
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
  return std::ranges::count(findings, false, &SavedFinding::is_known);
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
  const std::size_t known = summary.findings.size() - summary.new_findings();
  return fmt::format("{:.0f} s: {} ({} a second), {} in the corpus, {}{}", summary.seconds,
                     counted(programs, summary.fuzzer.target == "programs" ? "program" : "input"),
                     grouped(std::llround(rate)), grouped(summary.corpus),
                     counted(summary.new_findings(), known > 0 ? "new finding" : "finding"),
                     known > 0 ? fmt::format(", {} known", known) : "");
}

std::string render(const Stale& entry) {
  return fmt::format(
      "known, but {}: {}\n",
      entry.has_input ? "no longer reproduces" : "not seen, and it has no program to replay",
      entry.title);
}

std::string render(const SavedFinding& saved, const Summary& summary) {
  Finding finding = with_triage_details(saved.bug);
  for (const std::string& title : saved.other_titles()) finding.details.push_back({"also", title});
  return render(finding, label_of(summary.info),
                replay_command(summary.fuzzer, summary.folder / saved.path), saved.title());
}

std::string render(const Summary& summary) {
  const std::string engine = label_of(summary.info);
  std::string text = shortfalls_of(summary);
  for (const SavedFinding& saved : summary.findings) {
    if (!saved.is_known) text += render(saved, summary) + "\n";
  }
  const Totals& totals = summary.totals;
  if (!totals.ops.empty()) text += table_of(totals.ops);
  text += fmt::format("{}, {}\n", engine, progress_line(summary));
  if (totals.whole_runs > 0)
    text += fmt::format("{} also ran whole\n", counted(totals.whole_runs, "program"));
  if (totals.meant_valid > 0) {
    text += fmt::format("{}: {} undecided; of those meant to be valid, {} accepted\n",
                        counted(totals.instructions, "instruction"),
                        percent(totals.undecided, totals.instructions),
                        percent(totals.accepted, totals.meant_valid));
  }
  for (const SavedFinding& saved : summary.findings)
    text += fmt::format("{}: {}\n", saved.is_known ? "known" : "found", saved.title());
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
