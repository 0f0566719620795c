#include "fuzz/output/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "fuzz/output/export/body.h"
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

struct Build {
  Traits traits;
  bool dirties_heap = false;
};

const Exporter& exporter_for(const TargetInfo& info, Dialect dialect) {
  if (info.target != "programs") {
    throw CannotExport(
        fmt::format("only programs can be exported, and not inputs of the target {}", info.target));
  }
  if (const Exporter* exporter = Exporter::find(info.engine, dialect)) return *exporter;
  throw CannotExport(
      languages_of(info.engine).empty()
          ? fmt::format("there is no exporter for the engine '{}'; its finding replays with "
                        "`strain replay`",
                        info.engine)
          : fmt::format("{} has no Python API to export to; use cpp or gtest", info.engine));
}

/// Writes the exhibit's statements, and gives how to build them.
Build write(const Exhibit& exhibit, bool is_gtest, Code& code) {
  const Exporter& exporter =
      exporter_for(exhibit.info, code.is_python() ? Dialect::python : Dialect::cpp);
  const EngineInfo engine =
      exporter.promises != nullptr ? exporter.promises(exhibit.info) : EngineInfo();
  const Script script = script_of(exhibit, engine);
  const std::unique_ptr<Backend> backend = exporter.make(script, code);
  write_body(script, *backend, engine.threads, is_gtest, code);
  return {backend->traits(), script.needs_dirty_heap};
}

std::string one_line(std::string_view text) { return joined(split(trimmed(text), '\n'), " "); }

/// "x.cc", as a word that no command takes for an option.
std::string file_word(std::string_view name, std::string_view extension) {
  const bool has_extension = name.find('.') != std::string_view::npos;
  return shell_word(fmt::format("{}{}{}", name.starts_with('-') ? "./" : "", one_line(name),
                                has_extension ? "" : extension));
}

std::string commands(std::span<const Exhibit> exhibits, std::string_view name, const Build& build,
                     Language language) {
  const Traits& traits = build.traits;
  const std::string run = std::string("$ ") + (build.dirties_heap ? kNoThreadCache : "");
  if (language == Language::python) return run + "python3 " + file_word(name, ".py");
  const TargetInfo& info = exhibits[0].info;
  const bool sanitizes = std::ranges::any_of(
      exhibits, [](const Exhibit& exhibit) { return exhibit.finding.kind == "sanitizer"; });
  std::vector<std::string> words = {
      sanitizes && traits.needs_clang_to_sanitize ? "${CXX:-clang++}" : "${CXX:-c++}",
      traits.flags};
  if (sanitizes) {
    words.emplace_back(info.sanitizer == "thread"
                           ? "-g -fsanitize=thread"
                           : "-g -fsanitize=address,undefined -fno-sanitize-recover=all");
  }
  const std::string program = shell_word("./" + one_line(name.substr(0, name.rfind('.'))));
  words.insert(words.end(), {file_word(name, ".cc"), "-o", program, traits.libraries});
  if (language == Language::gtest) words.emplace_back("-lgtest_main -lgtest -pthread");
  std::erase(words, "");
  std::string text = fmt::format("$ {}\n{}{}", joined(words, " "), run, program);
  if ((traits.flags + traits.libraries).find("PREFIX") == std::string::npos) return text;
  return fmt::format("$ PREFIX=${{PREFIX:-/usr}}  # Where {} is installed.\n{}", info.engine, text);
}

std::string origin_of(const TargetInfo& info) {
  return one_line(fmt::format("Found by Strain in {} {}.", info.engine, info.version));
}

/// A title that starts as the commands do must not be taken for one.
std::string title_of(const Exhibit& exhibit) {
  const std::string title = one_line(exhibit.finding.title);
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
  const bool is_of_results = finding.kind.starts_with("wrong-") || finding.kind == "lost-precision";
  return !is_of_results && finding.kind != "refused-valid";
}

std::string suite(std::span<const Exhibit> exhibits, std::string_view name, bool by_title) {
  Code code(Dialect::cpp);
  Build build;
  std::set<std::string> names;
  std::vector<std::string> tests;
  for (const Exhibit& exhibit : exhibits) {
    const std::string base = camel_case(by_title ? exhibit.finding.title : exhibit.name);
    std::string test = base;
    for (int number = 2; !names.insert(test).second; ++number)
      test = fmt::format("{}No{}", base, number);
    code.comment(title_of(exhibit));
    code.open(fmt::format("TEST({}, {})", camel_case(exhibit.info.engine), test));
    const bool is_isolated = is_dangerous(exhibit.finding);
    if (is_isolated) {
      for (const char* header : {"<cstdlib>", "<iostream>"}) code.include(header);
      code.define(kIsolated);
      code.open("in_own_process([]");
    }
    try {
      const Build own = write(exhibit, true, code);
      build = {own.traits, build.dirties_heap || own.dirties_heap};
    } catch (const std::runtime_error& error) {
      if (by_title) throw;
      throw CannotExport(fmt::format("{}: {}", exhibit.name, error.what()));
    }
    if (is_isolated) code.close(");");
    code.close();
    tests.push_back(code.take_body());
  }
  code.include("<gtest/gtest.h>");
  const std::string header =
      fmt::format("{} Each test fails while its bug is there.\n\n{}", origin_of(exhibits[0].info),
                  commands(exhibits, name, build, Language::gtest));
  return commented(header, Dialect::cpp) + '\n' + code.head() + joined(tests, "\n");
}

std::string program(const Exhibit& exhibit, Language language) {
  const Dialect dialect = language == Language::python ? Dialect::python : Dialect::cpp;
  Code code(dialect);
  if (!code.is_python()) code.open("int main()");
  const Build build = write(exhibit, false, code);
  if (!code.is_python()) code.close();
  const std::string header =
      fmt::format("{}\n{} This fails while the bug is there.\n\n{}", title_of(exhibit),
                  origin_of(exhibit.info), commands({&exhibit, 1}, exhibit.name, build, language));
  return commented(header, dialect) + '\n' + code.head() + code.take_body();
}

}  // namespace
}  // namespace exporting

std::vector<Language> languages_of(std::string_view engine) {
  using exporting::Dialect;
  const auto has = [&](Dialect dialect) {
    return exporting::Exporter::find(engine, dialect) != nullptr;
  };
  std::vector<Language> languages;
  if (has(Dialect::cpp)) languages.push_back(Language::cpp);
  if (has(Dialect::python)) languages.push_back(Language::python);
  if (has(Dialect::cpp)) languages.push_back(Language::gtest);
  return languages;
}

void check_language(const TargetInfo& info, Language language) {
  using exporting::Dialect;
  exporting::exporter_for(info, language == Language::python ? Dialect::python : Dialect::cpp);
}

std::string reproducer(const Exhibit& exhibit, Language language) {
  return language == Language::gtest ? exporting::suite({&exhibit, 1}, exhibit.name, true)
                                     : exporting::program(exhibit, language);
}

std::string test_suite(std::span<const Exhibit> exhibits, std::string_view name) {
  if (exhibits.empty()) throw exporting::CannotExport("there is no finding to export");
  return exporting::suite(exhibits, name, false);
}

}  // namespace strain::fuzz
