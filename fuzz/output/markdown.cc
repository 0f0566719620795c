#include "fuzz/output/markdown.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <fstream>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// A tracker takes some tens of thousands of characters.
constexpr std::size_t kLongestBlock = 16 << 10;
constexpr std::string_view kReproducerHeading = "\n## Reproducer\n\n";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (std::string_view("\\`*[]<>|&~#@!$").find(c) != std::string_view::npos) result += '\\';
    result += c == '\n' ? ' ' : c;
  }
  return result;
}

/// Its fence is longer than any run of backticks inside.
std::string block(std::string_view text, std::string_view language = "") {
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  const std::string body = printable(text.substr(0, kLongestBlock));
  return fmt::format("{0}{1}\n{2}{3}{0}\n\n", fence, language, body,
                     text.size() > kLongestBlock ? " ...\n"
                     : body.ends_with('\n')      ? ""
                                                 : "\n");
}

std::string cpu_field(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(':');
    if (colon != std::string::npos && trimmed(std::string_view(line).substr(0, colon)) == key)
      return std::string(trimmed(std::string_view(line).substr(colon + 1)));
  }
  return {};
}

std::string describe_cpu() {
  std::vector<std::string> parts = {cpu_field("model name")};
  const std::string flags = fmt::format(" {} {} ", cpu_field("flags"), cpu_field("Features"));
  for (const std::string flag : {"avx2", "fma", "f16c", "avx512f", "avx512_bf16", "avx512_fp16",
                                 "amx_tile", "asimd", "sve"}) {
    if (flags.find(" " + flag + " ") != std::string::npos) parts.push_back(flag);
  }
  std::erase(parts, "");
  return joined(parts, ", ");
}

std::string describe_system() {
  utsname name{};
  uname(&name);
  return fmt::format("{} {} on {}", name.sysname, name.release, name.machine);
}

/// In Python if it can be, and otherwise in C++. Where there is none, it says why.
std::string reproducer_of(const Bug& bug, ExportServer& exporter) {
  const Exhibit exhibit{bug.finding, bug.identity.title, bug.notes,
                        bug.rate.failed < bug.rate.runs};
  std::string why;
  for (const Language language : {Language::python, Language::cpp}) {
    try {
      const std::string code = exporter.write({language, {exhibit}});
      if (code.size() <= kLongestBlock)
        return block(code, language == Language::python ? "python" : "cpp");
      why = "it is too long for a tracker, so write it to a file with strain export";
    } catch (const std::exception& error) {
      why = error.what();
    }
  }
  return fmt::format("There is none here: {}.\n\n", escaped(why));
}

}  // namespace

std::string reproducer_in(std::string_view report) {
  const std::string text = plain_text(report);
  const std::size_t heading = text.find(kReproducerHeading);
  if (heading == std::string::npos) return {};
  const std::string_view rest = std::string_view(text).substr(heading + kReproducerHeading.size());
  const std::string_view fence = rest.substr(0, rest.find_first_not_of('`'));
  const std::size_t start = rest.find('\n') + 1;
  if (fence.empty() || start == 0) return {};
  return std::string(rest.substr(start, rest.find(fence, start) - start));
}

std::string markdown_of(const SavedFinding& saved, const Summary& summary, ExportServer& exporter) {
  const Bug& bug = saved.bug;
  const Finding& finding = bug.finding;
  std::string text = fmt::format("# {}\n\n", escaped(saved.title()));
  text += fmt::format("- Severity: {}.\n", escaped(heading_of(saved)[0].text));
  if (!bug.catalog.name.empty()) {
    text += fmt::format("- It is {} in Strain's catalogue: {}.\n- Upstream report: {}.\n",
                        escaped(bug.catalog.name), escaped(bug.catalog.bug),
                        escaped(bug.catalog.upstream));
  }
  // These sentences are Strain's own, and hold code spans.
  for (const std::string& sentence : bug.needs)
    text += fmt::format("- It {}.\n", printable(sentence));
  if (bug.identity.ops.size() > 1)
    text += fmt::format("- These ops fail alike: {}.\n", escaped(joined(bug.identity.ops, ", ")));
  for (const std::string& title : saved.other_titles())
    text += fmt::format("- It also shows as: {}\n", escaped(title));
  if (bug.rate.runs > 0)
    text += fmt::format("- It reproduces in {} of {} runs.\n", bug.rate.failed, bug.rate.runs);
  if (!text.ends_with("\n\n")) text += "\n";

  const std::string outcome = render(finding, label_of(summary.info), "");
  text += "## Expected and got\n\n" + block(outcome);
  text += std::string(kReproducerHeading.substr(1)) + reproducer_of(bug, exporter);
  text += "## Program\n\n" + block(finding.input) +
          block(replay_command(summary.fuzzer, summary.folder / saved.path), "sh");
  text += "## Versions\n\n| | |\n|---|---|\n";
  const auto row = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("| {} | {} |\n", label, escaped(value));
  };
  row("Engine", label_of(summary.info));
  row("Options", joined(summary.fuzzer.flags, " "));
  row("CPU", describe_cpu());
  row("System", describe_system());
  row("Strain", STRAIN_VERSION);
  return text;
}

}  // namespace strain::fuzz
