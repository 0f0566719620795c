#include "fuzz/output/export/code.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

constexpr std::size_t kWidth = 100;

void add_once(std::vector<std::string>& items, std::string_view item) {
  if (std::ranges::find(items, item) == items.end()) items.emplace_back(item);
}

/// The pieces of `text` between the commas that are in brackets, and in no string or comment.
std::vector<std::string_view> pieces_of(std::string_view text) {
  std::vector<std::string_view> pieces;
  std::size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote != 0) {
      if (c == '\\') ++at;
      if (c == quote) quote = 0;
    } else if (c == '#' || text.substr(at, 2) == "//") {
      break;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (c == ')' || c == ']' || c == '}') {
      --depth;
    } else if (depth > 0 && text.substr(at, 2) == ", ") {
      pieces.push_back(text.substr(start, at + 1 - start));
      start = at + 2;
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

bool is_standard(std::string_view include, Dialect dialect) {
  if (dialect == Dialect::cpp) return include.find_first_of("./") == std::string_view::npos;
  const std::set<std::string_view> modules = {"array",  "copy", "ctypes",    "math",
                                              "mmap",   "os",   "pathlib",   "resource",
                                              "signal", "sys",  "threading", "time"};
  return modules.contains(include);
}

}  // namespace

void Code::line(std::string_view text) {
  const std::string indent(depth_ * (is_python() ? 4 : 2), ' ');
  for (const std::string_view each : split(text, '\n')) {
    std::string row;
    for (const std::string_view piece : pieces_of(each)) {
      if (!row.empty() && indent.size() + row.size() + piece.size() >= kWidth) {
        body_ += indent + row + '\n';
        row = "   ";
      }
      row.append(row.empty() ? "" : " ").append(piece);
    }
    body_ += row.empty() ? "\n" : indent + row + '\n';
  }
}

void Code::statement(std::string_view text) { line(std::string(text) + (is_python() ? "" : ";")); }

void Code::declare(std::string_view id, std::string_view value, std::string_view type) {
  const std::string assignment = fmt::format("{} = {}", id, value);
  statement(is_python() ? assignment : fmt::format("{} {}", type, assignment));
}

void Code::comment(std::string_view text) { line(trimmed(commented(text, dialect_))); }

void Code::open(std::string_view head) {
  line(std::string(head) + (is_python() ? ":" : head.empty() ? "{" : " {"));
  ++depth_;
}

void Code::reopen(std::string_view head) {
  if (is_python()) {
    close();
    return open(head);
  }
  --depth_;
  open("} " + std::string(head));
}

void Code::close(std::string_view tail) {
  if (is_python() && body_.ends_with(":\n")) line("pass");
  --depth_;
  if (!is_python()) line("}" + std::string(tail));
}

void Code::include(std::string_view what) { add_once(includes_, what); }

void Code::preface(std::string_view text) { add_once(prefaces_, text); }

void Code::define(std::string_view text) { add_once(definitions_, trimmed(text)); }

void Code::start_with(std::string_view module) {
  constexpr std::string_view kImport = "import ";
  for (module = trimmed(module); module.starts_with(kImport);) {
    const std::size_t end = std::min(module.find('\n'), module.size());
    include(module.substr(kImport.size(), end - kImport.size()));
    module = trimmed(module.substr(end));
  }
  if (!module.empty()) definitions_.emplace(definitions_.begin(), module);
}

std::string Code::fresh(std::string_view hint) {
  std::string name(hint);
  // Each hint's entry holds the last number that was tried with it.
  while (!identifiers_.try_emplace(name, 1).second)
    name = fmt::format("{}_{}", hint, ++identifiers_[std::string(hint)]);
  return name;
}

std::string Code::head() const {
  std::vector<std::string> standard;
  std::vector<std::string> others;
  for (const std::string& what : includes_) {
    (is_standard(what, dialect_) ? standard : others)
        .push_back((is_python() ? "import " : "#include ") + what);
  }
  std::ranges::sort(standard);
  std::string text;
  for (const std::vector<std::string>& group : {prefaces_, standard, others}) {
    if (!group.empty()) text += joined(group, "\n") + "\n\n";
  }
  if (is_python() && !definitions_.empty()) text += '\n';
  for (const std::string& definition : definitions_)
    text += definition + (is_python() ? "\n\n\n" : "\n\n");
  return text;
}

std::string Code::take_body() {
  identifiers_.clear();
  return std::exchange(body_, {});
}

std::string commented(std::string_view text, Dialect dialect) {
  std::string result;
  for (const std::string_view each : split(text, '\n')) {
    std::string row(each);
    for (char& c : row) c = c == '\t' ? ' ' : c < ' ' || c > '~' ? '?' : c;
    row.erase(row.find_last_not_of(' ') + 1);
    // C++ would take the next line into the comment, and Python would look for such an encoding.
    if (row.ends_with('\\') || row.ends_with("?\?/")) row += '.';
    for (const std::string_view cookie : {"coding:", "coding="}) {
      for (std::size_t at = 0; (at = row.find(cookie, at)) != std::string::npos;)
        row.insert(at + cookie.size() - 1, " ");
    }
    result += fmt::format("{}{}{}\n", dialect == Dialect::python ? "#" : "//",
                          row.empty() ? "" : " ", row);
  }
  return result;
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c < ' ' || c > '~' || (c == '?' && result.back() == '?')) {
      result += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
    }
  }
  return result + '"';
}

}  // namespace strain::fuzz::exporting
