#include "fuzz/process/python.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "fuzz/process/process.h"
#include "fuzz/process/scratch.h"
#include "fuzz/process/spawn.h"
#include "fuzz/process/temporary_folder.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

bool is_python_file(std::string_view engine) { return engine.ends_with(".py"); }

/// "inductor@2.14" for "Torch.compile@2.14".
std::string plain_name(std::string_view engine) {
  constexpr std::string_view kAlias = "torch.compile";
  const std::string name = lower_case(engine);
  return without_version(name) == kAlias ? "inductor" + name.substr(kAlias.size()) : name;
}

bool is_program(const fs::path& path) {
  return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path);
}

/// Empty if there is none. Links are kept, since a virtual environment is known by its own.
fs::path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? fs::absolute(name) : "";
  const std::string folders = variable("PATH");
  for (const std::string_view folder : split(folders, ':')) {
    if (is_program(fs::path(folder) / name)) return fs::absolute(fs::path(folder) / name);
  }
  return {};
}

/// The newest that ci/engines has installed beside this build, or nothing.
fs::path pinned_interpreter(const std::string& engine) {
  fs::path newest;
  std::error_code missing;
  for (const auto& prefix :
       fs::directory_iterator(own_target_folder() / "../../engines", missing)) {
    const std::string name = prefix.path().filename();
    const fs::path python = prefix.path().lexically_normal() / "bin/python";
    if ((name == engine || without_version(name) == engine) && is_program(python) &&
        strverscmp(python.c_str(), newest.c_str()) > 0)
      newest = python;
  }
  return newest;
}

fs::path default_interpreter(const std::string& engine) {
  if (const std::string own = variable("STRAIN_PYTHON"); !own.empty()) return find_program(own);
  if (fs::path pinned = pinned_interpreter(engine); !pinned.empty()) return pinned;
  return find_program("python3");
}

// Through a link to its prefix, an interpreter would not find its libraries.
fs::path interpreter_of(const Fuzzer& fuzzer) {
  return fs::canonical(fuzzer.path.parent_path()) / fuzzer.path.filename();
}

}  // namespace

bool is_python_engine(std::string_view engine) {
  return is_python_file(engine) ||
         std::ranges::count(kPythonEngines, without_version(plain_name(engine))) > 0;
}

Fuzzer python_fuzzer(const Choice& choice) {
  const bool is_file = is_python_file(choice.engine);
  const std::string engine = is_file ? choice.engine : plain_name(choice.engine);
  if (is_file) check_errno(access(engine.c_str(), R_OK) == 0, engine);
  if (choice.target != "programs" || (!choice.sanitizer.empty() && choice.sanitizer != "none")) {
    throw std::runtime_error(
        fmt::format("{} runs in Python, with the target 'programs' and no sanitizer", engine));
  }
  const bool has_version = !is_file && engine != without_version(engine);
  Fuzzer fuzzer{!choice.python.empty() ? find_program(choice.python)
                : has_version          ? pinned_interpreter(engine)
                                       : default_interpreter(engine),
                "programs", engine, "none"};
  if (!fuzzer.path.empty()) {
    if (!choice.python.empty()) fuzzer.flags.push_back("--python=" + fuzzer.path.string());
    return fuzzer;
  }
  throw std::runtime_error(fmt::format(
      "there is no interpreter {}; give one with --python, or {}",
      choice.python.empty() ? "for " + engine : shell_word(choice.python),
      is_file ? "install python3" : OptionalEngine{without_version(engine)}.how_to_get()));
}

std::map<std::string, std::string> files_saved_by(const std::string& reproducer,
                                                  const Fuzzer& fuzzer) {
  if (!is_python_engine(fuzzer.engine) || reproducer.find("__file__") == std::string::npos)
    return {};
  const TemporaryFolder folder(scratch_folder() / "reproducer");
  const fs::path script = folder / "repro.py";
  std::ofstream(script) << reproducer;
  const Launch launch{.command = {interpreter_of(fuzzer), script},
                      .limits = Limits().impatient(),
                      .on_message = [](const Message&) {}};
  const Ending ending = run_worker(launch, SharedStatus());
  std::map<std::string, std::string> files;
  for (const fs::path& file : fs::directory_iterator(folder.path())) {
    if (file != script) files[file.extension()] = read_input(file);
  }
  if (files.empty()) throw std::runtime_error("the reproducer has saved no file: " + ending.log);
  return files;
}

fs::path python_package() {
  const fs::path folder = own_target_folder() / "python";
  // In the wheel, the command and its targets are inside the package.
  return fs::exists(folder / "strain") ? folder / "strain"
                                       : (folder / "../../..").lexically_normal();
}

std::vector<std::string> python_command(const Fuzzer& fuzzer) {
  return {interpreter_of(fuzzer),
          "-B",
          python_package() / "worker.py",
          own_target_folder() / "python/host.so",
          scratch_folder(),
          is_python_file(fuzzer.engine) ? fs::absolute(fuzzer.engine).string()
                                        : std::string(without_version(fuzzer.engine))};
}

}  // namespace strain::fuzz
