#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "fuzz/command/subcommand.h"
#include "fuzz/output/junit.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/program/text.h"
#include "repro/runner/reproduce.h"

namespace strain::fuzz {
namespace {

struct ReproOptions {
  std::vector<std::string> cases;
  bool verbose = false;
  std::string junit;
};

constexpr std::array<std::size_t, 5> kWidths = {24, 9, 40, 40, 6};

/// Each phrase starts a line, and runs on into indented ones.
std::vector<std::string> wrapped(const Phrases& phrases, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string& phrase : phrases) {
    std::string line;
    for (const std::string_view word : split(phrase, ' ')) {
      if (!trimmed(line).empty() && line.size() + word.size() > width) {
        lines.push_back(std::exchange(line, "  "));
      }
      line.append(word).append(" ");
    }
    lines.push_back(line);
  }
  return lines;
}

std::string row(const std::array<Phrases, kWidths.size()>& cells) {
  std::vector<std::string> lines;
  std::size_t start = 0;
  for (std::size_t column = 0; column < cells.size(); start += kWidths[column++] + 2) {
    const std::vector<std::string> cell = wrapped(cells[column], kWidths[column]);
    lines.resize(std::max(lines.size(), cell.size()));
    for (std::size_t i = 0; i < cell.size(); ++i) {
      lines[i].resize(std::max(lines[i].size(), start), ' ');
      lines[i] += cell[i];
    }
  }
  for (std::string& line : lines) line.pop_back();
  return joined(lines, "\n") + "\n";
}

std::string row(const std::string& name, const CheckResult& result) {
  const auto seen = [](const CaseRun& run, const Phrases& expected) {
    return run.problem.empty() ? expected : Phrases{"(" + run.problem + ")"};
  };
  const CaseCheck& check = result.check;
  return row({{{name, "  " + std::filesystem::path(check.patch).stem().string()},
               {check.sanitizer},
               seen(result.runs[0], check.symptoms),
               seen(result.runs[1], check.hardened),
               {all_as_expected(result.runs) ? "ok" : "FAILED"}}});
}

std::string indented(std::string_view text) {
  return "    " + joined(split(text, '\n'), "\n    ") + "\n";
}

/// What comes under the table: the engines' messages, and the whole output of each bad run.
std::string details(const CaseResult& result, bool verbose) {
  std::string text;
  for (const auto& [file, runs] : result.programs) {
    text += fmt::format("\n{}/{}\n", result.name, file);
    for (const CaseRun& run : runs) text += fmt::format("  {}\n{}", run.role, indented(run.output));
  }
  for (const CaseRun& run : result.all_runs()) {
    if (run.command.empty() || (run.problem.empty() && !verbose)) continue;
    text += fmt::format("\n{}, {}: {}\n  replay: {}\n{}", result.name, run.role,
                        run.problem.empty() ? "as expected" : run.problem, run.command,
                        indented(run.output));
  }
  return text;
}

int repro_command(const ReproOptions& options, JUnit& junit, bool json) {
  const std::vector<BuiltCase> cases = load_cases(options.cases);
  const Stopwatch watch;
  std::vector<TestCase> tests;
  // A token left in the environment would take the place of every case's search.
  unsetenv("STRAIN_SCHEDULE");
  const auto print = [&](const std::string& text) {
    if (!json) fmt::print("{}", printable(text));
    std::fflush(stdout);
  };
  print(row({{{"case, fault"}, {"sanitizer"}, {"with the fault"}, {"without it"}, {"result"}}}));
  std::vector<CaseResult> results;
  std::size_t passed = 0;
  for (const BuiltCase& built : cases) {
    const CaseResult& result = results.emplace_back(reproduce(built));
    for (const CheckResult& check : result.checks) print(row(result.name, check));
    const bool is_as_expected = all_as_expected(result.all_runs());
    if (is_as_expected) ++passed;
    tests.push_back({result.name,
                     is_as_expected ? TestCase::Verdict::passed : TestCase::Verdict::failure,
                     "not as expected", details(result, false)});
  }
  for (const CaseResult& result : results) print(details(result, options.verbose));
  print(fmt::format("\n{} of {} as expected\n", passed, results.size()));
  if (json) fmt::print("{}", json_of(results));
  junit.finish(tests, watch.seconds());
  return passed == results.size() ? kNothingFound : kFound;
}

Action declare(Options& options) {
  static ReproOptions repros;
  options.texts("CASE", repros.cases, "A case's name, or its built folder (default: all)",
                Options::Need::optional);
  options.flag("--verbose", repros.verbose, "Print the command and the output of every run");
  options.junit(repros.junit);
  return [](bool json) {
    JUnit junit(repros.junit, "strain repro");
    return junit.around([&] { return repro_command(repros, junit, json); });
  };
}

const Subcommand kRepro("repro", "Run reported failures, with their faults and without",
                        "strain repro view-strides --verbose", declare);

}  // namespace
}  // namespace strain::fuzz
