#include "repro/explain/log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "fuzz/process/descriptor.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlockBytes = 1 << 16;

/// The length of the terminal's control sequence that `text` starts with, or 0. The escape
/// character may have been spelt out on the way, and a colour code may have lost it.
std::size_t control_sequence(std::string_view text) {
  if (text.starts_with("\x1b(B")) return 3;
  std::size_t escape = 0;
  for (const auto spelling : {"\x1b"sv, "^["sv, "\\x1b"sv, "\\u001b"sv, "\\033"sv, "#033"sv}) {
    if (text.starts_with(spelling)) escape = spelling.size();
  }
  if (!text.substr(escape).starts_with('[')) return 0;
  const std::size_t last = text.find_first_not_of("0123456789;?", escape + 1);
  if (last == std::string_view::npos) return 0;
  const bool is_colour = text[last] == 'm' && last > 1 && !text.substr(last).starts_with("ms]");
  return escape > 0 || is_colour ? last + 1 : 0;
}

/// What a web page or a JSON string makes of the characters in error messages.
constexpr std::array<std::pair<std::string_view, char>, 10> kEscapes = {{{"&lt;", '<'},
                                                                         {"&gt;", '>'},
                                                                         {"&quot;", '"'},
                                                                         {"&#39;", '\''},
                                                                         {"&#x27;", '\''},
                                                                         {"\\u003c", '<'},
                                                                         {"\\u003e", '>'},
                                                                         {"\\u0027", '\''},
                                                                         {"\\t", ' '},
                                                                         {"\u00a0", ' '}}};

void emit(std::string_view raw, long number, std::string& line, const LineSink& sink) {
  line.clear();
  for (std::size_t at = 0; at < raw.size(); ++at) {
    const char c = raw[at];
    if (c == '\x1b' || c == '[' || c == '^' || c == '\\' || c == '#' || c == '&' || c == '\xC2') {
      const std::string_view rest = raw.substr(at);
      if (const std::size_t length = control_sequence(rest); length > 0) {
        at += length - 1;
        continue;
      }
      if (rest.starts_with("\\n")) {
        sink(number, line);
        line.clear();
        ++at;
        continue;
      }
      const auto* escape = std::find_if(kEscapes.begin(), kEscapes.end(), [&](const auto& one) {
        return rest.starts_with(one.first);
      });
      if (escape != kEscapes.end()) {
        line += escape->second;
        at += escape->first.size() - 1;
        continue;
      }
    }
    if (c == '\t') line += ' ';
    if (static_cast<unsigned char>(c) >= ' ' && c != '\x7f') line += c;
  }
  sink(number, line);
}

void refuse_archive(const std::string& path, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kTools = {
      {{"\x1f\x8b\x08", "zcat"},
       {"\xfd\x37zXZ", "xzcat"},
       {"\x28\xb5\x2f\xfd", "zstdcat"},
       {"PK\x03\x04", "unzip -p"}}};
  for (const auto& [magic, tool] : kTools) {
    if (!start.starts_with(magic)) continue;
    throw std::runtime_error(
        fmt::format("{} is compressed: pipe it through `{}` to `strain explain`", path, tool));
  }
}

}  // namespace

void read_log(const std::string& path, const LineSink& sink) {
  const bool is_piped = path == "-";
  const std::string name = is_piped ? "standard input" : path;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      is_piped ? nullptr : std::fopen(path.c_str(), "rbe"), std::fclose);
  std::FILE* file = is_piped ? stdin : opened.get();
  check_errno(file != nullptr, name);

  TextDecoder decoder;
  std::string block;
  std::string pending;
  std::string line;
  long number = 1;
  for (bool is_first = true; std::feof(file) == 0; is_first = false) {
    block.resize(kBlockBytes);
    block.resize(std::fread(block.data(), 1, block.size(), file));
    check_errno(std::ferror(file) == 0, name);
    if (is_first) refuse_archive(name, block);
    pending += decoder.decode(block, std::feof(file) != 0);
    // The tail of a UTF-16 log has no mark, and without these its CRLF would be two line ends.
    std::erase(pending, '\0');

    std::size_t start = 0;
    for (std::size_t at = 0; at + 1 < pending.size(); ++at) {
      if (pending[at] != '\n' && pending[at] != '\r') continue;
      emit(std::string_view(pending).substr(start, at - start), number, line, sink);
      if (pending[at] == '\r' && pending[at + 1] == '\n') ++at;
      if (pending[at] == '\n') ++number;
      start = at + 1;
    }
    pending.erase(0, start);
    if (pending.size() > kBlockBytes) {
      const std::size_t space = pending.rfind(' ');
      const std::size_t cut =
          space < kBlockBytes / 2 || space == std::string::npos ? pending.size() - 1 : space;
      emit(std::string_view(pending).substr(0, cut), number, line, sink);
      pending.erase(0, cut);
    }
  }
  if (!pending.empty()) emit(pending, number, line, sink);
}

std::size_t shared_prefix(std::string_view line, std::string_view other) {
  std::size_t at = 0;
  for (std::size_t there = 0; at < line.size() && there < other.size();) {
    if (is_digit(line[at]) && is_digit(other[there])) {
      while (at < line.size() && is_digit(line[at])) ++at;
      while (there < other.size() && is_digit(other[there])) ++there;
    } else if (line[at] == other[there++]) {
      ++at;
    } else {
      break;
    }
  }
  return at;
}

}  // namespace strain::fuzz::explaining
