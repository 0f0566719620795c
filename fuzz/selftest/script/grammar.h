#pragma once

// A script is a workload in the syntax of programs, with verbs of its target's own. A grammar
// states those verbs as data, so that checking, mutating and shrinking are written once.

#include <cstdint>
#include <string_view>
#include <vector>

#include "fuzz/program/program.h"

namespace strain::fuzz {

/// One `key=value` of a verb. Every field may be left out.
struct Field {
  std::string_view key;
  /// What it is when left out. The type of this value is the field's type.
  Value usual;
  /// For an integer: its range, and values at or next to which the mutator mostly aims.
  std::int64_t low = 0;
  std::int64_t high = 0;
  Ints thresholds = {};
  /// For a word: those allowed.
  std::vector<std::string_view> words = {};
};

Field flag_field(std::string_view key);
Field integer_field(std::string_view key, std::int64_t usual, std::int64_t low, std::int64_t high,
                    Ints thresholds = {});
/// The first word is the usual one.
Field word_field(std::string_view key, std::vector<std::string_view> words);

struct Verb {
  std::string_view name;
  /// The kind of thing that it makes, such as "buffer", if any, and the kinds that it takes.
  std::string_view makes = {};
  std::vector<std::string_view> takes = {};
  std::vector<Field> fields = {};
  /// Whether its operand's name is undefined afterwards.
  bool consumes = false;
  /// The most lines of a script that may have this verb.
  int most = 32;
  /// Whether little happens in a script without it. A new script has one such line at least.
  bool is_staple = false;
  /// How often it is drawn beside the others. Lower it for a verb whose lines are slow.
  int percent = 100;
};

using Grammar = std::vector<Verb>;

/// Null if the grammar has no such verb.
const Verb* find_verb(const Grammar& grammar, std::string_view name);

/// Parses a script and checks its verbs, names, kinds and ranges. Throws ProgramError.
Program load_script(std::string_view text, const Grammar& grammar);

/// The script with every field that it left out filled in.
Program with_usual_fields(Program script, const Grammar& grammar);

/// The fields that a line has, which after `with_usual_fields` is all of them.
Arguments fields_of(const Instruction& line);

}  // namespace strain::fuzz
