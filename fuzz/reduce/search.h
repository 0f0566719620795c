#pragma once

// The state of one reduction: the smallest program so far that shows the bug, and what became of
// the programs next to it.

#include <functional>
#include <map>

#include "fuzz/finding/messages.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {

/// What became of one program on the engine.
struct Trial {
  std::optional<Finding> finding;
  std::vector<LineNote> notes;
};

/// How a reduction reaches the engine.
struct Trials {
  /// The notes hold the tensors that lines made only if they are `wanted`.
  std::function<Trial(const std::string& text, bool wanted)> run;
  std::function<bool()> should_hurry = [] { return false; };
  /// A new program costs a compile, so the reduction does not look at other ops or lengths.
  bool is_slow = false;
};

/// Past this many lines, edits of one line at a time would take too long.
inline constexpr std::size_t kLongProgram = 64;

class Search {
 public:
  enum class Result : std::uint8_t { kept, passed, lost, invalid };

  /// Ends a pass, when the search has used up its time or its tries.
  struct Spent {};

  /// A program that is one edit from the present one, and does not have the bug.
  struct Contrast {
    Program program;
    Survey survey;
  };

  /// Throws ProgramError unless the finding's input is a program.
  Search(const Finding& finding, const Trials& trials);

  const Program& program() const { return program_; }
  const Finding& finding() const { return steps_.back(); }
  const Symptom& symptom() const { return symptom_; }
  const Survey& survey() const { return survey_; }
  /// The findings of the programs that were kept, from the first one on.
  const std::vector<Finding>& steps() const { return steps_; }
  /// The first for each op, set of traits and size.
  const std::vector<Contrast>& contrasts() const { return contrasts_; }
  /// The latest finding on the way that may be the same bug with a plainer symptom.
  const std::optional<Finding>& plainer() const { return plainer_; }
  bool is_spent() const;
  bool is_slow() const { return trials_.is_slow; }

  /// Puts the candidate in the place of the program if it has the same bug. Lines whose operands
  /// are gone are dropped first, and destinations, cotangents and indices are fitted to their
  /// lines. One that has a flaw or an awkward value that the program lacks is invalid, since it may
  /// well have another bug. Throws Spent.
  Result attempt(Program candidate);
  bool keeps(Program candidate) { return attempt(std::move(candidate)) == Result::kept; }
  /// The same for an edit of one line.
  bool keeps(std::size_t at, const std::function<void(Instruction&)>& edit);

  /// Runs a program and keeps nothing. Empty if it is invalid.
  std::optional<Trial> look_at(Program candidate, bool with_tensors = false);
  /// Whether the engine ran all of the program, and the oracle had no doubt that matters.
  bool is_clean(const Trial& trial) const;

 private:
  std::optional<Survey> prepare(Program& candidate) const;

  const Trials& trials_;
  Program program_;
  Symptom symptom_;
  Survey survey_;
  std::vector<Finding> steps_;
  std::vector<Contrast> contrasts_;
  std::optional<Finding> plainer_;
  /// By the hash of a program's text.
  std::map<std::uint64_t, Result> tried_;
  /// How many more lines its candidates may have in all, while the program is long.
  std::int64_t lines_left_;
};

// The passes. Each tries one kind of edit all over the program.
void halve_strands(Search& search);
void shorten_long_program(Search& search);
void shrink_large_tensors(Search& search);
void drop_lines(Search& search);
void cut_lines(Search& search);
void simplify_calls(Search& search);
void simplify_dtypes(Search& search);
void simplify_layouts(Search& search);
void shrink_shapes(Search& search);
void simplify_values(Search& search);

/// For a reduced program: a sentence on the lengths at which it fails, if some greater ones pass.
std::string describe_lengths(Search& search);

}  // namespace strain::fuzz
