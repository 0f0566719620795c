#include "fuzz/process/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>

#include "fuzz/process/process.h"
#include "fuzz/process/python.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kSanitizers = {"address", "none", "thread"};

std::ptrdiff_t rank_of(std::string_view sanitizer) {
  return std::find(kSanitizers.begin(), kSanitizers.end(), sanitizer) - kSanitizers.begin();
}

bool comes_before(const Fuzzer& a, const Fuzzer& b) {
  const auto group = [](const Fuzzer& fuzzer) {
    return std::pair(fuzzer.engine != "native", without_version(fuzzer.engine));
  };
  if (group(a) != group(b)) return group(a) < group(b);
  if (a.engine != b.engine) return strverscmp(a.engine.c_str(), b.engine.c_str()) > 0;
  return std::pair(a.target, rank_of(a.sanitizer)) < std::pair(b.target, rank_of(b.sanitizer));
}

std::set<std::string> all_of(const std::vector<Fuzzer>& fuzzers, std::string Fuzzer::* field) {
  std::set<std::string> values;
  for (const Fuzzer& fuzzer : fuzzers) values.insert(fuzzer.*field);
  return values;
}

std::string no_such_engine(const std::vector<Fuzzer>& fuzzers, const std::string& engine) {
  const std::set<std::string> built = all_of(fuzzers, &Fuzzer::engine);
  std::vector<std::string_view> names(kPythonEngines.begin(), kPythonEngines.end());
  for (const std::string& name : built) names.push_back(without_version(name));
  for (const OptionalEngine& missing : missing_engines(fuzzers)) {
    names.push_back(missing.name);
    if (missing.name == without_version(engine)) {
      return fmt::format("the engine {} is not built: {}", missing.name, missing.how_to_get());
    }
  }
  const std::string hint = engine.find('@') == std::string::npos ? suggestion(engine, names) : "";
  return fmt::format("no engine '{}' is built, only {}, and in Python {}{}", engine,
                     joined(built, ", "), joined(kPythonEngines, ", "), hint);
}

Fuzzer at_path(const Choice& choice) {
  const bool is_hosted = is_library(choice.engine);
  check_errno(access(choice.engine.c_str(), is_hosted ? R_OK : X_OK) == 0, choice.engine);
  if (is_hosted && !choice.sanitizer.empty() && choice.sanitizer != "none") {
    throw std::runtime_error(
        "a shared library runs with no sanitizer; for one, build a target with strain_add_adapter");
  }
  const TargetInfo info =
      describe({.path = choice.engine, .target = {}, .engine = {}, .sanitizer = {}});
  if (!choice.sanitizer.empty() && choice.sanitizer != info.sanitizer) {
    throw std::runtime_error(fmt::format("{} was built for --sanitizer {}, not {}", choice.engine,
                                         info.sanitizer, choice.sanitizer));
  }
  return {fs::absolute(choice.engine), info.target, choice.engine, info.sanitizer};
}

Fuzzer with_flags(Fuzzer fuzzer, const Choice& choice) {
  if (!choice.cpu.empty()) fuzzer.flags.push_back("--cpu=" + lower_case(choice.cpu));
  // The CPU is where every engine computes unless told otherwise.
  if (const std::string device = lower_case(choice.device); !device.empty() && device != "cpu")
    fuzzer.flags.push_back("--device=" + device);
  if (!fuzzer.flags.empty() && fuzzer.target != "programs")
    throw std::runtime_error("--cpu and --device are for the target 'programs' alone");
  if (choice.explores && fuzzer.target != "programs")
    throw std::runtime_error("--explore is for the target 'programs' alone");
  if (choice.explores) fuzzer.flags.emplace_back("--explore");
  return fuzzer;
}

}  // namespace

bool is_library(const fs::path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.find_last_not_of(".0123456789") + 1).ends_with(".so");
}

std::vector<std::string> Fuzzer::command(const std::vector<std::string>& arguments) const {
  std::vector<std::string> words = {path};
  if (is_library(path))
    words = {own_target_folder() / "library-host", "--library=" + path.string()};
  if (is_python_engine(engine)) words = python_command(*this);
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

std::string OptionalEngine::how_to_get() const {
  return fmt::format("run ci/engines {} in Strain's source folder", name);
}

std::vector<OptionalEngine> missing_engines(const std::vector<Fuzzer>& fuzzers) {
  std::vector<OptionalEngine> missing;
  for (const std::string_view name : split(STRAIN_OUTSIDE_ENGINES, ' ')) {
    if (is_python_engine(name)) continue;
    const auto is_it = [&](const Fuzzer& fuzzer) { return without_version(fuzzer.engine) == name; };
    if (std::none_of(fuzzers.begin(), fuzzers.end(), is_it)) missing.push_back({name});
  }
  return missing;
}

fs::path own_target_folder() {
  // The executable may be replaced while a campaign runs.
  static const fs::path folder =
      (fs::canonical("/proc/self/exe").parent_path() / STRAIN_TARGETS_FROM_BIN).lexically_normal();
  return folder;
}

std::vector<Fuzzer> list_fuzzers(const fs::path& folder) {
  std::vector<Fuzzer> fuzzers;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
    const std::string name = entry.path().filename();
    const std::vector<std::string_view> parts = split(name, '-');
    if (parts.size() != 3 || rank_of(parts[2]) == std::ssize(kSanitizers)) continue;
    fuzzers.push_back(
        {entry.path(), std::string(parts[0]), std::string(parts[1]), std::string(parts[2])});
  }
  if (fuzzers.empty() && !fs::exists(folder / "python")) {
    throw std::runtime_error(fmt::format("there is no fuzz target in {}", folder.string()));
  }
  std::sort(fuzzers.begin(), fuzzers.end(), comes_before);
  return fuzzers;
}

Fuzzer choose(const std::vector<Fuzzer>& fuzzers, const Choice& choice) {
  if (is_python_engine(choice.engine)) return with_flags(python_fuzzer(choice), choice);
  if (choice.engine.find('/') != std::string::npos) return with_flags(at_path(choice), choice);
  const std::string engine = lower_case(choice.engine);
  const auto newest = std::find_if(fuzzers.begin(), fuzzers.end(), [&](const Fuzzer& fuzzer) {
    return fuzzer.engine == engine || without_version(fuzzer.engine) == engine;
  });
  if (newest == fuzzers.end()) throw std::runtime_error(no_such_engine(fuzzers, engine));

  std::vector<Fuzzer> left = fuzzers;
  const auto keep = [&](std::string Fuzzer::* field, const std::string& wanted,
                        std::string_view flag) {
    const std::set<std::string> offered = all_of(left, field);
    std::erase_if(left, [&](const Fuzzer& fuzzer) { return fuzzer.*field != wanted; });
    if (!left.empty()) return;
    throw std::runtime_error(fmt::format("{} is not built for {} {}, only for {}", newest->engine,
                                         flag, wanted, joined(offered, ", ")));
  };
  keep(&Fuzzer::engine, newest->engine, "--engine");
  keep(&Fuzzer::target, choice.target, "--target");
  if (!choice.sanitizer.empty()) keep(&Fuzzer::sanitizer, choice.sanitizer, "--sanitizer");
  return with_flags(left.front(), choice);
}

TargetInfo describe(const Fuzzer& fuzzer, const std::vector<std::string>& arguments) {
  std::optional<TargetInfo> info;
  // Some other libFuzzer target would ignore the question, and fuzz for ever but for `-runs`.
  Launch launch{.command = fuzzer.command({"--describe", "-runs=0"}),
                .on_message = [&](Message message) {
                  if (auto* answer = std::get_if<TargetInfo>(&message)) info = std::move(*answer);
                }};
  launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
  const Ending ending = run_worker(launch, SharedStatus());
  if (info) return *std::move(info);
  const std::string_view said = trimmed(ending.log);
  if (said.find(kOtherProtocol) != said.npos) {
    throw std::runtime_error(fmt::format(
        "{} was built for another version of Strain; rebuild it with this one", launch.command[0]));
  }
  const bool is_hosted = is_library(fuzzer.path) || is_python_engine(fuzzer.engine);
  const bool has_options = std::ranges::any_of(
      arguments, [](const std::string& argument) { return argument != "--cover="; });
  if ((is_hosted || has_options || !fuzzer.flags.empty()) && ending.code == 2)
    throw std::runtime_error(std::string(said));
  throw std::runtime_error(fmt::format("{} does not answer as a fuzz target of Strain{}{}",
                                       fuzzer.path.string(), said.empty() ? "" : ": ",
                                       said.substr(0, said.find('\n'))));
}

std::string label_of(const TargetInfo& info) {
  const std::string_view under = info.sanitizer == "address"  ? " under ASan"
                                 : info.sanitizer == "thread" ? " under TSan"
                                                              : "";
  return fmt::format("{} {}{}", info.engine, info.version, under);
}

}  // namespace strain::fuzz
