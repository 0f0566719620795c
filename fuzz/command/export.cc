#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "fuzz/campaign/inputs.h"
#include "fuzz/campaign/triage.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/finding/json.h"
#include "fuzz/model/shape.h"
#include "fuzz/ops/check.h"
#include "fuzz/output/files.h"
#include "fuzz/process/exporter.h"
#include "fuzz/process/python.h"
#include "fuzz/program/file.h"
#include "fuzz/program/json_text.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/declared.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int kTries = 8;
constexpr int kTriesInAFolder = 2;

struct ExportOptions {
  std::vector<std::string> paths;
  /// Empty for the engine's own language.
  std::string as;
  std::string out;
  Choice choice;
  Limits limits;
};

struct Input {
  std::string file;
  /// It was found in a folder, which may well hold programs that pass.
  bool is_optional;
};

/// One file that is made.
struct Exported {
  /// Empty for standard output.
  std::string path;
  std::string text = {};
  /// The `file` and the `title` of each.
  Json findings = Json::array();
};

std::string json_of(const std::vector<Exported>& files, const TargetInfo& info,
                    std::string_view language) {
  Json reproducers = Json::array();
  for (const auto& [path, text, findings] : files) {
    reproducers.push_back(
        {{"path", path.empty() ? Json() : Json(path)}, {"findings", findings}, {"text", text}});
  }
  return json_text(Json{{"format", kJsonFormat},
                        {"engine", info.engine},
                        {"version", info.version},
                        {"as", language},
                        {"reproducers", reproducers}});
}

std::vector<Input> inputs_at(const std::vector<std::string>& paths) {
  std::vector<Input> inputs;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      inputs.push_back({path, false});
      continue;
    }
    for (const std::string& file : inputs_under({path}).files) inputs.push_back({file, true});
  }
  if (inputs.empty()) throw std::runtime_error("no program has a finding to export");
  return inputs;
}

/// A campaign calls every finding program.strain, so there it is the folder that has the name.
std::string name_for(const fs::path& file, std::set<std::string>& taken) {
  std::string base =
      file.stem() == "program" ? fs::absolute(file).parent_path().filename() : file.stem();
  base.resize(std::min<std::size_t>(base.size(), 200));
  for (char& c : base) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  base = lower_case(base);
  std::string name = base;
  for (int number = 2; !taken.insert(name).second; ++number)
    name = fmt::format("{}_{}", base, number);
  return name;
}

/// The reproducer spells out every declared tensor, and the worker holds them all meanwhile.
void check_data_fits(const Program& program, const Limits& limits) {
  constexpr std::int64_t kBytesOfAnElement = 32;
  std::int64_t bytes = 0;
  for (const Instruction& line : program) {
    if (!is_declaration(line)) continue;
    const Layout layout = layout_of(line);
    bytes += kBytesOfAnElement *
             static_cast<std::int64_t>(extent(layout.shape, layout.strides, layout.offset));
  }
  if (bytes >> 20 <= limits.memory_mib) return;
  throw ProgramError(1, 1,
                     fmt::format("writing out its tensors needs about {} MiB, and --memory is {}; "
                                 "raise that, or reduce the program first",
                                 bytes >> 20, limits.memory_mib));
}

/// Empty if the program passes every time.
std::optional<Exhibit> exhibit_of(const std::string& file, int tries, const Fuzzer& fuzzer,
                                  const Limits& limits, Triage& triage) {
  const std::string input = read_input(file);
  check_data_fits(load_program(input), limits);
  for (int tried = 0; tried < tries; ++tried) {
    Replay result = replay(fuzzer, input, limits);
    if (const auto& rejection = result.rejection)
      throw ProgramError(rejection->line, rejection->column, rejection->cause);
    if (result.failure) {
      throw std::runtime_error(fmt::format("{}: the worker ended outside the engine's code: {}",
                                           file, result.failure->title()));
    }
    if (!result.finding) continue;
    const Rate rate =
        result.finding->kind == Kind::hang ? Rate() : triage.measure(*result.finding, kTries);
    const std::vector<Bug> bugs = triage.diagnose(*result.finding, Triage::for_the_title());
    return Exhibit{.finding = *result.finding,
                   .title = bugs.empty() ? result.finding->title() : bugs.back().identity.title,
                   .notes = std::move(result.notes),
                   .is_flaky = tried > 0 || rate.failed < rate.runs};
  }
  return std::nullopt;
}

void save(const Exported& exported, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    std::error_code ignored;
    if (fs::equivalent(input.file, exported.path, ignored))
      throw std::runtime_error(exported.path + ": --out would overwrite this program");
  }
  make_folder(fs::absolute(exported.path).parent_path());
  write_whole(exported.path, exported.text);
  fmt::print(stderr, "wrote {}\n", printable(exported.path));
}

int export_command(ExportOptions options, bool json) {
  const bool is_in_python = is_python_engine(options.choice.engine);
  if (options.as.empty()) options.as = is_in_python ? "python" : "cpp";
  if (is_in_python && options.as != "python")
    throw std::runtime_error(options.choice.engine +
                             " has reproducers in Python alone; use --as python");
  const Language language = options.as == "python"  ? Language::python
                            : options.as == "gtest" ? Language::gtest
                                                    : Language::cpp;
  const Fuzzer fuzzer = choose(list_fuzzers(own_target_folder()), options.choice);
  const TargetInfo info = describe(fuzzer);
  ExportServer exporter(fuzzer, options.limits);
  exporter.write({language});
  const std::vector<Input> inputs = inputs_at(options.paths);
  const bool are_several = inputs.size() > 1 || inputs[0].is_optional;
  const bool is_suite = are_several && language == Language::gtest;
  if (inputs.size() > 1 && !is_suite && options.out.empty())
    throw std::runtime_error("several programs need --out DIR, or --as gtest for one file");
  const bool is_to_folder =
      !options.out.empty() &&
      ((are_several && !is_suite) || options.out.ends_with('/') || fs::is_directory(options.out));
  // With its prefix, no Python file hides a module of its name.
  const auto path_for = [&](const std::string& name) -> fs::path {
    if (!is_to_folder) return options.out;
    return fs::path(options.out) /
           fmt::format("repro_{}.{}", name, language == Language::python ? "py" : "cc");
  };

  const auto name_of = [](const fs::path& path) {
    return path.empty() ? "repro" : path.filename().string();
  };

  std::vector<Exported> files;
  Exported suite{path_for("tests")};
  ExportRequest tests{language, {}, name_of(suite.path)};
  std::vector<std::string> errors;
  std::set<std::string> names;
  Triage triage(fuzzer, options.limits);
  for (const auto& [file, is_optional] : inputs) {
    std::string where;
    try {
      std::optional<Exhibit> exhibit =
          exhibit_of(file, is_optional ? kTriesInAFolder : kTries, fuzzer, options.limits, triage);
      if (!exhibit) {
        const std::string note =
            fmt::format("{}: passes on {}, so there is no finding to export", file, label_of(info));
        is_optional ? fmt::print(stderr, "{}\n", printable(note)) : errors.push_back(note);
        continue;
      }
      where = file + ": ";
      const std::string name = name_for(file, names);
      const fs::path path = path_for(name);
      Exported exported{path, exporter.write({language, {*exhibit}, name_of(path)})};
      (is_suite ? suite : exported).findings.push_back({{"file", file}, {"title", exhibit->title}});
      if (is_suite) {
        tests.exhibits.emplace_back(*std::move(exhibit)).name = name;
      } else {
        files.push_back(std::move(exported));
      }
    } catch (const ProgramError& error) {
      errors.push_back(error.in_file(file));
    } catch (const std::runtime_error& error) {
      errors.push_back(where + error.what());
    }
  }
  if (!tests.exhibits.empty()) {
    suite.text = exporter.write(tests);
    files.push_back(std::move(suite));
  }

  for (const Exported& exported : files) {
    if (!exported.path.empty()) {
      save(exported, inputs);
      for (const auto& [extension, bytes] : files_saved_by(exported.text, fuzzer))
        save({fs::path(exported.path).replace_extension(extension), bytes}, inputs);
    }
    if (exported.path.empty() && !json) fmt::print("{}", exported.text);
  }
  if (files.empty() && errors.empty()) errors.emplace_back("no program has a finding to export");
  if (!errors.empty()) throw std::runtime_error(joined(errors, "\n"));
  if (json) fmt::print("{}", json_of(files, info, options.as));
  return kNothingFound;
}

Action declare(Options& options) {
  static ExportOptions exports;
  options.texts("FILE", exports.paths, "The programs, or folders of them", Options::Need::required);
  options.engine(exports.choice);
  options.one_of("--as", exports.as,
                 "What to write (default: cpp, or python for an engine in Python)",
                 {"cpp", "python", "gtest"});
  options.text("--out", exports.out, "The file, or a folder for several (default: standard output)",
               Options::Need::optional);
  options.limits(exports.limits);
  return [](bool json) { return export_command(exports, json); };
}

const Subcommand kExport("export", "Write a finding as a reproducer that needs no Strain",
                         "strain export bug.strain --engine libtorch --as python --out repro.py",
                         declare);

}  // namespace
}  // namespace strain::fuzz
