#pragma once

#include <map>
#include <optional>
#include <string>

#include "fuzz/generator/theme.h"
#include "fuzz/generator/vocabulary.h"
#include "fuzz/ops/scope.h"

namespace strain::fuzz {

/// The comments on the lines of a generated program that are not plainly valid.
inline constexpr std::string_view kMayBeRefused = "may be refused";
inline constexpr std::string_view kBroken = "breaks a precondition";

/// Whether the generator expects every correct engine to run the line.
inline bool is_meant_valid(const Instruction& instruction) {
  return instruction.comment != kMayBeRefused && instruction.comment != kBroken;
}

/// A program under construction, and the model's shapes after its last line. It takes a line only
/// if the model says that it is legal, so that whatever it holds is valid. No name is ever reused.
class Builder {
 public:
  Builder(const Vocabulary& vocabulary, const Theme& theme, Random& random)
      : vocabulary_(vocabulary), theme_(theme), random_(random), scope_(vocabulary.engine()) {
    program_.reserve(16);
    names_.reserve(16);
  }

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const Theme& theme() const { return theme_; }
  Random& random() { return random_; }
  const Scope& scope() const { return scope_; }
  const Program& program() const { return program_; }
  /// The builder is of no use after this.
  Program take_program() { return std::move(program_); }

  /// What the model makes of a line, with its data where the builder knows that. Empty if it names
  /// an unknown tensor, is not in the vocabulary or costs too much.
  std::optional<Plan> judge(const Instruction& instruction) const;

  /// Appends the line if it is legal, with new names for its results. Gives the line as it was
  /// added, which is valid until the next is; or null.
  const Instruction* add(Instruction instruction);
  /// The same, given what `judge` has made of the line since the last was added.
  const Instruction* add(Instruction instruction, const Plan& plan);
  /// Appends the line if it is illegal and safe to run. A program takes one such line at most.
  bool add_broken(Instruction instruction);
  /// Appends a `grad` line for each leaf.
  void add_gradients();

  /// The lines that are proposed from now on run on this thread, and see none of the other threads'
  /// tensors. Zero ends the section.
  void enter_thread(int thread);
  int thread() const { return thread_; }

  /// Takes back the lines after the first `size`, none of which may write to a tensor.
  void truncate(std::size_t size);

  /// The tensors in scope, oldest first.
  const std::vector<std::string>& names() const { return names_; }
  /// Whether a line relies on the tensor's values: as indices, or as divisors.
  bool is_pinned(const Tensor& tensor) const;
  /// Whether a differentiable line has been added since the last backward.
  bool awaits_backward() const { return awaits_backward_; }

 private:
  /// What a `tensor` line says of its values.
  struct Values {
    Real least;
    Real greatest;
    bool has_zero;
    bool pinned = false;
  };

  static std::optional<Values> values_of(const Arguments& args);
  std::optional<Plan> judge(const Line& line) const;
  void judge_data(const Line& line, Plan& plan) const;
  const Instruction* append(Instruction& instruction, const Line& line, const Plan& plan);

  const Vocabulary& vocabulary_;
  Theme theme_;
  Random& random_;
  Scope scope_;
  Program program_;
  std::vector<std::string> names_;
  std::map<std::shared_ptr<Storage>, Values> values_;
  /// What the threads of the open section have made.
  std::vector<std::string> hidden_;
  int thread_ = 0;
  int next_name_ = 0;
  bool is_broken_ = false;
  bool awaits_backward_ = false;
  /// An earlier line may have left the engine in a state where the oracle judges no more.
  bool in_doubt_ = false;
};

}  // namespace strain::fuzz
