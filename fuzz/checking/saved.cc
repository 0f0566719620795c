#include "fuzz/checking/saved.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/check.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/file.h"
#include "fuzz/program/printer.h"

namespace strain::fuzz::checking {
namespace {

// No tensor of a check has a name that starts with two underscores.
constexpr const char* kSize = "__size_";
constexpr const char* kChoice = "__choice_";
/// Its dtype is the check's, and its value says on which side the guard pages are.
constexpr const char* kCall = "__guards_start";

Instruction number_line(std::string name, std::int64_t value, DType dtype = DType::i64) {
  return {
      .results = {std::move(name)},
      .op = "tensor",
      .attributes = {{"dtype", std::string(name_of(dtype))}, {"shape", List()}, {"value", value}}};
}

/// The file is of another spec.
struct Stale {};

class Lines {
 public:
  explicit Lines(Program program) : program_(std::move(program)) {}

  Arguments operator[](const std::string& name) const {
    for (const Instruction& line : program_) {
      if (role_of(line) == Role::create && line.results == std::vector{name})
        return arguments_of(line);
    }
    throw Stale();
  }

  std::int64_t number(const std::string& name) const {
    const Arguments args = (*this)[name];
    if (!args.has("value") || !std::holds_alternative<std::int64_t>(args.scalar("value")))
      throw Stale();
    return args.integer("value");
  }

 private:
  Program program_;
};

Signature signature_in(const Lines& lines, const Problem& problem) {
  Signature signature{.sizes = {}, .dtype = lines[kCall].dtype("dtype")};
  for (const auto& [name, domain] : problem.domains)
    signature.sizes[name] = lines.number(kSize + name);
  bool is_allowed = std::ranges::count(problem.spec.dtypes, signature.dtype) > 0;
  for (const auto& [name, texts] : problem.scalar_texts) {
    const std::int64_t choice = signature.choices[name] = lines.number(kChoice + name);
    is_allowed = is_allowed && choice >= 0 && choice < std::ssize(texts);
  }
  for (const Input& input : problem.inputs) {
    const DType dtype = signature.dtypes.emplace_back(lines[input.name].dtype("dtype"));
    const std::vector<DType> own = problem.argument(input.name).dtypes;
    is_allowed =
        is_allowed && (own.empty() ? dtype == signature.dtype : std::ranges::count(own, dtype) > 0);
  }
  if (!is_allowed || !problem.admits(signature)) throw Stale();
  return signature;
}

Operand operand_in(const Arguments& args, const Problem& problem, const Signature& signature,
                   const Slot& slot) {
  const check::Argument argument = argument_of(problem, slot);
  const Layout layout = declared_layout(args);
  const Placement placement{layout.strides, layout.offset};
  if (layout.shape != slot.shape || layout.dtype != slot.dtype ||
      !allows(argument, slot, placement))
    throw Stale();
  Operand operand{static_cast<std::uint64_t>(args.integer("seed")), {}, placement, {}};
  if (!slot.has_data()) return operand;
  if (!args.has("values")) throw Stale();
  const Range range = problem.range_of(argument, slot.dtype, signature);
  std::vector<double>& values = operand.values.emplace();
  for (const Scalar& scalar : args.list("values")) {
    if (!allows(argument, slot.dtype, range,
                values.emplace_back(static_cast<double>(real_of(scalar)))))
      throw Stale();
  }
  return operand;
}

}  // namespace

std::filesystem::path saved_path(const Problem& problem) {
  if (problem.spec.folder.empty()) return {};
  std::string name = problem.spec.name.substr(0, 60);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return std::filesystem::path(problem.spec.folder) /
         fmt::format("{}-{:08x}", name, Random::hash(problem.identity) >> 32U);
}

std::string print_case(const Case& call, const Filled& filled) {
  Program program = {number_line(kCall, call.guards_start ? 1 : 0, call.signature.dtype)};
  for (const auto& [name, size] : call.signature.sizes)
    program.push_back(number_line(kSize + name, size));
  for (const auto& [name, choice] : call.signature.choices)
    program.push_back(number_line(kChoice + name, choice));
  for (std::size_t k = 0; k < filled.tensors.size(); ++k) {
    const Layout& layout = filled.tensors[k].layout;
    Instruction line = number_line(filled.tensors[k].name, 0, layout.dtype);
    line.set("shape", list_of(layout.shape));
    set_placement({layout.strides, layout.offset}, layout.shape, line);
    // It gives layouts of the same kind to the cases beside this one.
    if (!is_plain(layout)) line.set("seed", static_cast<std::int64_t>(call.operands.at(k).layout));
    const Use use = filled.tensors[k].use;
    if (use != Use::output && use != Use::gradient) {
      List values;
      for (const double value : values_in(filled.elements[k], layout.dtype)) {
        const bool is_whole =
            std::fabs(value) <= 0x1p53 && value == std::trunc(value) && !is_same(value, -0.0L);
        values.push_back(is_whole ? Scalar(static_cast<std::int64_t>(value)) : Scalar(value));
      }
      line.erase("value");
      line.set("values", std::move(values));
    }
    program.push_back(std::move(line));
  }
  return print_program(program);
}

std::optional<Case> load_case(const std::filesystem::path& path, Judge& judge) try {
  if (!std::filesystem::exists(path)) return std::nullopt;
  const Lines lines(load_program(read_input(path)));
  Case call{signature_in(lines, judge.problem()), {}, lines.number(kCall) != 0};
  for (const Slot& slot : judge.reference_for(call.signature).slots())
    call.operands.push_back(operand_in(lines[slot.name], judge.problem(), call.signature, slot));
  return call;
} catch (const Stale&) {
  return std::nullopt;
} catch (const ProgramError& error) {
  throw check::SpecError(error.in_file(path.string()) + "; mend this saved failure, or delete it");
}

}  // namespace strain::fuzz::checking
