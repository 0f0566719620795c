#include "fuzz/checking/reference.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

/// A step on the tape costs the model about this many plain ones, in time and in memory.
constexpr std::int64_t kCostOfGradient = 4;
/// About a second and a gigabyte.
constexpr std::int64_t kMostWork = 1 << 25;

/// A traced line has its Python source as its comment.
[[noreturn]] void fail_at(const Instruction& line, std::string_view reason) {
  Instruction bare = line;
  bare.comment.clear();
  bare.erase("values");
  const std::string place = line.comment.empty() ? fmt::format("line {}", line.line) : line.comment;
  throw NoResult(fmt::format("{}, in `{}` ({})", reason, print_instruction(bare), place));
}

Plan plan_of(const Scope& scope, const Line& line) {
  Plan plan = scope.judge(line);
  if (plan.legality == Legality::unspecified && plan.settled == Settled::elements)
    plan.legality = Legality::valid;
  if (!plan.has_result()) fail_at(line.instruction, plan.reason);
  // What is written through a reshape must reach its operand, as it does in PyTorch and NumPy.
  if (plan.aliasing == Aliasing::either) plan.aliasing = Aliasing::view;
  return plan;
}

void narrow_to_f32(Program& program) {
  const auto is_too_large = [](const Scalar& scalar) {
    return std::isfinite(real_of(scalar)) && !fits(real_of(scalar), DType::f32);
  };
  Program narrowed = program;
  for (Instruction& line : narrowed) {
    for (Attribute& attribute : line.attributes) {
      const auto* real = std::get_if<double>(&attribute.value);
      const auto* list = std::get_if<List>(&attribute.value);
      if ((real != nullptr && is_too_large(*real)) ||
          (list != nullptr && std::ranges::any_of(*list, is_too_large)))
        return;
      if (attribute.key == "dtype" && attribute.value == Value("f64")) attribute.value = "f32";
    }
  }
  program = std::move(narrowed);
}

/// The model has no gradient beside an infinity. So a score of -inf, which is how a mask is made,
/// becomes one whose exponential is zero in any dtype. Gives whether there was one.
bool replace_masks(std::vector<Numbers>& operands) {
  constexpr double kFarBelow = 800;
  bool has_replaced = false;
  for (Numbers& operand : operands) {
    const auto is_masked = [](const Number& x) { return x.value.head() == -HUGE_VAL; };
    if (std::ranges::none_of(operand, is_masked)) continue;
    double least = 0;
    for (const Number& x : operand) least = x.is_finite() ? std::min(least, x.value.head()) : least;
    std::ranges::replace_if(operand, is_masked, Number{std::floor(2 * least) - kFarBelow});
    has_replaced = true;
  }
  return has_replaced;
}

bool agree(const std::vector<Numbers>& a, const std::vector<Numbers>& b) {
  return std::ranges::equal(a, b, [](const Numbers& first, const Numbers& second) {
    return std::ranges::equal(first, second, [](const Number& x, const Number& y) {
      return x.is_finite() && y.is_finite() && x.low() <= y.high() && y.low() <= x.high();
    });
  });
}

std::string gradient_name(std::size_t input) { return fmt::format("gradient {}", input); }

}  // namespace

/// One pass over the lines.
class Reference::Run {
 public:
  Run(const Reference& reference, const std::vector<Bytes>& elements, Algebra algebra, Arena& arena,
      bool with_gradients)
      : reference_(reference),
        allowance_(reference.problem_.spec, reference.signature_, algebra),
        forecast_(reference.info_, arena),
        with_gradients_(with_gradients) {
    arena.reset();
    forecast_.gradients().allow_error(allowance_.gradient_error());
    const Program& program = reference.program_;
    for (std::size_t at = 0; at < (with_gradients ? program.size() : reference.forward_lines_);
         ++at) {
      run(program[at]);
      const auto declared = reference.declares_.find(at);
      if (declared == reference.declares_.end()) continue;
      const Tensor& tensor = *forecast_.scope().find(program[at].results[0]);
      tensor.storage->shadow = elements[declared->second];
      declared_.push_back(tensor);
    }
  }

  bool has_replaced_masks() const { return has_replaced_masks_; }

  Expectation expectation() {
    Expectation expected;
    for (const std::string& name : reference_.result_names_)
      expected.results.push_back(read(forecast_.scope().find(name)));
    expected.written.resize(reference_.writes_.size());
    auto tensor = declared_.begin();
    for (const auto& [line, slot] : reference_.declares_) {
      if (slot < expected.written.size() && reference_.writes_[slot])
        expected.written[slot] = read(&*tensor);
      ++tensor;
    }
    for (std::size_t k = 0; k < expected.written.size(); ++k)
      expected.gradients.push_back(read(forecast_.scope().find(gradient_name(k))));
    return expected;
  }

 private:
  void run(const Instruction& instruction) {
    const Line line = forecast_.scope().resolve(instruction).value();
    Plan plan = plan_of(forecast_.scope(), line);
    if (plan.aliasing == Aliasing::view) return forecast_.commit(line, plan, {});
    std::vector<Numbers> operands = Forecast::inputs_of(line);
    if (with_gradients_ && !line.op.is_linear && line.op.role == Role::compute &&
        is_differentiable(line, plan) && replace_masks(operands))
      has_replaced_masks_ = true;
    const bool is_widened = allowance_.error() > 0 && line.op.role == Role::compute;
    const std::vector<Numbers> plain = is_widened ? operands : std::vector<Numbers>();
    allowance_.widen_operands(line, plan, operands);
    std::vector<Numbers> values = forecast_.values_of(line, plan, std::move(operands));
    if (!plan.has_result()) fail_at(instruction, plan.reason);
    if (is_widened) allowance_.widen_results(line, plan, plain, values[0]);
    forecast_.commit(line, plan, values);
  }

  Numbers read(const Tensor* tensor) const {
    if (tensor == nullptr) return {};
    Numbers elements = read_shadow(*tensor);
    if (is_floating(tensor->dtype) && allowance_.error() > 0) allowance_.widen_tensor(elements);
    return elements;
  }

  const Reference& reference_;
  Allowance allowance_;
  Forecast forecast_;
  bool with_gradients_;
  bool has_replaced_masks_ = false;
  std::vector<Tensor> declared_;
};

Reference::Reference(const Problem& problem, const EngineInfo& info, Signature signature,
                     const Trace& trace)
    : problem_(problem), info_(info), signature_(std::move(signature)) {
  if (!trace.refusal.empty()) throw NoResult(trace.refusal);
  try {
    program_ = parse_program(trace.text);
    std::ranges::for_each(program_, check_signature);
    survey(trace);
  } catch (const ProgramError& error) {
    if (problem.language != Language::cpp) throw OverLimit{error.what()};
    throw check::SpecError(error.in_file("the reference"));
  }
  // A reference that computes in f64 asks no more of a kernel than one that does so in f32.
  const std::vector<DType>& dtypes = signature_.dtypes;
  if (std::ranges::count(dtypes, DType::f64) == 0 && std::ranges::any_of(dtypes, is_floating))
    narrow_to_f32(program_);
  forward_lines_ = program_.size();
  add_slots();
  if (problem.spec.grad) add_gradients();
  for (const auto& [name, argument] : problem.spec.tensors) {
    if (std::ranges::count(slots_, name, &Slot::name) == 0)
      throw check::SpecError(
          fmt::format("the spec names the tensor '{}', which the kernel does not get", name));
  }
}

void Reference::survey(const Trace& trace) {
  const std::vector<Input>& inputs = problem_.inputs;
  std::vector<std::shared_ptr<Storage>> storages(inputs.size());
  std::vector<std::string> unread;
  Scope scope(info_);
  for (std::size_t at = 0; at < program_.size(); ++at) {
    Instruction& instruction = program_[at];
    const Role role = role_of(instruction);
    if (role != Role::create && role != Role::compute)
      throw ProgramError(instruction.line, 1, "a reference has no '" + instruction.op + "' line");
    const std::string made = instruction.results.empty() ? "" : instruction.results[0];
    const std::size_t input = std::ranges::find(inputs, made, &Input::name) - inputs.begin();
    const bool declares = role == Role::create && input < inputs.size() && !storages[input];
    if (declares) {
      declares_[at] = input;
      const bool is_leaf = problem_.spec.grad && problem_.argument(made).grad &&
                           is_floating(signature_.dtypes[input]);
      instruction.set("requires_grad", is_leaf);
    }
    const std::optional<Line> line = scope.resolve(instruction);
    // This names the tensor that no line makes.
    if (!line) load_program(trace.text);
    scope.simulate(line.value(), plan_of(scope, line.value()));
    if (declares) storages[input] = scope.find(made)->storage;
    for (const std::string& name : instruction.operands) {
      if (form_of(instruction) != Form::in_place || name != instruction.operands[0])
        std::erase(unread, name);
    }
    for (const std::string& name : instruction.results) {
      std::erase(unread, name);
      const Tensor* tensor = scope.find(name);
      if (role == Role::compute && tensor != nullptr) unread.push_back(name);
    }
  }
  work_ = scope.work() * (problem_.spec.grad ? kCostOfGradient : 1);
  if (work_ > kMostWork) {
    throw OverLimit{fmt::format("a call takes the model {} steps, which is over the limit of {}",
                                grouped(work_), grouped(kMostWork))};
  }
  for (const auto& storage : storages) writes_.push_back(storage->writes > 0);
  // A view through which an input is written is no result.
  std::erase_if(unread, [&](const std::string& name) {
    const auto& storage = scope.find(name)->storage;
    return storage->writes > 0 && std::ranges::count(storages, storage) > 0;
  });
  result_names_ = trace.results.value_or(unread);
  for (const std::string& name : result_names_) {
    const Tensor* tensor = scope.find(name);
    if (tensor == nullptr)
      throw check::SpecError(fmt::format("the reference does not make the result '{}'", name));
    results_.push_back({tensor->dtype, tensor->shape});
    is_differentiable_.push_back(tensor->requires_grad() && is_floating(tensor->dtype));
  }
  if (results_.empty() && std::ranges::count(writes_, true) == 0)
    throw check::SpecError("the reference gives no tensor, and writes to none");
}

DType Reference::narrowed(DType dtype) const {
  const auto first = std::ranges::find_if(signature_.dtypes, is_floating);
  if (!is_floating(dtype) || first == signature_.dtypes.end()) return dtype;
  return format_of(*first).bytes < format_of(dtype).bytes ? *first : dtype;
}

void Reference::add_slots() {
  for (std::size_t k = 0; k < problem_.inputs.size(); ++k) {
    const Input& input = problem_.inputs[k];
    const check::Argument argument = problem_.argument(input.name);
    const DType dtype = signature_.dtypes[k];
    const Use use = writes_[k] || argument.written                              ? Use::written
                    : problem_.spec.grad && argument.grad && is_floating(dtype) ? Use::leaf
                                                                                : Use::input;
    slots_.push_back({input.name, use, k, dtype, problem_.shape_of(input.dims, signature_)});
  }
  std::vector<Output> outputs = problem_.outputs;
  if (problem_.language == Language::cpp) {
    for (const std::string& name : result_names_) outputs.push_back({name});
  }
  if (outputs.size() > results_.size()) {
    throw check::SpecError(fmt::format("the kernel fills {}, and the reference gives {}",
                                       counted(outputs.size(), "Out"),
                                       counted(results_.size(), "result")));
  }
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Output& output = outputs[k];
    const Result& result = results_[k];
    if (output.dims && problem_.shape_of(*output.dims, signature_) != result.shape) {
      throw check::SpecError(fmt::format(
          "with {}, the shape of '{}' is {}, and the reference gives {}",
          problem_.describe(signature_), output.name,
          print_ints(problem_.shape_of(*output.dims, signature_)), print_ints(result.shape)));
    }
    if (std::ranges::count(slots_, output.name, &Slot::name) > 0)
      throw check::SpecError(fmt::format("'{}' is both an input and a result", output.name));
    const std::vector<DType> own = problem_.argument(output.name).dtypes;
    // A reference is often written in f64 for its precision alone.
    const DType usual = result.dtype == DType::f64 ? narrowed(result.dtype) : result.dtype;
    slots_.push_back({output.name, Use::output, k, own.empty() ? usual : own[0], result.shape});
  }
}

void Reference::add_gradients() {
  const bool is_cpp = problem_.language == Language::cpp;
  Scope scope(info_);
  for (const Instruction& instruction : program_) {
    const Line line = scope.resolve(instruction).value();
    scope.simulate(line, plan_of(scope, line));
  }
  for (std::size_t k = 0; k < results_.size(); ++k) {
    if (!is_differentiable_[k]) continue;
    const std::string name = is_cpp                 ? result_names_[k]
                             : results_.size() == 1 ? "result"
                                                    : fmt::format("result{}", k);
    const DType dtype = scope.find(result_names_[k])->dtype;
    const std::string cotangent = fmt::format("cotangent {}", k);
    declares_[program_.size()] = slots_.size();
    slots_.push_back({"grad_" + name, Use::cotangent, k, dtype, results_[k].shape});
    program_.push_back({.results = {cotangent},
                        .op = "tensor",
                        .attributes = {{"dtype", std::string(name_of(dtype))},
                                       {"shape", list_of(results_[k].shape)},
                                       {"value", std::int64_t{0}}}});
    program_.push_back({.op = "backward",
                        .operands = {result_names_[k], cotangent},
                        .attributes = {{"retain_graph", true}}});
  }
  if (program_.size() == forward_lines_)
    throw check::SpecError("gradients are asked for, and no result of the reference has one");
  for (std::size_t k = 0; k < problem_.inputs.size(); ++k) {
    const Slot leaf = slots_[k];
    if (leaf.use != Use::leaf) continue;
    if (!scope.find(leaf.name)->is_leaf)
      throw check::SpecError(fmt::format("the reference reuses the name '{}'", leaf.name));
    program_.push_back({.results = {gradient_name(k)}, .op = "grad", .operands = {leaf.name}});
    if (is_cpp) slots_.push_back({"grad_" + leaf.name, Use::gradient, k, leaf.dtype, leaf.shape});
  }
}

Expectation Reference::expect(const std::vector<Bytes>& elements, Algebra algebra,
                              Arena& arena) const {
  std::optional<Run> run(std::in_place, *this, elements, algebra, arena, problem_.spec.grad);
  Expectation whole = run->expectation();
  if (!run->has_replaced_masks()) return whole;
  Expectation forward = run.emplace(*this, elements, algebra, arena, false).expectation();
  const bool holds = agree(forward.results, whole.results);
  forward.gradients = std::move(whole.gradients);
  for (Numbers& gradient : forward.gradients) {
    if (!holds) std::ranges::fill(gradient, Number::unknown());
  }
  return forward;
}

}  // namespace strain::fuzz::checking
