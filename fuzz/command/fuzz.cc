#include <fmt/core.h>

#include "fuzz/command/progress.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/output/json.h"
#include "fuzz/output/junit.h"
#include "fuzz/output/verdict.h"

namespace strain::fuzz {
namespace {

using Verdict = TestCase::Verdict;

TestCase case_of_the_whole(const Summary& summary) {
  TestCase whole{"the campaign runs to its end"};
  if (summary.was_interrupted) whole = {whole.name, Verdict::skipped, "it was interrupted"};
  const std::string why = why_inconclusive(summary);
  return why.empty() ? whole : TestCase{whole.name, Verdict::error, why};
}

std::vector<TestCase> cases_of(const Summary& summary) {
  std::vector<TestCase> cases = {case_of_the_whole(summary)};
  for (const Blocked& blocked : blocked_in(summary))
    cases.push_back({render(blocked), Verdict::skipped, "not checked"});
  for (const SavedFinding& saved : summary.findings) {
    const std::string_view severity = name_of(saved.severity());
    const std::string message = saved.is_known ? "known"
                                : summary.fails_for(saved)
                                    ? std::string(name_of(saved.bug.finding.kind))
                                    : fmt::format("{}, which --fail-on lets pass", severity);
    cases.push_back({saved.title(), summary.fails_for(saved) ? Verdict::failure : Verdict::skipped,
                     message, render_with_program(saved, summary), std::string(severity)});
  }
  for (const Stale& entry : summary.stale)
    cases.push_back({entry.title, Verdict::skipped, "stale", render(entry)});
  for (const SavedFinding& saved : summary.unexplained) {
    cases.push_back({saved.title(),
                     has_unexcused_deaths(summary) ? Verdict::error : Verdict::skipped,
                     "unexplained", render(saved, summary)});
  }
  return cases;
}

Action declare(Options& options) {
  static Choice choice;
  static CampaignOptions campaign;
  static std::string out;
  static std::string known;
  static std::string junit;
  static Ranking ranking;
  options.engine(choice);
  options.number("--time", campaign.seconds, "Seconds to fuzz for", 0.1, 1e9);
  options.whole("--jobs", campaign.jobs, "Workers, which share one corpus", 1, 1024);
  options.seed(campaign.seed);
  options.text("--ops", campaign.ops, "Generate only these ops: a,b,c", Options::Need::optional);
  options.flag("--concurrent", campaign.is_concurrent,
               "Generate only programs with concurrent lines");
  options.flag("--unguided", campaign.is_unguided,
               "Keep no corpus and learn no sizes, so that coverage steers nothing");
  options.text("--cover", campaign.cover,
               "Measure the libraries with these words in their names: a,b, or none",
               Options::Need::optional);
  options.text("--out", out, "The campaign's folder (default: a new one under strain-out/)",
               Options::Need::optional);
  options.known(known);
  options.ranking(ranking);
  options.junit(junit);
  options.limits(campaign.limits);
  return [](bool json) {
    campaign.out = out;
    campaign.known = known;
    campaign.catalog = ranking.catalog;
    campaign.fail_on = ranking.fail_on();
    JUnit results(junit, "strain fuzz " + choice.engine);
    return results.around([&] {
      const Fuzzer fuzzer = choose(list_fuzzers(own_target_folder()), choice);
      const Summary summary = run_campaign(fuzzer, campaign, Progress().audience());
      fmt::print("{}", json ? json_of(summary) : render(summary));
      results.rename("strain fuzz " + fuzzer.engine);
      results.finish(cases_of(summary), summary.seconds);
      if (json && status_of(summary) == kFailed)
        fmt::print(stderr, "inconclusive: {}\n", printable(why_inconclusive(summary)));
      return status_of(summary);
    });
  };
}

const Subcommand kFuzz("fuzz", "Run generated programs on an engine",
                       "strain fuzz --engine libtorch --time 300 --out out", declare);

}  // namespace
}  // namespace strain::fuzz
