#include "fuzz/reduce/survey.h"

#include <algorithm>

#include "fuzz/ops/check.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/parser.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/mend.h"

namespace strain::fuzz {
namespace {

std::size_t culprit_in(const Program& program, const Symptom& symptom) {
  const auto likelihood = [&](const Instruction& line) {
    const Op& op = *find_op(line.op);
    if (op.role != Role::compute) return 0;
    return op.spelling() == symptom.op ? 3 : op.family == Family::views ? 1 : 2;
  };
  std::size_t culprit = 0;
  for (std::size_t at = 1; at < program.size(); ++at) {
    if (likelihood(program[at]) >= likelihood(program[culprit])) culprit = at;
  }
  return culprit;
}

unsigned classes_in(const Instruction& line) {
  const DType dtype = layout_of(line).dtype;
  unsigned classes = 0;
  for_each_value(line, [&](Real value) { classes |= class_of(value, dtype); });
  return classes;
}

/// The rules of the ops see shapes alone, and these flaws lie in the data.
void check_data(const Program& program, const Declarations& declarations, std::size_t at,
                const Plan& plan, Survey& survey) {
  if ((!plan.index_bound && !plan.needs_divisor) || program[at].operands.size() < 2) return;
  const auto second = declarations.of(program[at].operands[1]);
  if (!second) return;
  for_each_value(program[*second], [&](Real value) {
    if (plan.index_bound && (value < 0 || value >= static_cast<Real>(*plan.index_bound)))
      survey.flaws.insert(kIndexOutOfRange);
    if (plan.needs_divisor && value == 0) survey.flaws.insert("an integer is divided by zero");
  });
}

Survey walk(const Program& program, const Symptom& symptom) {
  Survey survey{.culprit = culprit_in(program, symptom)};
  Scope scope(any_engine());
  unsigned classes = 0;
  bool has_backward = false;
  Declarations declarations;
  for (std::size_t at = 0; at < program.size(); ++at) {
    if (at > 0) declarations.add(program[at - 1], at - 1);
    check_signature(program[at]);
    const std::optional<Line> line = scope.resolve(program[at]);
    if (!line) {
      survey.flaws.insert("an operand was never made");
      scope.forget_results(program[at]);
      continue;
    }
    const Plan plan = scope.judge(*line);
    const Role role = line->op.role;
    if (role == Role::create && !plan.has_result()) return {};
    const std::size_t flaws = survey.flaws.size();
    plan.has_result() ? check_data(program, declarations, at, plan, survey)
                      : static_cast<void>(survey.flaws.insert(plan.reason));
    if (role == Role::create) {
      classes |= classes_in(program[at]);
      Tensor tensor = Scope::fresh_result(*line, plan, layout_of(program[at]));
      tensor.strides = layout_of(program[at]).strides;
      scope.commit(*line, plan, {std::move(tensor)});
      continue;
    }
    if (at == survey.culprit) {
      survey.op = &line->op;
      survey.traits |= traits_of({*line, plan, classes});
      survey.largest = largest_of(*line, plan);
      survey.has_idle_stride = has_idle_stride(*line);
      const Tensor* written = line->destination;
      if (written != nullptr &&
          (destination_overlaps_operand(*line) || repeats(written->positions)))
        survey.overlapping = {written->dtype, written->shape, contiguous_strides(written->shape)};
      if (survey.flaws.size() > flaws) survey.traits |= bit(Trait::invalid);
    } else if (role == Role::compute && line->op.family != Family::views &&
               (program[at].thread == 0 || program[at].thread == program[survey.culprit].thread)) {
      survey.traits |= bit(Trait::earlier_op);
    }
    if (role == Role::threads) survey.threads = line->args.integer("n");
    if (has_backward && (role == Role::backward || line->destination != nullptr))
      survey.traits |= bit(Trait::after_backward);
    has_backward = has_backward || role == Role::backward;
    if (role == Role::backward && !is_contiguous(line->operands.back()->positions) &&
        line->operands.size() > 1) {
      survey.traits |= bit(Trait::strided_cotangent);
    }
    scope.simulate(*line, plan);
  }
  if (survey.op == nullptr) survey.op = find_op(program[survey.culprit].op);
  if (survey.threads > 1) survey.traits |= bit(Trait::threads);
  if (has_backward) survey.traits &= ~bit(Trait::requires_grad);
  return survey;
}

}  // namespace

std::optional<Survey> survey(const Program& program, const Symptom& symptom) {
  if (program.empty()) return std::nullopt;
  try {
    Survey result = walk(program, symptom);
    if (result.op != nullptr) return result;
  } catch (const OverLimit&) {
    return std::nullopt;
  } catch (const ProgramError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

std::optional<Survey> survey(const Finding& finding) {
  try {
    Program program = parse_program(finding.input);
    std::ranges::for_each(program, check_signature);
    return survey(up_to_line(std::move(program), finding.line), Symptom(finding));
  } catch (const ProgramError&) {
    return std::nullopt;
  }
}

}  // namespace strain::fuzz
