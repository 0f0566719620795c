#include "fuzz/output/junit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fuzz/finding/finding.h"
#include "fuzz/output/files.h"
#include "fuzz/output/json.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWholeRun = "the command runs to its end";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : valid_utf8(printable(text))) {
    const bool is_markup = c == '<' || c == '>' || c == '&' || c == '"';
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

}  // namespace

JUnit::JUnit(std::string path, std::string suite)
    : path_(std::move(path)), suite_(std::move(suite)) {
  check_writable(path_);
  check_is_markup(path_, "--junit");
  if (!fs::exists(path_) || fs::is_regular_file(fs::symlink_status(path_)))
    write({{kWholeRun, TestCase::Verdict::error, "it has not finished"}}, 0);
}

int JUnit::around(const std::function<int()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    if (!is_finished_)
      finish({{kWholeRun, TestCase::Verdict::error, "it failed", error.what()}}, 0);
    throw;
  }
}

void JUnit::finish(const std::vector<TestCase>& cases, double seconds) {
  is_finished_ = true;
  write(cases, seconds);
}

void JUnit::write(const std::vector<TestCase>& cases, double seconds) const {
  using Verdict = TestCase::Verdict;
  constexpr std::array kElements = {"", "failure", "error", "skipped"};
  if (path_.empty()) return;
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(cases, verdict, &TestCase::verdict);
  };
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" "
      "time=\"{:.3f}\">\n",
      escaped(suite_), cases.size(), count(Verdict::failure), count(Verdict::error),
      count(Verdict::skipped), seconds);
  for (const TestCase& each : cases) {
    xml += fmt::format(R"(    <testcase classname="{}" name="{}">)", escaped(suite_),
                       escaped(each.name));
    if (each.verdict != Verdict::passed) {
      const bool has_type = each.verdict == Verdict::failure && !each.severity.empty();
      xml += fmt::format(R"(<{0} message="{1}"{3}>{2}</{0}>)",
                         kElements.at(static_cast<std::size_t>(each.verdict)),
                         escaped(each.message), escaped(each.text),
                         has_type ? fmt::format(R"( type="{}")", escaped(each.severity)) : "");
    }
    xml += "</testcase>\n";
  }
  write_whole(path_, xml + "  </testsuite>\n</testsuites>\n");
}

}  // namespace strain::fuzz
