#include "fuzz/program/printer.h"

#include <array>
#include <charconv>
#include <cmath>

namespace strain::fuzz {
namespace {

using namespace std::string_view_literals;

/// A letter at a time, since a word is short and a sanitizer checks each call of memcpy.
void append(std::string& text, std::string_view word) {
  for (const char letter : word) text += letter;
}

void append(std::string& text, bool flag) { append(text, flag ? "true"sv : "false"sv); }

void append(std::string& text, std::int64_t integer) {
  std::array<char, 24> buffer{};
  append(text,
         std::string_view(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), integer).ptr));
}

void append(std::string& text, double real) {
  if (std::isnan(real)) {
    text += "nan";
    return;
  }
  std::array<char, 32> buffer{};
  const std::string_view digits(buffer.data(),
                                std::to_chars(buffer.begin(), buffer.end(), real).ptr);
  text += digits;
  // Without this it would be read back as an integer.
  if (digits.find_first_of(".ei") == std::string_view::npos) text += ".0";
}

void append(std::string& text, const List& list) {
  text += '[';
  for (const Scalar& item : list) {
    if (&item != list.data()) text += ',';
    std::visit([&](auto scalar) { append(text, scalar); }, item);
  }
  text += ']';
}

void append(std::string& text, const Instruction& instruction) {
  for (const std::string& result : instruction.results) {
    append(text, result);
    append(text, &result == &instruction.results.back() ? " = "sv : ", "sv);
  }
  append(text, instruction.op);
  for (const std::string& operand : instruction.operands) append(text += ' ', operand);
  for (const Attribute& attribute : instruction.attributes) {
    append(text += ' ', attribute.key);
    std::visit([&](const auto& typed) { append(text += '=', typed); }, attribute.value);
  }
  if (!instruction.out.empty()) text.append(" out=").append(instruction.out);
  if (instruction.thread != 0) append(text.append(" thread="), std::int64_t{instruction.thread});
  if (!instruction.comment.empty()) text.append("  # ").append(instruction.comment);
}

}  // namespace

std::string print_value(const Value& value) {
  std::string text;
  std::visit([&](const auto& typed) { append(text, typed); }, value);
  return text;
}

std::string print_instruction(const Instruction& instruction) {
  std::string text;
  append(text, instruction);
  return text;
}

std::string print_program(const Program& program) {
  std::string text = "strain " + std::to_string(kProgramFormat) + "\n";
  text.reserve(64 * program.size());
  for (const Instruction& instruction : program) {
    append(text, instruction);
    text += '\n';
  }
  return text;
}

}  // namespace strain::fuzz
