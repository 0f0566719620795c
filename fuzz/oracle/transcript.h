#pragma once

#include <vector>

#include "fuzz/finding/finding.h"
#include "fuzz/ops/scope.h"

namespace strain::fuzz {

/// Whether the engine may give a view of the line's operand where the model has a copy, or the
/// reverse, once it chooses the strides of its results.
bool leaves_choice_of_view(const Line& line, const Plan& plan);

/// What a run in lockstep, or a forecast, leaves for the whole run of the same program. It borrows
/// the instructions.
class Transcript {
 public:
  /// The lines of a forecast have been chosen so that no write meets a storage that may be shared.
  explicit Transcript(bool is_of_forecast = false) : is_of_forecast_(is_of_forecast) {}

  /// Takes in a line that the engine ran, and the oracle passed.
  void add(const Line& line, const Plan& plan);
  /// Says that the lines taken in do not account for the tensors.
  void give_up() { can_run_whole_ = false; }
  void finish(const Scope& scope, bool is_lost);

  /// False where a correct engine may end a whole run with other values, or nothing is computed.
  bool can_run_whole() const { return can_run_whole_ && computes_; }
  bool is_of_forecast() const { return is_of_forecast_; }
  /// A correct engine may refuse in a whole run a line that it has run by itself.
  bool may_be_refused() const { return may_be_refused_; }
  const std::vector<const Instruction*>& lines() const { return lines_; }
  /// A finding at the last of them, but for its kind and title.
  const Finding& last() const { return last_; }
  /// As the run left them. `read_shadow` works on them, and the engine's memory is gone.
  const Scope::Tensors& tensors() const { return tensors_; }

 private:
  std::vector<const Instruction*> lines_;
  Finding last_;
  Scope::Tensors tensors_;
  bool is_of_forecast_;
  bool can_run_whole_ = true;
  bool computes_ = false;
  bool may_be_refused_ = false;
  bool has_chosen_ = false;
};

}  // namespace strain::fuzz
