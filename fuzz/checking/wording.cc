#include "fuzz/checking/wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/checking/saved.h"
#include "fuzz/checking/test_writer.h"
#include "fuzz/output/files.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

/// A longer test is only saved.
constexpr std::size_t kLongestShown = 2500;
constexpr std::size_t kMostValuesShown = 6;

std::string describe(const Passed& tensor, const Bytes& elements) {
  const Layout& layout = tensor.layout;
  std::string text =
      fmt::format("{} = {} {}", tensor.name, name_of(layout.dtype), print_ints(layout.shape));
  if (layout.strides != contiguous_strides(layout.shape))
    text += ", strides " + print_ints(layout.strides, '(', ')');
  if (layout.offset != 0) text += fmt::format(", offset {}", layout.offset);
  const std::vector<double> values = values_in(elements, layout.dtype);
  std::vector<std::string> shown;
  for (std::size_t at = 0; values.size() <= kMostValuesShown && at < values.size(); ++at)
    shown.push_back(print_real(values[at], layout.dtype));
  return shown.empty() ? text : text + ": " + joined(shown, ", ");
}

/// Gives what became of the two files.
std::string save(const Problem& problem, const Shrunk& shrunk, const std::string& test) try {
  const std::string stem = saved_path(problem).string();
  const std::string text = print_case(shrunk.call, shrunk.failure.filled);
  if (std::ssize(text) > kMaxFileBytes) return "nothing, since the case is too large for a program";
  make_folder(problem.spec.folder);
  write_whole(stem + ".strain", text);
  if (test.empty()) return stem + ".strain, which is tried first next time";
  const std::string test_path = stem + (problem.language == Language::cpp ? ".cc" : ".py");
  write_whole(test_path, test);
  return fmt::format("{}.strain, which is tried first next time, and the test {}", stem, test_path);
} catch (const std::system_error& error) {
  return fmt::format("nothing: {}", error.what());
}

}  // namespace

check::Finding finding_of(const Problem& problem, const Shrunk& shrunk, const std::string& origin) {
  const Failure& failure = shrunk.failure;
  std::string text = fmt::format("{}: {}", problem.spec.name, failure.title);
  const auto add = [&](std::string_view label, std::string_view lines) {
    std::string head = std::string(label) + ":";
    for (const std::string_view line : split(lines, '\n'))
      text += fmt::format("\n  {:<10}{}", std::exchange(head, ""), line);
  };
  const std::string severity(name_of(severity_of(failure.fault)));
  add("severity", severity);
  add("fails",
      problem.describe(shrunk.call.signature) +
          (shrunk.also_fails.empty() ? "" : "; also with " + joined(shrunk.also_fails, ", ")));
  if (!shrunk.passes.empty()) add("passes", "with " + joined(shrunk.passes, "; with "));
  std::vector<std::string> tensors;
  tensors.reserve(failure.filled.tensors.size());
  for (std::size_t k = 0; k < failure.filled.tensors.size(); ++k)
    tensors.push_back(describe(failure.filled.tensors[k], failure.filled.elements[k]));
  add("tensors", joined(tensors, "\n"));
  for (const Detail& detail : failure.details) add(detail.label, detail.text);
  if (shrunk.failures < shrunk.runs) {
    add("rate",
        fmt::format("{} of {} in a new process, so it depends on chance or on earlier calls",
                    shrunk.failures, counted(shrunk.runs, "more call")));
  }
  if (failure.fault == Fault::hang)
    add("advice",
        "after a fork, which is the default, a kernel cannot use threads that were started before "
        "the check");
  add("found", origin);

  std::string test;
  try {
    test = write_test(problem, shrunk.call, failure);
  } catch (const std::runtime_error& error) {
    add("test", error.what());
  }
  if (!problem.spec.folder.empty()) add("saved", save(problem, shrunk, test));
  if (!test.empty() && test.size() <= kLongestShown) text += "\n\nA test to paste:\n\n" + test;
  check::Finding finding(text);
  finding.title = failure.title;
  finding.severity = severity;
  finding.sizes = shrunk.call.signature.sizes;
  finding.test = test;
  return finding;
}

}  // namespace strain::fuzz::checking
