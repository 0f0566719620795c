#include "fuzz/command/subcommand.h"

#include <algorithm>

#include "fuzz/output/verdict.h"

namespace strain::fuzz {
namespace {

constinit const Subcommand* latest = nullptr;

}  // namespace

int status_of(const Summary& summary) {
  if (summary.has_failing_finding()) return kFound;
  return why_inconclusive(summary).empty() ? kNothingFound : kFailed;
}

void Options::engine(Choice& choice, Need need) {
  text("--engine", choice.engine,
       "A name from `strain engines`, or the path of a Python file, a fuzz target or a shared "
       "library",
       need);
  build(choice);
  python(choice.python);
}

void Options::build(Choice& choice) {
  one_of("--target", choice.target, "What to run",
         {"programs", "layers", "schedules", "lifetimes", "parsers"});
  sanitizer(choice.sanitizer);
  text("--cpu", choice.cpu,
       "The kernels of native, libtorch, torch or inductor: default, avx2 or avx512 (default: the "
       "engine's choice)",
       Need::optional);
  text("--device", choice.device,
       "Where it computes: cpu, cuda for PyTorch or JAX, vulkan for ggml, or simulated for native "
       "(default: cpu)",
       Need::optional);
  flag("--explore", choice.explores,
       "Run the engine's threads one at a time, in orders that replay");
}

void Options::python(std::string& path) {
  text("--python", path,
       "The interpreter for an engine in Python (default: the one that has Strain or the engine)",
       Need::optional);
}

void Options::sanitizer(std::string& name) {
  one_of("--sanitizer", name, "Which build (default: address, where there is one)",
         {"address", "thread", "none"});
}

void Options::limits(Limits& limits) {
  number("--timeout", limits.seconds,
         "Seconds after which one call into the engine is a hang (default: 10 to 120, by the "
         "engine's speed)",
         0.1, 1e9);
  whole("--memory", limits.memory_mib, "MiB that one worker may use", 64, 1L << 30);
}

void Options::known(std::string& path) {
  text("--known", path,
       "A list of accepted findings, such as a campaign's known.txt; only others fail",
       Need::optional);
}

void Options::junit(std::string& path) {
  text("--junit", path, "Also write the result to this file, as JUnit XML", Need::optional);
}

void Options::ranking(Ranking& ranking) {
  one_of("--fail-on", ranking.least_failing,
         "Only a finding of this severity, or a worse one, gives status 1",
         {kSeverityNames.begin(), kSeverityNames.end()});
  text("--catalog", ranking.catalog,
       "A folder like repro/findings, to use in place of the built-in catalogue of bugs",
       Need::optional);
}

Subcommand::Subcommand(const char* name, const char* purpose, const char* example,
                       Declare declare) noexcept
    : name(name),
      purpose(purpose),
      example(example),
      declare(declare),
      previous_(std::exchange(latest, this)) {}

std::vector<const Subcommand*> Subcommand::all() {
  std::vector<const Subcommand*> list;
  for (const Subcommand* each = latest; each != nullptr; each = each->previous_)
    list.push_back(each);
  std::sort(list.begin(), list.end(), [](const Subcommand* a, const Subcommand* b) {
    return std::string_view(a->name) < b->name;
  });
  return list;
}

}  // namespace strain::fuzz
