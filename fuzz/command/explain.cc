#include <fmt/core.h>
#include <unistd.h>

#include "fuzz/command/subcommand.h"
#include "repro/explain/explanation.h"

namespace strain::fuzz {
namespace {

Action declare(Options& options) {
  static std::string log = "-";
  static std::string cases;
  options.text("LOG", log, "A file, or - for standard input", Options::Need::optional);
  options.text("--cases", cases, "A folder like repro/, to use in place of the built-in symptoms",
               Options::Need::optional);
  return [](bool json) {
    const auto diagnoses = explaining::load_documented_errors(
        cases.empty() ? own_target_folder() / "symptoms" : std::filesystem::path(cases));
    if (log == "-" && isatty(STDIN_FILENO) != 0)
      fmt::print(stderr, "Paste the log, then press Ctrl-D on a line of its own.\n");
    const auto explanation = explaining::explain(log, diagnoses);
    fmt::print("{}", json ? json_of(explanation) : render(explanation));
    return explanation.empty() ? kNothingFound : kFound;
  };
}

const Subcommand kExplain("explain", "Find the cause of an error message or a sanitizer's report",
                          "python train.py 2>&1 | strain explain", declare);

}  // namespace
}  // namespace strain::fuzz
