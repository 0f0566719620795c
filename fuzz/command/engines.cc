#include <fmt/core.h>

#include <map>

#include "fuzz/command/subcommand.h"
#include "fuzz/output/json.h"
#include "fuzz/process/python.h"
#include "fuzz/program/derivative.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

std::vector<EngineEntry> list_engines(const std::string& python) {
  const std::vector<Fuzzer> fuzzers = list_fuzzers(own_target_folder());
  std::vector<EngineEntry> engines;
  for (const Fuzzer& fuzzer : fuzzers) {
    if (engines.empty() || engines.back().name != fuzzer.engine) engines.push_back({fuzzer.engine});
    engines.back().fuzzers.push_back(fuzzer);
  }
  for (const std::string_view name : kPythonEngines) engines.push_back({std::string(name)});
  for (EngineEntry& engine : engines) {
    try {
      const Fuzzer fuzzer = choose(fuzzers, {.engine = engine.name, .python = python});
      engine.info = describe(fuzzer);
      if (engine.fuzzers.empty()) engine.fuzzers.push_back(fuzzer);
    } catch (const std::exception& error) {
      engine.problem = error.what();
    }
  }
  for (const OptionalEngine& optional : missing_engines(fuzzers)) {
    engines.push_back(
        {.name = std::string(optional.name), .problem = "not built: " + optional.how_to_get()});
  }
  return engines;
}

/// "programs (address, none), schedules (thread)"
std::string targets_of(const EngineEntry& engine) {
  std::map<std::string, std::vector<std::string>> sanitizers;
  for (const Fuzzer& fuzzer : engine.fuzzers) sanitizers[fuzzer.target].push_back(fuzzer.sanitizer);
  std::vector<std::string> targets;
  targets.reserve(sanitizers.size());
  for (const auto& [target, names] : sanitizers)
    targets.push_back(fmt::format("{} ({})", target, joined(names, ", ")));
  return joined(targets, ", ");
}

bool is_no_derivative(const std::string& op) { return order_of(op) == 0; }

std::string lacks_of(const TargetInfo& info) {
  std::vector<std::string> lacks = info.lacked_dtypes;
  if (std::ranges::all_of(info.ops, is_no_derivative)) lacks.emplace_back("jvp hvp");
  return lacks.empty() ? "" : "; lacks " + printable(joined(lacks, " "));
}

int engines_command(const std::string& python, bool json) {
  const std::vector<EngineEntry> engines = list_engines(python);
  if (json) {
    fmt::print("{}", json_of(engines));
    return kNothingFound;
  }
  fmt::print("{:<17} {:<9} {:>3}  {}\n", "engine", "version", "ops", "targets (sanitizers)");
  for (const EngineEntry& engine : engines) {
    if (engine.info) {
      fmt::print("{:<17} {:<9} {:>3}  {}\n", engine.name, printable(engine.info->version),
                 std::ranges::count_if(engine.info->ops, is_no_derivative),
                 targets_of(engine) + lacks_of(*engine.info));
    } else {
      fmt::print("{:<17} {}\n", engine.name, printable(engine.problem));
    }
  }
  return kNothingFound;
}

const Subcommand kEngines("engines", "List the engines and their fuzz targets",
                          "strain engines --json", [](Options& options) {
                            static std::string python;
                            options.python(python);
                            return Action([](bool json) { return engines_command(python, json); });
                          });

}  // namespace
}  // namespace strain::fuzz
