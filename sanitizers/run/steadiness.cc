#include "sanitizers/run/steadiness.h"

namespace strain::fuzz::run {

using State = Comparison::State;

bool Steadiness::differs(const Outcome& outcome) const {
  return outcome.difference && !outcome.has_failed() && !result_.undisturbed->has_failed() &&
         result_.output.state != State::unsteady;
}

void Steadiness::question(const Outcome& outcome, int controls) {
  for (; differs(outcome) && controls_ < controls; ++controls_) {
    if (const Outcome control = run_undisturbed_(); differs(control))
      give_up("it differs between two undisturbed runs", *control.difference);
  }
  if (differs(outcome)) result_.output.state = State::differs;
}

void Steadiness::give_up(const std::string& why, const Difference& difference) {
  result_.output.state = State::unsteady;
  result_.output.variation = difference;
  result_.gaps.insert("the output cannot be compared, since " + why +
                      "; leave such lines out with --ignore-lines REGEX");
}

void Steadiness::sum_up(std::uint64_t lines) {
  Comparison& output = result_.output;
  output.lines = lines;
  if (output.state != State::off) return;
  if (!result_.undisturbed || result_.undisturbed->has_failed() ||
      result_.runs + result_.schedules == 0) {
    output.state = State::uncompared;
  } else if (lines == 0) {
    output.state = State::empty;
    result_.gaps.insert(request_.ignored_lines.empty()
                            ? "--same-output compared nothing, since the program prints nothing "
                              "on standard output"
                            : "--same-output compared nothing, since the program prints no line "
                              "that --ignore-lines leaves in");
  } else {
    output.state = State::same;
  }
}

}  // namespace strain::fuzz::run
