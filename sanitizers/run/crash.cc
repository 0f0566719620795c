#include "sanitizers/run/crash.h"

#include <fmt/core.h>

#include <cstdlib>

#include "fuzz/process/spawn.h"

namespace strain::fuzz::run {
namespace {

/// Reads `  File "train.py", line 12 in step`. Python also prints remarks, which give nothing.
std::optional<Frame> python_frame_in(const std::string& line) {
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = " in ";
  const std::size_t number = line.rfind(kLine);
  const std::size_t function = line.find(kFunction, number);
  if (!line.starts_with(kFile) || function == std::string::npos) return std::nullopt;
  return Frame{{},
               line.substr(function + kFunction.size()),
               line.substr(kFile.size(), number - kFile.size()),
               static_cast<int>(std::strtol(&line[number + kLine.size()], nullptr, 10))};
}

}  // namespace

RawReport report_of(const Crash& crash) {
  RawReport report{"program", "crash",
                   fmt::format("a child process, {}, is killed by {} in {{1}}",
                               crash.program.filename().string(), signal_name(crash.signal))};
  if (!crash.cause.empty()) report.details.push_back({"crash", crash.cause});
  report.stacks.push_back({fmt::format("thread {} crashed", crash.thread), crash.stack});
  RawStack python{crash.is_python_thread ? "its Python stack" : "the main thread's Python stack"};
  for (const std::string& line : crash.python_lines)
    if (const std::optional<Frame> frame = python_frame_in(line)) python.frames.push_back(*frame);
  if (!python.frames.empty()) report.stacks.push_back(python);
  return report;
}

}  // namespace strain::fuzz::run
