#include "fuzz/selftest/script/grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "fuzz/program/parser.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

[[noreturn]] void refuse(const Instruction& line, int column, const std::string& cause) {
  throw ProgramError(line.line, column, cause);
}

/// What the field must be, or nothing if `value` is that.
std::string unmet_need(const Field& field, const Value& value) {
  if (std::holds_alternative<bool>(field.usual)) {
    return std::holds_alternative<bool>(value) ? "" : "true or false";
  }
  if (field.words.empty()) {
    const auto* number = std::get_if<std::int64_t>(&value);
    if (number != nullptr && *number >= field.low && *number <= field.high) return "";
    return fmt::format("an integer from {} to {}", field.low, field.high);
  }
  const auto* word = std::get_if<std::string>(&value);
  if (word != nullptr && std::count(field.words.begin(), field.words.end(), *word) > 0) return "";
  return "one of " + joined(field.words, ", ");
}

void check_fields(const Instruction& line, const Verb& verb) {
  std::vector<std::string_view> keys;
  keys.reserve(verb.fields.size());
  for (const Field& field : verb.fields) keys.push_back(field.key);
  std::vector<bool> given(keys.size());
  for (std::size_t i = 0; i < line.attributes.size(); ++i) {
    const auto& [key, value] = line.attributes[i];
    const int column = line.attribute_column(i);
    const std::size_t at = std::find(keys.begin(), keys.end(), key) - keys.begin();
    if (at == keys.size()) {
      refuse(line, column, fmt::format("{} has no '{}'{}", line.op, key, suggestion(key, keys)));
    }
    if (given[at]) refuse(line, column, fmt::format("'{}' is given twice", key));
    given[at] = true;
    if (const std::string need = unmet_need(verb.fields[at], value); !need.empty()) {
      refuse(line, column, fmt::format("'{}' must be {}", key, need));
    }
  }
  if (!line.out.empty()) refuse(line, line.out_column(), line.op + " has no 'out'");
}

void check_names(const Instruction& line, const Verb& verb,
                 std::map<std::string, std::string_view>& kinds) {
  if (line.operands.size() != verb.takes.size()) {
    refuse(line, line.op_column(),
           fmt::format("{} takes {}", line.op,
                       verb.takes.empty() ? "no operand" : "a " + joined(verb.takes, " and a ")));
  }
  if (line.results.size() != (verb.makes.empty() ? 0U : 1U)) {
    refuse(line, line.op_column(),
           line.op + (verb.makes.empty() ? " has no result" : " needs one name for its result"));
  }
  for (std::size_t i = 0; i < line.operands.size(); ++i) {
    const auto found = kinds.find(line.operands[i]);
    if (found != kinds.end() && found->second == verb.takes[i]) continue;
    refuse(line, line.operand_column(i),
           fmt::format("no {} is named '{}' here", verb.takes[i], line.operands[i]));
  }
  if (verb.consumes) kinds.erase(line.operands[0]);
  if (!verb.makes.empty() && !kinds.emplace(line.results[0], verb.makes).second) {
    refuse(line, line.result_column(0), fmt::format("the name '{}' is taken", line.results[0]));
  }
}

}  // namespace

Field flag_field(std::string_view key) { return {key, false}; }

Field integer_field(std::string_view key, std::int64_t usual, std::int64_t low, std::int64_t high,
                    Ints thresholds) {
  return {key, usual, low, high, std::move(thresholds)};
}

Field word_field(std::string_view key, std::vector<std::string_view> words) {
  return {.key = key, .usual = std::string(words[0]), .words = std::move(words)};
}

const Verb* find_verb(const Grammar& grammar, std::string_view name) {
  for (const Verb& verb : grammar) {
    if (verb.name == name) return &verb;
  }
  return nullptr;
}

Program load_script(std::string_view text, const Grammar& grammar) {
  Program script = parse_program(text);
  std::map<std::string, std::string_view> kinds;
  std::map<const Verb*, int> uses;
  for (const Instruction& line : script) {
    const Verb* verb = find_verb(grammar, line.op);
    if (verb == nullptr) {
      std::vector<std::string_view> names;
      for (const Verb& known : grammar) names.push_back(known.name);
      refuse(line, line.op_column(),
             fmt::format("this target has no verb '{}'{}", line.op, suggestion(line.op, names)));
    }
    if (++uses[verb] > verb->most) {
      refuse(line, line.op_column(),
             fmt::format("too many '{}' lines; the limit is {}", line.op, verb->most));
    }
    check_names(line, *verb, kinds);
    check_fields(line, *verb);
  }
  return script;
}

Program with_usual_fields(Program script, const Grammar& grammar) {
  for (Instruction& line : script) {
    for (const Field& field : find_verb(grammar, line.op)->fields) {
      if (!fields_of(line).has(field.key)) line.set(field.key, field.usual);
    }
  }
  return script;
}

Arguments fields_of(const Instruction& line) { return {line.attributes, line.attributes}; }

}  // namespace strain::fuzz
