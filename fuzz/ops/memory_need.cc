#include "fuzz/ops/memory_need.h"

#include <algorithm>

#include "fuzz/ops/huge.h"

namespace strain::fuzz {
namespace {

constexpr std::int64_t kNumberBytes = sizeof(Number);
constexpr std::int64_t kPositionBytes = sizeof(Positions::value_type);
/// A tensor's records in the model and in the engine, and the page of a declared one.
constexpr std::int64_t kBytesOfATensor = 2 << 10;
constexpr std::int64_t kPageBytes = 4 << 10;
/// For each unit of a derivative's work: the edges and the swept nodes of its own tape.
constexpr std::int64_t kBytesOfADerivativeStep = 3 * Tape::kEdgeBytes + 2 * Tape::kSweptNodeBytes;
/// A list grows by doubling as it is read, and a finding holds a copy of its line.
constexpr std::int64_t kBytesOfAListedValue = 5 * sizeof(Scalar);

/// The steps of Math that the line's formula takes for one element, at most.
std::int64_t steps_of(const Line& line, const Plan& plan) {
  if (plan.formula_steps > 0) return plan.formula_steps;
  switch (line.op.family) {
    case Family::unary:
    case Family::linear:
    case Family::indexing:
      return 2;
    case Family::binary:
    case Family::nn:
    case Family::linalg:
    case Family::quantized:
      return 3;
    case Family::reductions:
      return 1;
    default:
      return 0;
  }
}

/// Whether the formula gathers elements in lists of its own, which may be as long as an operand.
bool gathers(Family family) { return family >= Family::reductions && family != Family::factories; }

}  // namespace

// The engine's own, and the model's shadow. The forecast of a whole run adds a bound.
std::int64_t MemoryNeed::bytes_of_storage(std::int64_t elements, DType dtype) const {
  return elements * (std::int64_t{2} * format_of(dtype).bytes + (runs_whole_ ? kNumberBytes : 0));
}

void MemoryNeed::add(const Scope& scope, const Line& line, const Plan& plan) {
  std::int64_t read = 0;
  std::int64_t largest = 0;
  std::int64_t written = 0;
  for (const Tensor* operand : line.operands) {
    read += operand->count();
    largest = std::max(largest, operand->count());
  }
  if (plan.has_result()) {
    for (const Result& result : plan.results) written += count(result.shape);
    add_results(line, plan);
  }
  // Lists of positions are made and compared along the way, and an engine may copy its operands.
  std::int64_t passing = 2 * kPositionBytes * (read + written);
  if (line.op.role == Role::compute) inputs_ = line.op.formula ? kNumberBytes * read : 0;
  if (line.op.formula && plan.has_result()) {
    passing += kNumberBytes * written * (line.op.has_residual ? 3 : line.op.picks ? 2 : 1);
    if (gathers(line.op.family)) passing += 3 * kNumberBytes * largest;
    if (is_differentiable(line, plan)) add_gradient_steps(line, plan, std::max(largest, written));
    if (line.op.family == Family::derivatives) passing += kBytesOfADerivativeStep * plan.work;
    if (const std::int64_t unseen = unseen_elements(line); unseen > 0) {
      // The engine may copy the operand once.
      passing += unseen * format_of(line[0].dtype).bytes;
      const Result& result = plan.results[0];
      if (plan.lead > 0)
        passing += plan.lead * (written / result.shape[0]) * format_of(result.dtype).bytes;
    }
  } else if (line.op.role == Role::compute && scope.gives_values(line)) {
    passing += kNumberBytes * written;
  } else if (line.op.role == Role::backward) {
    passing += Tape::kSweptNodeBytes * (stored_nodes_ + most_inner_nodes_) + kNumberBytes * read;
  }
  if (held_ + inputs_ + passing > peak_) {
    peak_ = held_ + inputs_ + passing;
    line_ = line.instruction.line;
  }

  if (line.op.role == Role::drop) release(line.operands[0], line, plan);
  for (const std::string& name : line.instruction.results) release(scope.find(name), line, plan);
}

void MemoryNeed::add_results(const Line& line, const Plan& plan) {
  for (const Attribute& attribute : line.instruction.attributes) {
    if (const auto* list = std::get_if<List>(&attribute.value))
      held_ += kBytesOfAListedValue * std::ssize(*list);
  }
  // A whole run has the model's tensors a second and a third time.
  const std::int64_t copies = runs_whole_ ? 3 : 1;
  for (const Result& result : plan.results) {
    const std::int64_t elements = count(result.shape);
    if (line.destination == nullptr || !line.instruction.results.empty())
      held_ += copies * (kBytesOfATensor + kPositionBytes * elements);
    if (line.destination != nullptr || plan.aliasing == Aliasing::view) continue;
    const bool is_declared = line.op.role == Role::create;
    const std::int64_t stored = elements + (is_declared ? plan.work : 0);
    held_ += bytes_of_storage(stored, result.dtype) + (is_declared ? kPageBytes : 0);
    if (!is_declared || !line.args.flag("requires_grad")) continue;
    held_ += (kNumberBytes + format_of(result.dtype).bytes) * elements + kPositionBytes * stored;
    stored_nodes_ += elements;
  }
}

void MemoryNeed::add_gradient_steps(const Line& line, const Plan& plan, std::int64_t elements) {
  const std::int64_t written = count(plan.results[0].shape);
  const std::int64_t steps = steps_of(line, plan) * elements;
  // The further work of a reduction is sorting, which leaves nothing on the tape.
  const std::int64_t products = line.op.family == Family::reductions ? 0 : plan.work;
  // A step has one operand or two, and a product has two and then goes into a sum.
  const std::int64_t edges = written + steps * 3 / 2 + 3 * products;
  held_ += Tape::kEdgeBytes * edges + kBytesOfATensor;
  // The tape notes each read, and the engine may save each operand and give it a gradient.
  for (const Tensor* operand : line.operands)
    held_ +=
        (kPositionBytes + std::int64_t{2} * format_of(operand->dtype).bytes) * operand->count();
  const Tensor* destination = line.destination;
  if (destination == nullptr || !destination->requires_grad())
    held_ += kPositionBytes * (destination != nullptr ? destination->storage->elements : written);
  stored_nodes_ += written;
  most_inner_nodes_ = std::max(most_inner_nodes_, steps + products);
}

void MemoryNeed::release(const Tensor* tensor, const Line& line, const Plan& plan) {
  if (tensor == nullptr) return;
  held_ -= (runs_whole_ ? 3 : 1) * (kBytesOfATensor + kPositionBytes * tensor->count());
  const Storage& storage = *tensor->storage;
  const bool lives_on = tensor->storage.use_count() > 1 || line.destination == tensor ||
                        (plan.aliasing != Aliasing::fresh && line.operands[0] == tensor);
  if (lives_on) return;
  held_ -= bytes_of_storage(storage.elements, tensor->dtype);
  // The arena is emptied only between programs, and a lazy engine may hold every result at once.
  if (storage.size_is_known || runs_whole_)
    held_ += storage.elements * format_of(tensor->dtype).bytes;
}

}  // namespace strain::fuzz
