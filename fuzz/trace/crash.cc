#include "fuzz/trace/crash.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "fuzz/program/text.h"
#include "sanitizers/run/reports.h"

namespace strain::fuzz::trace {
namespace {

namespace fs = std::filesystem;
using run::Frame;

constexpr std::size_t kMostFrames = 20;
constexpr std::size_t kLongestFrame = 160;

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_tracers(const Frame& frame) { return has(frame.file, "/strain/tracing/"); }

bool is_users(const Frame& frame) {
  const auto is_in = [&](std::string_view folder) { return has(frame.file, folder); };
  const std::array libraries = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                "<frozen ",        "/torchinductor_", "<eval_with_key>"};
  return !is_tracers(frame) && std::ranges::none_of(libraries, is_in);
}

bool is_interpreters(const Frame& frame) {
  const std::string module = fs::path(frame.address.module).filename();
  return module.starts_with("python") || module.starts_with("libpython") ||
         module.starts_with("libtorch_python");
}

Line line_of(const Frame& frame) {
  std::ifstream file(frame.file);
  std::string source;
  for (int line = 0; line < frame.line; ++line) std::getline(file, source);
  const std::string folder = fs::current_path() / "";
  constexpr std::string_view kPackages = "-packages/";
  const std::size_t packages = frame.file.rfind(kPackages);
  const std::string name =
      frame.file.substr(packages != std::string::npos    ? packages + kPackages.size()
                        : frame.file.starts_with(folder) ? folder.size()
                                                         : 0);
  return {frame.file, frame.line, fmt::format("{}:{}", name, frame.line),
          std::string(trimmed(source))};
}

/// The tracer runs each op in a function that has the op's name, such as "aten::sum".
std::string op_in(const std::vector<Frame>& python) {
  const bool is_in_op = !python.empty() && is_tracers(python[0]) && has(python[0].function, "::");
  return is_in_op ? python[0].function : "";
}

}  // namespace

Blame blame_crash(const run::RawReport& crash) {
  run::Symbols symbols;
  const run::Report report = run::symbolised(crash, symbols);
  Blame blame{.kind = "crash", .title = report.title};
  if (!report.details.empty()) blame.error = report.details[0].text;

  // The frames from the interpreter on say the same as the stack of Python.
  const std::vector<Frame>& all = report.stacks.at(0).frames;
  const auto outside = std::ranges::find_if_not(all, is_interpreters);
  const std::span native(all.begin(), std::find_if(outside, all.end(), is_interpreters));
  CrashStack& shown = blame.stacks.emplace_back("native");
  for (const Frame& frame : native.first(std::min(native.size(), kMostFrames))) {
    Frame brief = frame;
    if (brief.function.size() > kLongestFrame)
      brief.function = brief.function.substr(0, kLongestFrame) + "...";
    shown.frames.push_back(run::describe(brief));
  }

  const std::string op = report.stacks.size() > 1 ? op_in(report.stacks[1].frames) : "";
  blame.why = op.empty() ? "this line had called the native code that crashed"
                         : fmt::format("this line was running {}", op);
  blame.fix = op.empty() ? "check what the line gives to that code"
                         : "check the memory under its operands; if that is sound, it is a bug in "
                           "PyTorch";
  if (report.stacks.size() > 1) {
    CrashStack& python = blame.stacks.emplace_back("python");
    for (const Frame& frame : report.stacks[1].frames) {
      if (is_tracers(frame)) continue;
      if (python.frames.size() < kMostFrames || is_users(frame))
        python.frames.push_back(fmt::format("{} in {}", line_of(frame).place, frame.function));
      if (!blame.cause && is_users(frame)) blame.cause = line_of(frame);
    }
  }
  if (!blame.cause)
    blame.why = "no line of the script was running" + (op.empty() ? "" : ", but " + op);
  return blame;
}

}  // namespace strain::fuzz::trace
