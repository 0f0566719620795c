#include "fuzz/program/program.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/name.h"

namespace strain::fuzz {

void Instruction::set(std::string_view key, Value value) {
  for (Attribute& attribute : attributes) {
    if (is_same_name(attribute.key, key)) {
      attribute.value = std::move(value);
      return;
    }
  }
  attributes.push_back({std::string(key), std::move(value)});
}

void Instruction::erase(std::string_view key) {
  std::erase_if(attributes,
                [&](const Attribute& attribute) { return is_same_name(attribute.key, key); });
}

bool has_threads(const Program& program) {
  return std::ranges::any_of(program, &Instruction::thread);
}

Program without_threads(Program program) {
  for (Instruction& line : program) line.thread = 0;
  return program;
}

List list_of(const Ints& integers) { return {integers.begin(), integers.end()}; }

Value value_of(const Scalar& scalar) {
  return std::visit([](auto value) { return Value(value); }, scalar);
}

std::string ProgramError::in_file(std::string_view file) const {
  return fmt::format("{}:{}:{}: {}", file, line_, column_, what());
}

}  // namespace strain::fuzz
