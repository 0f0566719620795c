#include "repro/runner/reproduce.h"

#include <fmt/core.h>

#include <set>

#include "fuzz/output/summary.h"
#include "fuzz/process/catalog.h"
#include "fuzz/process/replay.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path reproducer(const fs::path& folder, const CaseCheck& check, bool with_fault) {
  const std::string engine = with_fault ? fs::path(check.patch).stem().string() : "hardened";
  return folder / (check.sanitizer + "." + engine);
}

BuiltCase load_case(const fs::path& folder) {
  const fs::path file = folder / "case.json";
  const std::string text = read_input(file);
  BuiltCase built{fs::canonical(folder), {}};
  try {
    built.manifest = parse_case(text);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", file.string(), error.what()));
  }
  for (const CaseCheck& check : built.manifest.checks) {
    for (const bool with_fault : {true, false}) {
      const fs::path path = reproducer(folder, check, with_fault);
      check_errno(access(path.c_str(), X_OK) == 0, path.string() + " is not built");
    }
  }
  return built;
}

std::string first_missing(const Phrases& phrases, const std::string& output) {
  for (const std::string& phrase : phrases) {
    if (output.find(phrase) == std::string::npos) return fmt::format("it did not say '{}'", phrase);
  }
  return "";
}

/// Runs each scenario of a reproducer once, however many checks name it.
class Scenarios {
 public:
  CaseRun run(const char* role, const fs::path& executable, const std::string& scenario,
              bool must_fail, const Phrases& phrases) {
    const std::string command = shell_word(executable.string()) + " " + shell_word(scenario);
    auto [known, is_new] = endings_.try_emplace(command);
    Ending& ending = known->second;
    if (is_new) {
      ending = run_worker({.command = {executable, scenario}, .on_message = [](const Message&) {}},
                          SharedStatus());
    }
    const bool has_exited = ending.cause == Ending::Cause::exited;
    const bool has_passed = has_exited && ending.code == 0;
    CaseRun run{role, command, std::string(trimmed(ending.log))};
    if (!has_exited && ending.cause != Ending::Cause::signalled) {
      run.problem = "it ran out of time or memory";
    } else if (has_passed == must_fail) {
      run.problem = has_passed ? "it passed, and should have failed" : "it failed";
    } else {
      run.problem = first_missing(phrases, run.output);
    }
    return run;
  }

 private:
  std::map<std::string, Ending> endings_;
};

CaseRun run_program(const fs::path& file, const std::string& engine, const Phrases& phrases) {
  const std::vector<Fuzzer> fuzzers = list_fuzzers(own_target_folder());
  for (const OptionalEngine& missing : missing_engines(fuzzers)) {
    if (missing.name == engine) return {engine, "", "not built: " + missing.how_to_get()};
  }
  const Fuzzer fuzzer = choose(fuzzers, {engine});
  const Replay result = replay(fuzzer, read_input(file), {});
  CaseRun run{fuzzer.engine, replay_command(fuzzer, file), ""};
  for (const LineNote& note : result.notes) {
    if (note.outcome == "passed") continue;
    run.output += fmt::format("{}line {} {}: {}", run.output.empty() ? "" : "\n", note.line,
                              note.outcome, trimmed(note.why));
  }
  if (result.rejection) {
    run.problem = fmt::format("line {}: {}", result.rejection->line, result.rejection->cause);
  } else if (const auto& finding = result.finding ? result.finding : result.failure) {
    run.problem = "it gave the finding '" + finding->title() + "'";
  } else {
    run.problem = first_missing(phrases, run.output);
  }
  return run;
}

}  // namespace

std::vector<BuiltCase> load_cases(const std::vector<std::string>& names) {
  const fs::path home = own_target_folder() / "repro";
  std::set<std::string> known;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(home, missing)) {
    if (fs::exists(entry.path() / "case.json")) known.insert(entry.path().filename());
  }
  std::vector<BuiltCase> cases;
  for (const std::string& name : names.empty() ? std::vector(known.begin(), known.end()) : names) {
    const bool is_path = name.find('/') != std::string::npos;
    const std::string plain = known.contains(name) ? name : lower_case(name);
    if (!is_path && !known.contains(plain)) {
      throw std::runtime_error(fmt::format("no case '{}' is built, only {}{}", name,
                                           known.empty() ? "none" : joined(known, ", "),
                                           suggestion(plain, {known.begin(), known.end()})));
    }
    cases.push_back(load_case(is_path ? fs::path(name) : home / plain));
  }
  if (cases.empty()) throw std::runtime_error("there is no case in " + home.string());
  return cases;
}

CaseResult reproduce(const BuiltCase& built) {
  CaseResult result{built.folder.filename()};
  Scenarios scenarios;
  for (const CaseCheck& check : built.manifest.checks) {
    const fs::path faulty = reproducer(built.folder, check, true);
    const fs::path hardened = reproducer(built.folder, check, false);
    std::vector<CaseRun> runs = {
        scenarios.run("fault", faulty, check.scenario, true, check.symptoms),
        scenarios.run("hardened", hardened, check.scenario, check.refused, check.hardened)};
    for (const std::string& neighbour : check.neighbours) {
      for (const fs::path& executable : {faulty, hardened}) {
        runs.push_back(scenarios.run("neighbour", executable, neighbour, false, {}));
      }
    }
    result.checks.push_back({check, std::move(runs)});
  }
  for (const CaseProgram& program : built.manifest.programs) {
    result.programs.push_back({program.file, {}});
    for (const auto& [engine, phrases] : program.engines) {
      result.programs.back().runs.push_back(
          run_program(built.folder / program.file, engine, phrases));
    }
  }
  return result;
}

}  // namespace strain::fuzz
