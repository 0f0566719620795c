#include "fuzz/oracle/evidence.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

// Engines share one kernel within each of these groups, and therefore share its bugs.
std::string_view group_of(DType dtype) {
  if (is_half(dtype)) return "f16 or bf16";
  if (is_f8(dtype)) return "f8";
  return is_floating(dtype) ? "f32 or f64" : "integers";
}

/// "a = 3, b = nan": the operands' elements that broadcast to one element of the result.
std::string operands_at(const Line& line, const Shape& shape, std::int64_t element,
                        const std::vector<Numbers>& values) {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Real value = values[k][broadcast_sources(line[k].shape, shape)[element]].value;
    parts.push_back(
        fmt::format("{} = {}", line.instruction.operands[k], print_real(value, line[k].dtype)));
  }
  return joined(parts, ", ");
}

/// "b[0] is a[1], b[1] is a[2]", for each operand that has elements in common with the destination.
void add_shared_memory(Finding& finding, const Line& line) {
  constexpr std::size_t kMostShown = 4;
  const Tensor& destination = *line.destination;
  const std::vector<std::string>& names = line.instruction.operands;
  const std::string& written = line.form == Form::out ? line.instruction.out : names[0];
  const auto first = names.begin() + (line.form == Form::in_place ? 1 : 0);
  for (auto name = first; name != names.end(); ++name) {
    const Tensor& operand = line[name - names.begin()];
    if (operand.storage != destination.storage || std::find(first, name, *name) != name) continue;
    const std::int64_t shared = count_shared(destination.positions, operand.positions);
    if (shared == 0) continue;
    std::vector<std::int64_t> element_at(destination.storage->elements, -1);
    for (std::int64_t at = operand.count(); at-- > 0;) element_at[operand.positions[at]] = at;
    std::vector<std::string> pairs;
    for (std::int64_t at = 0; at < destination.count() && pairs.size() < kMostShown; ++at) {
      const std::int64_t same = element_at[destination.positions[at]];
      if (same < 0) continue;
      pairs.push_back(fmt::format("{}{} is {}{}", written,
                                  print_ints(index_at(at, destination.shape)), *name,
                                  print_ints(index_at(same, operand.shape))));
    }
    if (std::ssize(pairs) < shared) pairs.emplace_back("...");
    finding.details.push_back(
        {"shared", *name == written
                       ? fmt::format("{} is both an operand and the destination", written)
                       : fmt::format("{} and {} have {} in common: {}", written, *name,
                                     counted(shared, "element"), joined(pairs, ", "))});
  }
}

}  // namespace

DType filed_dtype(const Line& line, const Plan& plan) {
  return plan.results.empty() && !line.operands.empty() ? line[0].dtype : plan.compute;
}

std::string subject_of(Family family) {
  const std::string name(name_of(family));
  return name.ends_with('s') ? name : name + " ops";
}

std::string describe(const Tensor& tensor) {
  std::string text = fmt::format("{} {}", name_of(tensor.dtype), print_ints(tensor.shape));
  if (!tensor.strides.empty()) text += ", strides " + print_ints(tensor.strides, '(', ')');
  if (tensor.count() > 0 && tensor.positions[0] != 0) {
    text += fmt::format(", offset {}", tensor.positions[0]);
  }
  return tensor.requires_grad() ? text + ", requires grad" : text;
}

std::string place_of(const Mismatch& mismatch, const Tensor& tensor) {
  return fmt::format("{}, the first of {} wrong in {}",
                     print_ints(index_at(mismatch.first, tensor.shape)), mismatch.wrong,
                     tensor.count());
}

Witness witness_of(std::string_view name, const Tensor& tensor, std::int64_t wrong,
                   std::vector<Witness::Element> elements) {
  return {.name = std::string(name),
          .dtype = std::string(name_of(tensor.dtype)),
          .shape = tensor.shape,
          .strides = tensor.strides,
          .storage = tensor.storage->elements,
          .wrong = wrong,
          .elements = std::move(elements)};
}

void add_evidence(Finding& finding, const StrayWrite& stray) {
  const Tensor& tensor = *stray.tensor;
  Witness::Element element{-1, stray.position, "", "", "", true};
  if (stray.position < 0) {
    finding.details.push_back({"element", fmt::format("before the storage of {}", stray.name)});
  } else {
    const auto text_in = [&](const std::byte* memory) {
      return print_real(load(memory, stray.position, tensor.dtype), tensor.dtype);
    };
    element.low = element.high = text_in(tensor.storage->shadow.data());
    element.got = text_in(tensor.storage->live);
    finding.details.push_back(
        {"element", fmt::format("position {} in the storage of {}", stray.position, stray.name)});
    finding.details.push_back({"expected", element.low + ", unchanged"});
    finding.details.push_back({"got", element.got});
  }
  finding.witness = witness_of(stray.name, tensor, 1, {element});
}

void add_evidence(Finding& finding, const Failure& failure) {
  const bool is_internal = failure.kind == Failure::Kind::internal;
  // Messages often start with the op's name, which the title has already.
  std::string reason = constant_part(failure.message);
  for (const std::string& start : {finding.op + ": ", finding.op + "_: "}) {
    if (reason.starts_with(start)) reason.erase(0, start.size());
  }
  finding.kind = is_internal ? Kind::internal_error : Kind::refused_valid;
  finding.what = is_internal ? "internal error" : "refuses a valid call";
  finding.reason = std::move(reason);
  finding.details.push_back({"got", failure.message});
}

void add_expectation(Finding& finding, const Plan& plan) {
  const bool is_valid = plan.legality == Legality::valid;
  const bool must = plan.legality == Legality::must_refuse;
  finding.answer = is_valid ? Answer::result : must ? Answer::refusal : Answer::result_or_refusal;
  finding.details.push_back(
      {"expected", is_valid ? "a result"
                            : fmt::format("{}a clean refusal, as {}", must ? "" : "a result or ",
                                          plan.reason)});
}

Finding finding_at(const Line& line, const Plan& plan, Kind kind, std::string_view what) {
  Instruction bare = line.instruction;
  bare.comment.clear();
  Finding finding{.kind = kind,
                  .what = std::string(what),
                  .op = line.op.spelling(),
                  .dtype = std::string(name_of(filed_dtype(line, plan))),
                  .line = bare.line,
                  .source = print_instruction(bare)};
  for (std::size_t k = 0; k < line.operands.size(); ++k) {
    finding.details.push_back({"input", bare.operands[k] + " = " + describe(line[k])});
  }
  if (line.form == Form::out) {
    finding.details.push_back({"out", bare.out + " = " + describe(*line.destination)});
  }
  if (destination_overlaps_operand(line)) add_shared_memory(finding, line);
  return finding;
}

Finding wrong_elements(const Line& line, const Plan& plan, std::size_t result, const Tensor& tensor,
                       const Mismatch& mismatch, const std::vector<Numbers>& values) {
  Finding finding = finding_at(line, plan, Kind::wrong_value, mismatch.nature);
  if (line.op.role == Role::grad) {
    finding.kind = Kind::wrong_gradient;
  } else if (destination_overlaps_operand(line)) {
    // One missing check does this to every op that shares it, in every dtype.
    finding.kind = Kind::wrong_overlap;
    finding.subject = subject_of(line.op.family);
    finding.what = "wrong value where the destination overlaps an operand";
  } else {
    finding.dtypes = group_of(plan.compute);
  }
  finding.details.push_back({"element", place_of(mismatch, tensor)});
  if (line.op.family == Family::unary || line.op.family == Family::binary)
    finding.details.push_back({"from", operands_at(line, tensor.shape, mismatch.first, values)});
  finding.details.push_back({"expected", mismatch.expected});
  finding.details.push_back({"got", mismatch.got});
  const Instruction& written = line.instruction;
  const std::string name = line.form == Form::out            ? written.out
                           : line.form == Form::in_place     ? written.operands[0]
                           : result < written.results.size() ? written.results[result]
                                                             : "";
  finding.witness = witness_of(name, tensor, mismatch.wrong, mismatch.elements);
  finding.witness->result = static_cast<int>(result);
  return finding;
}

}  // namespace strain::fuzz
