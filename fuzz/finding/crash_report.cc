#include "fuzz/finding/crash_report.h"

#include <algorithm>
#include <span>
#include <utility>

#include "fuzz/finding/go_report.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Words = std::initializer_list<std::string_view>;
constexpr auto kNowhere = std::string_view::npos;
constexpr std::size_t kMostFrames = 6;
constexpr std::size_t kMostStacks = 8;

bool has_any(std::string_view text, Words parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](auto part) { return text.find(part) != kNowhere; });
}

bool starts_with_any(std::string_view text, Words starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](auto start) { return text.starts_with(start); });
}

std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == kNowhere ? text : text.substr(at + mark.size());
}

std::string_view before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

/// The place before UBSan's "runtime error", or nothing. Go's panics have those words too.
std::string_view place_of_ubsan(std::string_view line) {
  const std::size_t end = line.find(": runtime error: ");
  if (end == kNowhere || end == 0) return {};
  std::string_view place = line.substr(0, end);
  place.remove_prefix(place.find_last_of(" /") + 1);
  const bool is_source = has_any(place, {"."}) && has_any(place, {":"}) && is_digit(place.back());
  return is_source || has_any(place, {"+0x", "<unknown>"}) ? place : std::string_view();
}

/// From "SUMMARY: ThreadSanitizer: data race pool.cc:12 in f", the words before the place.
std::string error_in_summary(std::string_view line) {
  if (has_any(line, {" leaked in "})) return "memory leak";
  std::vector<std::string_view> words = split(after(line, "Sanitizer: "), ' ');
  const auto is_place = [](auto word) {
    return word == "in" || has_any(word, {"/", ":", "(", "."});
  };
  words.erase(std::find_if(words.begin(), words.end(), is_place), words.end());
  return std::string(trimmed(joined(words, " ")));
}

/// "ns::f" from "void ns::(anonymous namespace)::f<int>(long) const".
std::string bare_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (std::size_t at = 0; at < function.size(); ++at) {
    const char c = function[at];
    if (function.substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (depth == 0 && name.ends_with("operator") && has_any("(<>-", {{&c, 1}})) {
      // The brackets in an operator's name open nothing.
      const std::size_t end = function.find('(', at + 1);
      return name + std::string(c == '(' ? "()" : trimmed(function.substr(at, end - at)));
    } else if (c == '<' || c == '>') {
      depth = std::max(0, depth + (c == '<' ? 1 : -1));
    } else if (depth == 0 && c == '(') {
      break;
    } else if (depth == 0 && c == ' ' && !name.ends_with("operator")) {
      name.clear();
    } else if (depth == 0) {
      name += c;
    }
  }
  return name;
}

struct Frame {
  std::string function;
  std::string place;
  /// An inlined function has no namespace in its name, so its file must tell whose it is.
  bool is_in_run_time_source = false;
};

/// From "#1 0x55d0 in f(int) /src/f.cc:12:3", or TSan's "#1 f(int) /src/f.cc:12:3 (exe+0x4f)".
Frame read_frame(std::string_view line) {
  line = trimmed(before(after(line, " "), " (BuildId: "));
  if (line.starts_with("0x")) line = trimmed(after(line, " "));
  if (line.starts_with("in ")) line.remove_prefix(3);
  if (line.ends_with("(<unknown module>)")) return {"", "generated code"};
  const auto take_last_word = [&] {
    const std::size_t space = line.rfind(' ');
    const std::string_view word = line.substr(space + 1);
    line = line.substr(0, space == kNowhere ? 0 : space);
    return word;
  };
  std::string_view place = take_last_word();
  if (place.starts_with('(')) {
    place = before(place.substr(1), ")");
    const std::string_view word = line.substr(line.rfind(' ') + 1);
    const bool is_source = has_any(word, {":"}) && !has_any(word, {"::", ")"});
    if (is_source || word == "<null>") take_last_word();
    if (is_source) place = word;
  }
  return {bare_name(line), std::string(place.substr(place.rfind('/') + 1)),
          has_any(place, {"/include/c++/", "/compiler-rt/", "/libsanitizer/"})};
}

bool is_run_time(const Frame& frame) {
  return frame.is_in_run_time_source ||
         starts_with_any(frame.function,
                         {"__", "std::", "operator new", "operator delete", "pthread_"}) ||
         starts_with_any(frame.place, {"libc.so", "libstdc++", "libgcc", "libasan.so", "libtsan.so",
                                       "libubsan.so"}) ||
         has_any(
             " malloc calloc realloc free posix_memalign aligned_alloc memcpy memmove memset "
             "memcmp "
             "raise abort gsignal _start start_thread clone clone3 asan_thread_start ",
             {" " + frame.function + " "});
}

/// What a line says of the stack under it, or nothing: "freed by thread T0".
std::string label_in(std::string_view line) {
  if (starts_sanitizer_report(line)) return "";
  const bool is_access = has_any(line, {" of size "}) && has_any(line, {" thread"});
  if (!is_access && !line.ends_with(':') && !line.ends_with(" in frame")) return "";
  if (line.ends_with(" in frame")) return "the memory is in the frame of";
  for (const std::string_view ending : {":", " here", " from", " at"}) {
    if (line.ends_with(ending)) line.remove_suffix(ending.size());
  }
  const std::size_t address = line.find(" at 0x");
  if (address == kNowhere) return std::string(line);
  const std::size_t end = std::min(line.find(' ', address + 4), line.size());
  const std::string_view rest = line.substr(end);
  return std::string(line.substr(0, address))
      .append(rest.starts_with(" thread") ? " by" : "")
      .append(rest);
}

std::string_view memory_in(std::string_view line) {
  if (line.ends_with('.')) line.remove_suffix(1);
  if (line.starts_with("Location is "))
    return before(before(after(line, "Location is "), " at 0x"), " allocated by");
  if (!line.starts_with("0x") || !has_any(line, {" is located "})) return {};
  return before(before(after(line, " is located "), " [0x"), " (0x");
}

struct RawStack {
  std::string label;
  std::vector<Frame> frames = {};
};

/// A frame follows the one with the number before it, whatever else was printed between them.
std::vector<RawStack> stacks_in(std::span<const std::string_view> lines) {
  std::vector<RawStack> stacks;
  std::string label;
  for (std::string_view line : lines) {
    line = trimmed(line);
    if (line.starts_with("#0 ")) stacks.push_back({std::exchange(label, "")});
    if (!stacks.empty() &&
        line.starts_with("#" + std::to_string(stacks.back().frames.size()) + " ")) {
      stacks.back().frames.push_back(read_frame(line));
    } else if (std::string told = label_in(line); !told.empty()) {
      label = std::move(told);
    }
  }
  return stacks;
}

std::vector<Frame> frames_that_matter(const std::vector<Frame>& stack) {
  std::vector<Frame> kept;
  for (const Frame& frame : stack) {
    const bool is_harness =
        starts_with_any(frame.function, {"strain::fuzz::", "fuzzer::", "LLVMFuzzer"});
    if (kept.size() == kMostFrames || (is_harness && !kept.empty())) break;
    if (!is_run_time(frame)) kept.push_back(frame);
  }
  return kept;
}

void read_stacks(std::span<const std::string_view> lines, CrashReport& report) {
  const std::vector<RawStack> stacks = stacks_in(lines);
  for (const RawStack& raw : stacks) {
    const bool is_first = &raw == stacks.data();
    if (!is_first && starts_with_any(raw.label, {"Thread ", "Mutex "}) &&
        has_any(raw.label, {" created"})) {
      continue;
    }
    CrashStack stack{raw.label};
    for (const Frame& frame : frames_that_matter(raw.frames)) {
      stack.frames.push_back(frame.function.empty() ? frame.place
                                                    : frame.function + " at " + frame.place);
      if (is_first && report.function.empty()) report.function = frame.function;
    }
    if (is_first) report.frames = stack.frames;
    if (!stack.frames.empty() && report.stacks.size() < kMostStacks)
      report.stacks.push_back(std::move(stack));
  }
  for (const std::string_view line : lines) {
    if (report.memory.empty()) report.memory = memory_in(trimmed(line));
  }
}

/// The last line that neither libFuzzer nor a sanitizer printed.
std::string_view last_words(std::span<const std::string_view> lines) {
  for (std::size_t at = lines.size(); at-- > 0;) {
    const std::string_view line = trimmed(lines[at]);
    // What came before one of libFuzzer's lines was printed for an earlier input.
    if (starts_with_any(line, {"#", "INFO: ", "NEW_FUNC"})) break;
    if (!line.empty() && !line.starts_with("==") && !line.ends_with(":DEADLYSIGNAL")) return line;
  }
  return {};
}

}  // namespace

bool starts_sanitizer_report(std::string_view line) {
  const std::size_t end = line.find("Sanitizer: ");
  if (end == kNowhere) return !place_of_ubsan(line).empty();
  const std::string_view lead = line.substr(0, line.rfind(' ', end));
  return lead.ends_with("ERROR:") ||
         (lead.ends_with("WARNING:") && has_any(line, {"ThreadSanitizer", "MemorySanitizer"}));
}

CrashReport read_crash_report(std::string_view log) {
  const std::vector<std::string_view> lines = split(log, '\n');
  if (std::optional<CrashReport> of_go = read_go_report(lines)) return *std::move(of_go);
  const auto headline = std::find_if(lines.begin(), lines.end(), starts_sanitizer_report);
  CrashReport report;
  const std::string_view said = last_words({lines.begin(), headline});
  report.message = trimmed(after(said, "what():"));
  if (const std::size_t at = said.find("Assertion "); at != kNowhere)
    report.message = said.substr(at);
  if (headline == lines.end()) return report;

  const auto summary = std::find_if(
      headline, lines.end(), [](auto line) { return trimmed(line).starts_with("SUMMARY: "); });
  const std::string_view told =
      trimmed(after(after(*headline, "Sanitizer: "), ": runtime error: "));
  report.place = place_of_ubsan(*headline);
  if (summary != lines.end()) report.error = error_in_summary(*summary);
  // That is UBSan's summary of any error, unless it is asked for the type.
  if (report.error.empty() || report.error == "undefined-behavior")
    report.error = before(before(before(told, " on "), " (pid="), ": ");
  if (has_any(" SEGV FPE BUS ILL ABRT TRAP ", {" " + report.error + " "})) {
    report.signal = "SIG" + report.error;
    report.error.clear();
  }
  if (report.signal != "SIGABRT")
    report.message = before(before(before(told, " (pid="), " at pc "), " (pc ");
  read_stacks({headline, summary}, report);
  return report;
}

}  // namespace strain::fuzz
