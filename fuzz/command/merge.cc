#include "fuzz/campaign/merge.h"

#include <fmt/core.h>

#include "fuzz/command/progress.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/output/json.h"

namespace strain::fuzz {
namespace {

Summary run_merge(const Fuzzer& fuzzer, const MergeOptions& options) {
  Progress progress;
  Audience audience = progress.audience();
  audience.on_progress = [](const Summary&) {};
  return merge_campaigns(fuzzer, options, audience);
}

Action declare(Options& options) {
  static MergeOptions merge;
  static Choice choice{.engine = {}};
  static std::string out;
  static Ranking ranking;
  options.texts("DIR", merge.folders, "The campaigns' folders", Options::Need::required);
  options.text("--out", out, "The folder to add them to, which may be new",
               Options::Need::required);
  options.text("--engine", choice.engine, "What runs the corpus (default: the campaigns' engine)",
               Options::Need::optional);
  options.python(choice.python);
  options.sanitizer(choice.sanitizer);
  options.ranking(ranking);
  options.limits(merge.limits);
  return [](bool json) {
    merge.out = out;
    merge.catalog = ranking.catalog;
    merge.fail_on = ranking.fail_on();
    const Summary summary = run_merge(
        choose(list_fuzzers(own_target_folder()), choice_of(merge.folders, choice)), merge);
    fmt::print("{}", json ? json_of(summary) : render(summary));
    return status_of(summary);
  };
}

const Subcommand kMerge("merge", "Join campaigns from several machines, and minimise their corpus",
                        "strain merge from-a from-b --out joined", declare);

}  // namespace
}  // namespace strain::fuzz
