#include "fuzz/output/html/placement.h"

#include <algorithm>

#include "fuzz/ops/check.h"
#include "fuzz/ops/scope.h"
#include "fuzz/program/dtype.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz::report {
namespace {

constexpr std::size_t kMostOperands = 6;
/// An engine may pad a buffer that it makes.
constexpr std::int64_t kMostPositions = 2 * kMaxElements;

/// Along a dim of one element a stride means nothing, and this gives zero.
Ints strides_of(const Tensor& tensor) {
  Ints strides = contiguous_strides(tensor.shape);
  for (std::size_t dim = 0; dim < strides.size(); ++dim) {
    const bool steps = tensor.count() > 0 && tensor.shape[dim] > 1;
    strides[dim] = steps ? tensor.positions[strides[dim]] - tensor.positions[0] : 0;
  }
  return strides;
}

Placement place(std::string role, const std::string& name, const Tensor& tensor) {
  return {.role = std::move(role),
          .name = name,
          .dtype = std::string(name_of(tensor.dtype)),
          .shape = tensor.shape,
          .strides = strides_of(tensor),
          .positions = tensor.positions,
          .storage = tensor.storage->elements,
          .is_assumed = !tensor.storage->size_is_known && tensor.count() > 1};
}

std::vector<Placement> place_line(const Line& line, const Scope& scope, const Witness* stray) {
  std::vector<Placement> placements;
  const auto add = [&](const char* role, const std::string& name) {
    const Tensor* tensor = scope.find(name);
    if (tensor == nullptr || std::ranges::count(placements, name, &Placement::name) > 0) return;
    placements.push_back(place(role, name, *tensor));
  };
  const Instruction& instruction = line.instruction;
  for (const std::string& name : instruction.operands) {
    const bool is_written = scope.find(name) == line.destination;
    if (is_written || placements.size() < kMostOperands)
      add(is_written ? "input and destination" : "input", name);
  }
  add("destination", instruction.out);
  if (stray != nullptr) add("bystander", stray->name);

  for (Placement& one : placements) {
    for (const Placement& other : placements) {
      if (&one == &other || scope.find(one.name)->storage != scope.find(other.name)->storage)
        continue;
      one.neighbours.push_back(other.name);
      one.shared.insert(one.shared.end(), other.positions.begin(), other.positions.end());
    }
  }
  return placements;
}

bool is_stray(const Witness& witness) {
  return !witness.elements.empty() && witness.elements[0].index < 0;
}

void require_sense(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("finding.json has a witness with ") + what);
}

void check(const Witness& witness) {
  const auto is_size = [](std::int64_t size) { return size >= 0 && size <= kMostPositions; };
  require_sense(std::ssize(witness.shape) <= kMaxRank &&
                    std::ranges::all_of(witness.shape, is_size) &&
                    wide_count(witness.shape) <= kMaxElements && is_size(witness.storage),
                "an impossible size");
  for (const Witness::Element& element : witness.elements) {
    require_sense(element.index >= -1 && element.index < count(witness.shape) &&
                      element.position >= (element.index < 0 ? -1 : 0) &&
                      element.position <= kMostPositions,
                  "an element outside its tensor");
  }
}

/// Empty unless `strides` put each listed element where it is said to lie.
std::optional<Positions> positions_under(const Ints& strides, const Witness& witness) {
  const Shape& shape = witness.shape;
  if (strides.size() != shape.size()) return std::nullopt;
  if (count(shape) == 0) return Positions();
  const auto distance_to = [&](std::int64_t flat) {
    const Ints index = index_at(flat, shape);
    Wide distance = 0;
    for (std::size_t dim = 0; dim < shape.size(); ++dim)
      distance += Wide{index[dim]} * strides[dim];
    return distance;
  };
  std::optional<Wide> offset;
  for (const Witness::Element& element : witness.elements) {
    if (element.index < 0) continue;
    const Wide start = element.position - distance_to(element.index);
    if (offset.value_or(start) != start) return std::nullopt;
    offset = start;
  }
  Wide lowest = offset.value_or(0);
  Wide highest = lowest;
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    (strides[dim] < 0 ? lowest : highest) += Wide{shape[dim] - 1} * strides[dim];
  if (lowest < 0 || highest > kMostPositions) return std::nullopt;
  return strided_positions(shape, strides, static_cast<std::int64_t>(offset.value_or(0)));
}

Placement place(const Witness& witness) {
  Placement placement{.role = is_stray(witness) ? "bystander" : "result",
                      .name = witness.name,
                      .dtype = witness.dtype,
                      .shape = witness.shape,
                      .strides = witness.strides,
                      .positions = {},
                      .storage = witness.storage};
  std::optional<Positions> positions = positions_under(placement.strides, witness);
  // An engine whose results are values is read through a contiguous copy.
  if (!positions) {
    placement.strides = contiguous_strides(witness.shape);
    positions = positions_under(placement.strides, witness);
  }
  require_sense(positions.has_value(), "positions that do not fit its strides");
  placement.positions = std::move(*positions);
  if (!placement.positions.empty()) {
    placement.storage =
        std::max<std::int64_t>(placement.storage, std::ranges::max(placement.positions) + 1);
  }
  return placement;
}

}  // namespace

std::vector<Placement> operands_of(const Finding& finding) {
  Scope scope(any_engine());
  for (const Instruction& instruction : load_program(finding.input)) {
    const std::optional<Line> line = scope.resolve(instruction);
    if (!line) {
      scope.forget_results(instruction);
    } else if (instruction.line != finding.line) {
      scope.simulate(*line, scope.judge(*line));
    } else {
      const bool has_stray = finding.witness && is_stray(*finding.witness);
      return place_line(*line, scope, has_stray ? &*finding.witness : nullptr);
    }
  }
  return {};
}

void add_witness(const Finding& finding, std::vector<Placement>& placements) {
  const Witness& witness = *finding.witness;
  check(witness);
  const auto same = std::ranges::find_if(placements, [&](const Placement& each) {
    return each.name == witness.name && each.shape == witness.shape &&
           (each.role != "input" || is_stray(witness));
  });
  // The witness of a stray write does not say where its tensor starts, and the model does.
  const bool keeps_model = same != placements.end() && is_stray(witness) && !same->is_assumed;
  Placement placement = keeps_model ? *same : place(witness);
  placement.witness = &witness;
  for (const Witness::Element& element : witness.elements)
    placement.storage = std::max(placement.storage, element.position + 1);
  if (same == placements.end()) return placements.push_back(std::move(placement));

  placement.role = same->role;
  placement.neighbours = same->neighbours;
  if (placement.positions == same->positions) placement.shared = same->shared;
  *same = std::move(placement);
}

}  // namespace strain::fuzz::report
