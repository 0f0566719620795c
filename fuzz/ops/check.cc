#include "fuzz/ops/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <map>
#include <set>

#include "fuzz/ops/memory_need.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/name.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Type = Parameter::Type;

[[noreturn]] void fail(const Instruction& instruction, int column, const std::string& cause) {
  throw ProgramError(instruction.line, column, cause);
}

bool is_integers(const Value& value) {
  const auto* list = std::get_if<List>(&value);
  if (list == nullptr) return std::holds_alternative<std::int64_t>(value);
  return std::all_of(list->begin(), list->end(),
                     [](const Scalar& item) { return std::holds_alternative<std::int64_t>(item); });
}

/// What `parameter` takes, if `value` is not that.
std::optional<std::string> mismatch(const Parameter& parameter, const Value& value) {
  const auto* word = std::get_if<std::string>(&value);
  const bool is_list = std::holds_alternative<List>(value);
  const auto unless = [](bool fits, std::string_view wanted) {
    return fits ? std::nullopt : std::optional(std::string(wanted));
  };
  switch (parameter.type) {
    case Type::flag:
      return unless(std::holds_alternative<bool>(value), "true or false");
    case Type::integer:
      return unless(std::holds_alternative<std::int64_t>(value), "an integer");
    case Type::number:
      return unless(word == nullptr && !is_list, "a number");
    case Type::ints:
      return unless(is_integers(value), "an integer or a list of integers");
    case Type::list:
      return unless(is_list, "a list in brackets");
    case Type::dtype:
      if (word != nullptr && dtype_named(*word)) return std::nullopt;
      return "one of " + joined(names_of(kStorable), ", ");
    case Type::word:
      break;
  }
  const auto& words = parameter.words;
  if (word != nullptr && std::find(words.begin(), words.end(), *word) != words.end())
    return std::nullopt;
  return "one of " + joined(words, ", ");
}

[[noreturn]] void fail_unknown_attribute(const Instruction& instruction, const Op& op,
                                         std::size_t index) {
  const std::string& key = instruction.attributes[index].key;
  std::vector<std::string_view> keys;
  keys.reserve(op.parameters.size());
  for (const Parameter& parameter : op.parameters) keys.push_back(parameter.key);
  std::string help = suggestion(key, keys);
  if (help.empty()) help = keys.empty() ? "; it takes none" : "; it takes " + joined(keys, ", ");
  fail(instruction, instruction.attribute_column(index),
       fmt::format("{} has no attribute '{:.40}'{}", instruction.op, key, help));
}

void check_attributes(const Instruction& instruction, const Op& op) {
  std::bitset<64> given;
  for (std::size_t k = 0; k < instruction.attributes.size(); ++k) {
    const Attribute& attribute = instruction.attributes[k];
    const auto parameter =
        std::find_if(op.parameters.begin(), op.parameters.end(),
                     [&](const Parameter& p) { return is_same_name(p.key, attribute.key); });
    if (parameter == op.parameters.end()) fail_unknown_attribute(instruction, op, k);
    const int column = instruction.attribute_column(k);
    if (given.test(parameter - op.parameters.begin())) {
      fail(instruction, column, fmt::format("'{}' is given twice", attribute.key));
    }
    given[parameter - op.parameters.begin()] = true;
    if (const auto wanted = mismatch(*parameter, attribute.value)) {
      fail(instruction, column, fmt::format("{}= takes {}", attribute.key, *wanted));
    }
  }
  for (std::size_t k = 0; k < op.parameters.size(); ++k) {
    if (op.parameters[k].required && !given[k]) {
      fail(instruction, instruction.op_column(),
           fmt::format("{} needs {}=", instruction.op, op.parameters[k].key));
    }
  }
}

void check_operands(const Instruction& instruction, const Op& op) {
  const int given = static_cast<int>(instruction.operands.size());
  const int column = instruction.op_column();
  if (!op.scalar_operand.empty()) {
    const bool has_scalar = Arguments(instruction.attributes, op.defaults).has(op.scalar_operand);
    if (given == op.max_operands - (has_scalar ? 1 : 0)) return;
    fail(instruction, column,
         fmt::format("{} takes {}, or {} and {}=", instruction.op,
                     counted(op.max_operands, "operand"), op.min_operands, op.scalar_operand));
  }
  if (given >= op.min_operands && given <= op.max_operands) return;
  const std::string from =
      op.min_operands == op.max_operands ? "" : fmt::format("{} to ", op.min_operands);
  fail(instruction, column,
       fmt::format("{} takes {}{}, and has {}", instruction.op, from,
                   counted(op.max_operands, "operand"), given));
}

void check_form(const Instruction& instruction, const Op& op) {
  const Form form = form_of(instruction);
  if (!instruction.out.empty() && (form != Form::out || !op.forms.has(form))) {
    fail(instruction, instruction.out_column(), fmt::format("{} takes no out=", instruction.op));
  }
  if (!op.forms.has(form)) {
    fail(instruction, instruction.op_column(),
         fmt::format("there is no op '{}'; there is '{}'", instruction.op, op.spelling()));
  }
}

void check_result_count(const Instruction& instruction, std::size_t available) {
  if (instruction.results.size() <= available) return;
  fail(instruction, instruction.result_column(available),
       fmt::format("{} gives {}, and the line names {}", instruction.op,
                   counted(static_cast<int>(available), "result"), instruction.results.size()));
}

class Names {
 public:
  void check(const Instruction& instruction) {
    for (std::size_t k = 0; k < instruction.operands.size(); ++k) {
      use(instruction, instruction.operands[k], instruction.operand_column(k));
    }
    if (!instruction.out.empty()) use(instruction, instruction.out, instruction.out_column());
    if (role_of(instruction) == Role::drop) {
      dropped_.insert(defined_.extract(instruction.operands[0]));
    }
    defined_.insert(instruction.results.begin(), instruction.results.end());
  }

 private:
  void use(const Instruction& instruction, std::string_view name, int column) const {
    if (defined_.contains(name)) return;
    if (dropped_.contains(name))
      fail(instruction, column, fmt::format("'{:.40}' was dropped", name));
    fail(instruction, column,
         fmt::format("no earlier line makes '{:.40}'{}", name,
                     suggestion(name, {defined_.begin(), defined_.end()})));
  }

  std::set<std::string_view> defined_;
  std::set<std::string_view> dropped_;
};

/// Counts the steps of the `backward` lines. Each runs through all the lines that made its root, so
/// many of them over one graph cost far more than their own operands say.
class BackwardWork {
 public:
  /// Before the scope takes the line in. Throws OverLimit.
  void begin(const Line& line, const Plan& plan) {
    if (!plan.has_result()) return;
    if (line.op.role == Role::backward) return run_from(line[0]);
    if (!is_differentiable(line, plan) || plan.aliasing != Aliasing::fresh) return;
    Node& node = nodes_.emplace_back(Node{work_of(line, plan)});
    for (const Tensor* operand : line.operands) node.sources.push_back(writer_of(*operand));
    const Tensor* written = line.destination;
    if (written != nullptr) writers_[written->lineage] = nodes_.size() - 1;
    if (written == nullptr && !line.instruction.results.empty())
      made_ = line.instruction.results[0];
  }

  /// After that.
  void end(const Scope& scope) {
    if (const Tensor* made = scope.find(std::exchange(made_, {})))
      writers_[made->lineage] = nodes_.size() - 1;
  }

 private:
  struct Node {
    std::int64_t work = 0;
    std::vector<std::size_t> sources = {};
    /// The number of the last `backward` that reached it.
    int reached_by = 0;
  };

  std::size_t writer_of(const Tensor& tensor) const {
    const auto found = writers_.find(tensor.lineage);
    return found == writers_.end() ? 0 : found->second;
  }

  void run_from(const Tensor& root) {
    ++backwards_;
    for (std::vector<std::size_t> waiting = {writer_of(root)}; !waiting.empty();) {
      Node& node = nodes_[waiting.back()];
      waiting.pop_back();
      if (std::exchange(node.reached_by, backwards_) == backwards_) continue;
      work_ += node.work + kWorkOfALine;
      waiting.insert(waiting.end(), node.sources.begin(), node.sources.end());
    }
    // One pass is within the limit on the lines themselves.
    if (backwards_ > 1 && work_ > kMaxWork) {
      throw OverLimit{
          fmt::format("the backward lines are over the limit of {} element steps", kMaxWork)};
    }
  }

  static constexpr std::int64_t kWorkOfALine = 64;

  /// The first stands for the tensors that no line has computed.
  std::vector<Node> nodes_ = {{}};
  std::map<std::shared_ptr<Lineage>, std::size_t> writers_;
  std::string_view made_;
  int backwards_ = 0;
  std::int64_t work_ = 0;
};

void check_shapes(const Instruction& instruction, Scope& scope, BackwardWork& backward_work,
                  MemoryNeed* need) {
  const std::optional<Line> line = scope.resolve(instruction);
  if (!line) return scope.forget_results(instruction);
  try {
    const Plan plan = scope.judge(*line);
    const bool is_harness_work = line->op.role == Role::create || line->op.role == Role::grad;
    if (plan.races || (is_harness_work && !plan.has_result())) {
      fail(instruction, instruction.op_column(), std::string(plan.reason));
    }
    if (plan.has_result()) check_result_count(instruction, plan.results.size());
    if (need != nullptr) need->add(scope, *line, plan);
    backward_work.begin(*line, plan);
    scope.simulate(*line, plan);
    backward_work.end(scope);
  } catch (const OverLimit& limit) {
    fail(instruction, instruction.op_column(), limit.cause);
  }
}

}  // namespace

void check_signature(const Instruction& instruction) {
  const Op* op = find_op(instruction.op);
  if (op == nullptr) fail(instruction, instruction.op_column(), unknown_op(instruction.op));
  if (instruction.thread != 0 && (op->role == Role::create || op->role == Role::grad))
    fail(instruction, instruction.op_column(), fmt::format("{} takes no thread=", instruction.op));
  check_form(instruction, *op);
  check_attributes(instruction, *op);
  check_operands(instruction, *op);
  check_result_count(instruction, op->max_results);
}

Program load_program(std::string_view text, MemoryNeed* need) {
  Program program = parse_program(text);
  Names names;
  Scope scope(any_engine());
  BackwardWork backward_work;
  for (const Instruction& instruction : program) {
    check_signature(instruction);
    names.check(instruction);
    check_shapes(instruction, scope, backward_work, need);
  }
  return program;
}

}  // namespace strain::fuzz
