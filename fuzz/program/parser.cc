#include "fuzz/program/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "fuzz/program/limits.h"
#include "fuzz/program/name.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

enum CharClass : std::uint8_t { kOther, kOfNumber, kDigit, kLetter };

constexpr auto kClasses = [] {
  std::array<CharClass, 256> classes{};
  for (int c = 'a'; c <= 'z'; ++c) classes[c] = classes[c - 'a' + 'A'] = classes['_'] = kLetter;
  for (int c = '0'; c <= '9'; ++c) classes[c] = kDigit;
  classes['.'] = classes['+'] = classes['-'] = kOfNumber;
  return classes;
}();

CharClass class_of(char c) { return kClasses[static_cast<unsigned char>(c)]; }

struct Token {
  std::string_view text;
  int column;
  bool is_name;
};

class LineReader {
 public:
  LineReader(std::string_view text, int line) : text_(text), line_(line) {}

  bool at_end() { return peek() == '\n'; }

  void read_header() {
    const Token word = token();
    if (lower_case(word.text) != "strain") {
      fail(word.column, fmt::format("a program starts with the line 'strain {}'", kProgramFormat));
    }
    const Token version = token();
    if (version.text.empty()) expected("a format number after 'strain'");
    if (version.text != std::to_string(kProgramFormat)) {
      fail(version.column, fmt::format("this Strain reads format {}, and the file says '{}'",
                                       kProgramFormat, shown(version)));
    }
    if (!at_end()) expected("the end of the line");
  }

  Instruction read_instruction() {
    Instruction instruction;
    instruction.line = line_;
    instruction.columns.reserve(8);
    Token word = name("an op, or a name for its result");
    if (peek() == ',' || peek() == '=') {
      for (;; word = name("a name for a result")) {
        instruction.results.emplace_back(word.text);
        instruction.columns.push_back(word.column);
        if (!take(',')) break;
      }
      if (!take('=')) expected("'=' after the results");
      word = name("an op");
    }
    instruction.op = lower_case(word.text);
    instruction.columns.push_back(word.column);
    read_arguments(instruction);
    if (at_ < text_.size()) instruction.comment = trimmed(text_.substr(at_ + 1));
    return instruction;
  }

 private:
  void read_arguments(Instruction& instruction) {
    int out_column = 0;
    while (!at_end()) {
      const Token word = name("an operand or key=value");
      if (!take('=')) {
        if (!instruction.attributes.empty() || out_column != 0 || instruction.thread != 0) {
          fail(word.column,
               fmt::format("the operand '{}' must come before every key=value", shown(word)));
        }
        instruction.operands.emplace_back(word.text);
      } else if (std::string key = lower_case(word.text); is_same_name(key, "thread")) {
        if (instruction.thread != 0) fail(word.column, "'thread' is given twice");
        instruction.thread = thread_number(word);
        continue;
      } else if (!is_same_name(key, "out")) {
        if (instruction.attributes.empty()) instruction.attributes.reserve(6);
        instruction.attributes.push_back({std::move(key), value()});
      } else {
        if (out_column != 0) fail(word.column, "'out' is given twice");
        instruction.out = name("the name of a tensor after out=").text;
        out_column = word.column;
        continue;
      }
      instruction.columns.push_back(word.column);
    }
    if (out_column != 0) instruction.columns.push_back(out_column);
  }

  int thread_number(const Token& key) {
    const Value given = value();
    const auto* number = std::get_if<std::int64_t>(&given);
    if (number == nullptr || *number < 1 || *number > kMaxCallers)
      fail(key.column, fmt::format("thread= takes an integer from 1 to {}", kMaxCallers));
    return static_cast<int>(*number);
  }

  Value value() {
    if (take('[')) return list();
    const Token word = token();
    if (word.text.empty()) expected("a value");
    if (const std::optional<Scalar> number = scalar(word)) return value_of(*number);
    if (!word.is_name) not_a_number(word);
    return lower_case(word.text);
  }

  List list() {
    List items;
    items.reserve(4);
    while (!take(']')) {
      const Token word = token();
      if (word.text.empty()) expected("a number or ']'");
      const std::optional<Scalar> number = scalar(word);
      if (!number) not_a_number(word);
      items.push_back(*number);
      if (!take(',') && peek() != ']') expected("',' or ']'");
    }
    return items;
  }

  std::optional<Scalar> scalar(const Token& word) const {
    std::int64_t plain = 0;
    const auto parsed = std::from_chars(word.text.begin(), word.text.end(), plain);
    if (parsed.ec == std::errc() && parsed.ptr == word.text.end()) return plain;
    const std::string lower = lower_case(word.text);
    if (is_same_name(lower, "true")) return true;
    if (is_same_name(lower, "false")) return false;
    std::string_view digits = lower;
    const bool negative = digits.starts_with('-');
    if (negative || digits.starts_with('+')) digits.remove_prefix(1);
    if (digits.empty() || digits.starts_with('-')) return std::nullopt;
    const char* const end = digits.data() + digits.size();

    if (std::all_of(digits.begin(), digits.end(), is_digit)) {
      std::int64_t integer = 0;
      if (std::from_chars(digits.data() - (negative ? 1 : 0), end, integer).ec != std::errc()) {
        fail(word.column, fmt::format("{} does not fit in 64 bits", shown(word)));
      }
      return integer;
    }
    const bool hex =
        is_same_name(digits.substr(0, 2), "0x") && !is_same_name(digits.substr(0, 3), "0x-");
    double real = 0;
    const auto [stop, error] =
        std::from_chars(digits.data() + (hex ? 2 : 0), end, real,
                        hex ? std::chars_format::hex : std::chars_format::general);
    if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
    if (error != std::errc()) {
      fail(word.column, fmt::format("{} is outside the range of f64", shown(word)));
    }
    return negative ? -real : real;
  }

  /// The next character after any blanks, or '\n' where the line or a comment ends it.
  char peek() {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\t')) ++at_;
    return at_ == text_.size() || text_[at_] == '#' ? '\n' : text_[at_];
  }

  bool take(char wanted) {
    if (peek() != wanted) return false;
    ++at_;
    return true;
  }

  Token token() {
    peek();
    const std::size_t start = at_;
    CharClass least = kLetter;
    for (; at_ < text_.size() && class_of(text_[at_]) != kOther; ++at_)
      least = std::min(least, class_of(text_[at_]));
    const bool is_name = at_ > start && class_of(text_[start]) == kLetter && least >= kDigit;
    return {text_.substr(start, at_ - start), static_cast<int>(start) + 1, is_name};
  }

  Token name(std::string_view role) {
    const Token word = token();
    if (word.text.empty()) expected(role);
    if (at_ < text_.size() && static_cast<unsigned char>(text_[at_]) >= 0x80) {
      fail(static_cast<int>(at_) + 1, "a name is made of ASCII letters, digits and underscores");
    }
    if (!word.is_name) {
      fail(word.column, fmt::format("expected {}, and found '{}'", role, shown(word)));
    }
    return word;
  }

  static std::string_view shown(const Token& word) { return word.text.substr(0, 40); }

  [[noreturn]] void not_a_number(const Token& word) const {
    fail(word.column, fmt::format("'{}' is not a number", shown(word)));
  }

  [[noreturn]] void expected(std::string_view what) {
    const char next = peek();
    const std::string found =
        next == '\n' ? "the end of the line"
        : next > ' ' && next <= '~'
            ? fmt::format("'{}'", next)
            : fmt::format("the byte 0x{:02x}", static_cast<unsigned char>(next));
    fail(static_cast<int>(at_) + 1, fmt::format("expected {}, and found {}", what, found));
  }

  [[noreturn]] void fail(int column, const std::string& cause) const {
    throw ProgramError(line_, column, cause);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int line_;
};

}  // namespace

Program parse_program(std::string_view text) {
  if (std::ssize(text) > kMaxFileBytes) {
    throw ProgramError(1, 1,
                       fmt::format("the file is over the limit of {} MiB", kMaxFileBytes >> 20));
  }
  const std::string plain = plain_text(text);
  Program program;
  bool has_header = false;
  int line = 0;
  const std::vector<std::string_view> sources = split(plain, '\n');
  program.reserve(std::min<std::size_t>(sources.size(), kMaxInstructions));
  for (const std::string_view source : sources) {
    LineReader reader(source, ++line);
    if (reader.at_end()) continue;
    if (!has_header) {
      reader.read_header();
      has_header = true;
    } else if (std::ssize(program) == kMaxInstructions) {
      throw ProgramError(
          line, 1,
          fmt::format("the program is over the limit of {} instructions", kMaxInstructions));
    } else {
      program.push_back(reader.read_instruction());
    }
  }
  if (!has_header) {
    throw ProgramError(
        1, 1, fmt::format("the file is empty; a program starts with 'strain {}'", kProgramFormat));
  }
  return program;
}

}  // namespace strain::fuzz
