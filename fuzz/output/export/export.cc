#include "fuzz/output/export/export.h"

#include <fmt/core.h>

#include <cctype>

#include "fuzz/oracle/whole.h"
#include "fuzz/output/export/body.h"
#include "fuzz/output/export/spelled.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace exporting {
namespace {

constexpr std::size_t kLongestTestName = 80;
/// M_PERTURB does not reach the small blocks that glibc keeps for each thread.
constexpr const char* kNoThreadCache = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ";

constexpr std::string_view kIsolated = R"(
// Runs `body` in a process of its own, so that a crash or a hang leaves the other tests to run.
void in_own_process(void (*body)()) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto run = [body] {
    body();
    const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i)
      std::cerr << result.GetTestPartResult(i).message() << '\n';
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
})";

/// What writing an exhibit has shown of how to build and run it.
struct Recipe {
  Build build;
  bool dirties_heap = false;
  bool sanitizes = false;
};

/// Null if the engine has no calls of its own in this dialect.
std::unique_ptr<Writer> own_writer(const Script& script, const Adapter& adapter, Code& code) {
  const Dialect dialect = code.dialect();
  if (const Exporter* exporter = Exporter::find(script.engine.name, dialect))
    return exporter->make(script, code);
  std::optional<Spelling> spelling = adapter.spelling(dialect);
  if (!spelling) return nullptr;
  return make_spelled_writer(script, code, *std::move(spelling),
                             [&adapter, dialect](const Step& step) {
                               return adapter.spell(step.call(step.names()), dialect);
                             });
}

struct Job {
  const ExportRequest& request;
  const ExportedEngine& engine;
  EngineInfo info = engine.adapter.info();
  bool calls_adapter = false;

  /// Writes the exhibit's statements, and adds what they need to `recipe`.
  void write(const Exhibit& exhibit, Code& code, Recipe& recipe) const {
    const Script script = script_of(exhibit, engine);
    if (!info.modes.empty()) engine.adapter.set_mode(mode_of(exhibit.finding.way));
    const std::unique_ptr<Writer> writer = calls_adapter ? make_writer_through_adapter(script, code)
                                                         : own_writer(script, engine.adapter, code);
    write_body(script, *writer, request.language == Language::gtest, code);
    recipe = {writer->build(), recipe.dirties_heap || script.needs_dirty_heap,
              recipe.sanitizes ||
                  is_one_of(exhibit.finding.kind, {Kind::sanitizer, Kind::undefined_behaviour})};
  }
};

std::string one_line(std::string_view text) { return joined(split(trimmed(text), '\n'), " "); }

/// "x.cc", as a word that no command takes for an option.
std::string file_word(std::string_view name, std::string_view extension) {
  const bool has_extension = name.find('.') != std::string_view::npos;
  return shell_word(fmt::format("{}{}{}", name.starts_with('-') ? "./" : "", one_line(name),
                                has_extension ? "" : extension));
}

std::string commands(const Job& job, const Recipe& recipe) {
  const std::string& name = job.request.name;
  const Build& build = recipe.build;
  const std::string run = std::string("$ ") + (recipe.dirties_heap ? kNoThreadCache : "");
  if (job.request.language == Language::python) return run + "python3 " + file_word(name, ".py");
  std::vector<std::string> words = {
      recipe.sanitizes && build.needs_clang_to_sanitize ? "${CXX:-clang++}" : "${CXX:-c++}",
      build.flags};
  if (recipe.sanitizes) {
    words.emplace_back(job.engine.sanitizer == "thread"
                           ? "-g -fsanitize=thread"
                           : "-g -fsanitize=address,undefined -fno-sanitize-recover=all");
  }
  const std::string program = shell_word("./" + one_line(name.substr(0, name.rfind('.'))));
  words.insert(words.end(), {file_word(name, ".cc"), "-o", program, one_line(build.libraries)});
  if (job.request.language == Language::gtest) words.emplace_back("-lgtest_main -lgtest -pthread");
  std::erase(words, "");
  const std::string compile = joined(words, " ");
  std::string text;
  for (const auto& [variable, what] :
       {std::pair("PREFIX", one_line(job.info.name)), std::pair("STRAIN", std::string("Strain"))}) {
    if (compile.find(std::string("$") + variable) != std::string::npos)
      text += fmt::format("$ {0}=${{{0}:-/usr}}  # Where {1} is installed.\n", variable, what);
  }
  return fmt::format("{}$ {}\n{}{}", text, compile, run, program);
}

std::string origin_of(const EngineInfo& info) {
  return one_line(fmt::format("Found by Strain in {} {}.", info.name, info.version));
}

/// A title that starts as the commands do must not be taken for one.
std::string title_of(const Exhibit& exhibit) {
  const std::string title = one_line(exhibit.title);
  return title.starts_with('$') ? "Title: " + title : title;
}

std::string camel_case(std::string_view text) {
  std::string name;
  bool starts_word = true;
  for (const char c : text.substr(0, kLongestTestName)) {
    const auto letter = static_cast<unsigned char>(c);
    const bool is_part = letter < 128 && std::isalnum(letter) != 0;
    if (is_part) name += static_cast<char>(starts_word ? std::toupper(letter) : letter);
    starts_word = !is_part;
  }
  return name.empty() ? "Finding" : name;
}

/// Whether the engine may take the process down, now or in a later test.
bool is_dangerous(const Finding& finding) {
  // A result of the wrong form may be whatever lay in some memory.
  return !is_of_elements(finding.kind) && finding.kind != Kind::refused_valid;
}

std::string suite(const Job& job) {
  Code code(Dialect::cpp);
  Recipe recipe;
  std::set<std::string> names;
  std::vector<std::string> tests;
  for (const Exhibit& exhibit : job.request.exhibits) {
    const std::string base = camel_case(exhibit.name.empty() ? exhibit.title : exhibit.name);
    std::string test = base;
    for (int number = 2; !names.insert(test).second; ++number)
      test = fmt::format("{}No{}", base, number);
    code.comment(title_of(exhibit));
    code.open(fmt::format("TEST({}, {})", camel_case(job.info.name), test));
    const bool is_isolated = is_dangerous(exhibit.finding);
    if (is_isolated) {
      for (const char* header : {"<cstdlib>", "<iostream>"}) code.include(header);
      code.define(kIsolated);
      code.open("in_own_process([]");
    }
    job.write(exhibit, code, recipe);
    if (is_isolated) code.close(");");
    code.close();
    tests.push_back(code.take_body());
  }
  code.include("<gtest/gtest.h>");
  const std::string header = fmt::format("{} Each test fails while its bug is there.\n\n{}",
                                         origin_of(job.info), commands(job, recipe));
  return commented(header, Dialect::cpp) + '\n' + code.head() + joined(tests, "\n");
}

std::string program(const Job& job, Dialect dialect) {
  const Exhibit& exhibit = job.request.exhibits.at(0);
  Code code(dialect);
  Recipe recipe;
  if (!code.is_python()) code.open("int main()");
  job.write(exhibit, code, recipe);
  if (!code.is_python()) code.close();
  const std::string header =
      fmt::format("{}\n{} This fails while the bug is there.\n\n{}", title_of(exhibit),
                  origin_of(job.info), commands(job, recipe));
  return commented(header, dialect) + '\n' + code.head() + code.take_body();
}

}  // namespace
}  // namespace exporting

std::string reproducer(const ExportRequest& request, const ExportedEngine& engine) {
  const Dialect dialect = request.language == Language::python ? Dialect::python : Dialect::cpp;
  exporting::Job job{request, engine};
  const bool has_writer = exporting::Exporter::find(job.info.name, dialect) != nullptr;
  job.calls_adapter = !has_writer && !engine.adapter.spelling(dialect);
  if (job.calls_adapter && dialect == Dialect::python)
    throw Unsupported(job.info.name + " has no Python API to export to; use cpp or gtest");
  if (request.exhibits.empty()) return {};
  const auto write = [&] {
    return request.language == Language::gtest ? suite(job) : program(job, dialect);
  };
  try {
    return write();
  } catch (const Unsupported&) {
    if (has_writer || dialect == Dialect::python || std::exchange(job.calls_adapter, true)) throw;
    return write();
  }
}

}  // namespace strain::fuzz
