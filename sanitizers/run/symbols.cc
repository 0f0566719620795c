#include "sanitizers/run/symbols.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "fuzz/finding/finding.h"
#include "fuzz/process/spawn.h"
#include "fuzz/program/text.h"
#include "sanitizers/run/executable.h"

namespace strain::fuzz::run {
namespace {

namespace fs = std::filesystem;

/// Keeps a command line within the system's limit.
constexpr std::size_t kBatch = 4096;

constexpr std::array kRuntimeModules = {"libc.so", "libpthread", "ld-linux",    "libstdc++",
                                        "libc++",  "libgcc_s",   "libasan",     "libtsan",
                                        "liblsan", "libubsan",   "libclang_rt", "libcudart"};
constexpr std::array kSanitizerNames = {"__interceptor_",  "___interceptor_", "__asan",
                                        "__tsan",          "__sanitizer",     "pthread_",
                                        "operator delete", "_start"};
constexpr std::array kLibraryNames = {"std::", "__gnu_cxx::", "__gthread_"};

template <typename Prefixes>
bool starts_with_any(std::string_view text, const Prefixes& prefixes) {
  return std::ranges::any_of(prefixes, [&](const char* each) { return text.starts_with(each); });
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// A demangled name without its return type, template arguments and parameters.
std::string short_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (std::size_t at = 0; at < function.size(); ++at) {
    const char letter = function[at];
    const std::string_view rest = function.substr(at);
    if (rest.starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (depth == 0 && name.ends_with("operator") && letter != '_' && !std::isalnum(letter)) {
      return name + std::string(rest.substr(0, rest.find('(', 1)));
    } else if (letter == '<' || letter == '(') {
      ++depth;
    } else if (letter == '>' || letter == ')') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && letter == ' ') {
      if (rest.starts_with(" const::")) {
        at += std::string_view("const").size();
      } else if (function[at - 1] == ')' && !contains(rest, "(")) {
        break;
      } else {
        name.clear();
      }
    } else if (depth == 0) {
      name += letter;
    }
  }
  return name;
}

bool is_standard_header(std::string_view file) {
  return contains(file, "/include/") && contains(file.substr(file.find("/include/")), "/c++/");
}

bool is_in_runtime_library(const Frame& frame) {
  return starts_with_any(fs::path(frame.address.module).filename().string(), kRuntimeModules) ||
         contains(frame.file, "compiler-rt/") || contains(frame.file, "libsanitizer/") ||
         (frame.line == 0 &&
          (frame.function == "free" || starts_with_any(frame.function, kSanitizerNames)));
}

/// `place` is "file:line", which a discriminator may follow.
Frame frame_of(const Address& address, std::string_view function, std::string_view place) {
  Frame frame{address, function == "??" ? "" : short_name(function)};
  const std::size_t colon = place.rfind(':');
  if (colon == std::string_view::npos) return frame;
  const long line = std::strtol(std::string(place.substr(colon + 1)).c_str(), nullptr, 10);
  if (line <= 0 || place.starts_with("??")) return frame;
  frame.file = fs::path(place.substr(0, colon)).lexically_normal();
  frame.line = static_cast<int>(line);
  return frame;
}

/// Empty if it fails.
std::optional<std::string> output_of(const std::string& command) {
  std::string text;
  // NOLINTNEXTLINE(bugprone-command-processor): each word of it has been quoted.
  std::FILE* pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) return std::nullopt;
  std::array<char, 4096> buffer = {};
  while (const std::size_t size = std::fread(buffer.data(), 1, buffer.size(), pipe))
    text.append(buffer.data(), size);
  return pclose(pipe) == 0 ? std::optional(text) : std::nullopt;
}

}  // namespace

Symbols::Symbols() {
  for (const std::string& name : {fmt::format("llvm-symbolizer-{}", __clang_major__),
                                  std::string("llvm-symbolizer"), std::string("addr2line")}) {
    const fs::path path = find_program(name, variable("PATH"), ".");
    if (path.empty()) continue;
    tool_ = shell_word(path.string()) + (name == "addr2line" ? " -f" : " --output-style=GNU");
    break;
  }
}

void Symbols::look_up(const std::string& module, const std::vector<std::uint64_t>& offsets) {
  // With that variable set, the tools would fetch debug information over the network.
  std::string command =
      fmt::format("DEBUGINFOD_URLS= {} -a -i -C -e {}", tool_, shell_word(module));
  for (const std::uint64_t offset : offsets) command += fmt::format(" {:#x}", offset);
  const std::optional<std::string> output = output_of(command + " </dev/null 2>/dev/null");
  if (!output) {
    unread_.insert(module);
    return;
  }

  // Each address is followed by two lines for each frame.
  const std::vector<std::string_view> lines = split(*output, '\n');
  Address address{module};
  for (std::size_t at = 0; at + 1 < lines.size(); ++at) {
    if (lines[at].starts_with("0x")) {
      address.offset = std::strtoull(std::string(lines[at]).c_str(), nullptr, 16);
    } else if (!lines[at].empty()) {
      known_[address].push_back(frame_of(address, lines[at], lines[at + 1]));
      ++at;
    }
  }
}

void Symbols::prepare(const std::vector<Address>& addresses) {
  std::map<std::string, std::vector<std::uint64_t>> wanted;
  for (const Address& address : addresses) {
    if (!known_.try_emplace(address).second || address.module.empty() || !has_tool()) continue;
    std::vector<std::uint64_t>& offsets = wanted[address.module];
    offsets.push_back(address.offset);
    if (offsets.size() == kBatch) look_up(address.module, std::exchange(offsets, {}));
  }
  for (const auto& [module, offsets] : wanted)
    if (!offsets.empty()) look_up(module, offsets);
}

std::vector<Frame> Symbols::frames(const std::vector<Address>& stack) {
  prepare(stack);
  std::vector<Frame> frames;
  for (const Address& address : stack) {
    const std::vector<Frame>& inlined = known_.at(address);
    frames.insert(frames.end(), inlined.begin(), inlined.end());
    if (inlined.empty()) frames.push_back({address});
  }
  return frames;
}

bool is_runtime(const Frame& frame) {
  return is_in_runtime_library(frame) || is_standard_header(frame.file) ||
         contains(frame.file, "/cuda_runtime.h") || starts_with_any(frame.function, kLibraryNames);
}

const Frame* own_frame(const std::vector<Frame>& frames) {
  auto found = std::ranges::find_if_not(frames, is_runtime);
  // Without debug information, a lambda that is inlined into std::thread has the library's name.
  if (found == frames.end()) found = std::ranges::find_if_not(frames, is_in_runtime_library);
  if (found == frames.end()) found = frames.begin();
  return found == frames.end() ? nullptr : &*found;
}

std::string describe(const Address& address) {
  return fmt::format("{}+{:#x}", fs::path(address.module).filename().string(), address.offset);
}

std::string describe(const Frame& frame) {
  const std::string function = frame.function.empty() ? "??" : frame.function;
  return frame.line > 0 ? fmt::format("{} at {}:{}", function, frame.file, frame.line)
                        : fmt::format("{} ({})", function, describe(frame.address));
}

}  // namespace strain::fuzz::run
