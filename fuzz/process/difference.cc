#include "fuzz/process/difference.h"

#include <algorithm>
#include <array>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/whole_only.h"

namespace strain::fuzz {
namespace {

/// Two elements that are at most this many roundings apart differ by rounding, whatever the op.
constexpr Real kRoundings = 16;

/// What is known of a line, besides the elements of its results.
struct Evidence {
  bool both_passed = false;
  /// Besides, they had the same operands, and the op leaves no choice but how to round.
  bool oracle_bounds_it = false;
  /// Each element is a sum of terms that may cancel, so its error goes by the largest of them all.
  bool is_gradient = false;
};

bool same_strides(const TensorNote& a, const TensorNote& b) {
  if (a.strides.size() != a.shape.size() || b.strides.size() != b.shape.size()) return true;
  for (std::size_t dim = 0; dim < a.shape.size() && count(a.shape) > 0; ++dim) {
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

std::vector<Real> values_in(const TensorNote& tensor, std::size_t count) {
  std::vector<Real> values;
  values.reserve(count);
  for (std::size_t at = 0; at < count; ++at)
    values.push_back(std::strtold(tensor.values[at].c_str(), nullptr));
  return values;
}

/// For tensors of one shape whose elements are not all the same.
Difference between_elements(const TensorNote& a, const TensorNote& b, const Evidence& evidence) {
  const DType dtype = dtype_named(a.dtype).value();
  if (a.dtype != b.dtype || !is_floating(dtype)) return Difference::value;
  const std::size_t seen = std::min(a.values.size(), b.values.size());
  const std::vector<Real> first = values_in(a, seen);
  const std::vector<Real> second = values_in(b, seen);
  Real least_size = format_of(dtype).min_normal;
  for (const Real x : first) {
    if (evidence.is_gradient && std::isfinite(x)) least_size = std::max(least_size, std::fabs(x));
  }
  bool are_close = true;
  for (std::size_t at = 0; at < seen; ++at) {
    const Real x = first[at];
    const Real y = second[at];
    if (is_same(x, y)) continue;
    if (!std::isfinite(x) || !std::isfinite(y)) return Difference::value;
    const Real size = std::max({std::fabs(x), std::fabs(y), least_size});
    are_close = are_close && std::fabs(x - y) <= kRoundings * format_of(dtype).roundoff * size;
  }
  const bool is_all_seen = static_cast<std::int64_t>(seen) == count(a.shape);
  if (evidence.oracle_bounds_it || (are_close && is_all_seen)) return Difference::rounding;
  return are_close && evidence.both_passed ? Difference::unseen_value : Difference::value;
}

Differences between(const TensorNote& a, const TensorNote& b, const Evidence& evidence) {
  if (a.shape != b.shape) return {Difference::shape};
  Differences found;
  if (a.dtype != b.dtype) found.insert(Difference::dtype);
  if (a.hash != b.hash) found.insert(between_elements(a, b, evidence));
  if (!same_strides(a, b)) found.insert(Difference::strides);
  return found;
}

Difference shown_by(const Finding& finding) {
  if (finding.kind == Kind::wrong_shape) return Difference::shape;
  if (finding.kind == Kind::wrong_dtype) return Difference::dtype;
  if (is_of_form(finding.kind)) return Difference::strides;
  const bool is_of_values = is_of_elements(finding.kind) || finding.kind == Kind::stray_write;
  return is_of_values ? Difference::value : Difference::error;
}

Differences between(const Finding& a, const Finding& b) {
  const auto same = [&](std::string_view label) { return a.detail(label) == b.detail(label); };
  const auto elements_of = [](const Finding& finding) {
    std::vector<std::string_view> got;
    if (!finding.witness) return got;
    for (const Witness::Element& element : finding.witness->elements) got.push_back(element.got);
    return got;
  };
  const bool is_alike =
      a.kind == b.kind && (shown_by(a) == Difference::error ||
                           (same("got") && same("element") && elements_of(a) == elements_of(b)));
  return is_alike ? Differences() : Differences{shown_by(a), shown_by(b)};
}

Differences between(const Side& a, const Side& b, const Evidence& evidence) {
  if (!a.was_tried() || !b.was_tried()) return {Difference::not_run};
  if (a.finding != nullptr && b.finding != nullptr) return between(*a.finding, *b.finding);
  if (a.finding != nullptr || b.finding != nullptr)
    return {shown_by(a.finding != nullptr ? *a.finding : *b.finding)};
  if ((a.note->outcome == "refused") != (b.note->outcome == "refused")) return {Difference::error};
  if (a.note->outcome == "refused") return {};
  const std::size_t both = std::min(a.tensors().size(), b.tensors().size());
  Differences found;
  for (std::size_t k = 0; k < both; ++k)
    found.merge(between(a.tensors()[k], b.tensors()[k], evidence));
  // If both passed, what one lacks is a gradient of zero.
  if (!evidence.both_passed && (both == 0 || a.tensors().size() != b.tensors().size()))
    found.insert(Difference::not_run);
  // An engine that runs only whole programs shows only the results that it has kept.
  if (!evidence.is_gradient && a.tensors().size() != b.tensors().size())
    found.insert(Difference::not_run);
  return found;
}

}  // namespace

std::string_view name_of(Difference difference) {
  constexpr std::array<std::string_view, 8> kNames = {
      "not run", "rounding", "unseen value", "strides", "value", "dtype", "shape", "error"};
  return kNames[static_cast<std::size_t>(difference)];
}

bool Side::was_tried() const {
  return finding != nullptr || (note != nullptr && note->was_tried());
}

const std::vector<TensorNote>& Side::tensors() const {
  static const std::vector<TensorNote> none;
  if (note == nullptr || note->why == kAwaitsWholeRun) return none;
  return note->results.empty() ? note->unjudged : note->results;
}

Differences EnginePair::compare(const Instruction* instruction, const Side& a, const Side& b) {
  if (instruction == nullptr) return between(a, b, {.both_passed = true});
  const Instruction& line = *instruction;
  const Op& op = *find_op(line.op);
  const auto has_passed = [](const Side& side) {
    return side.note != nullptr && side.note->outcome == "passed";
  };
  const auto is_apart = [&](const std::string& name) { return apart_.contains(name); };
  const bool both_passed = has_passed(a) && has_passed(b);
  // With a tie or a jump, the oracle passes results that are far apart.
  const bool only_rounds = op.role == Role::compute && !op.picks && !op.rounds && !op.divides;
  const Differences found = between(a, b,
                                    {both_passed,
                                     both_passed && only_rounds && !is_all_apart_ &&
                                         std::ranges::none_of(line.operands, is_apart),
                                     op.role == Role::grad});

  const bool differs = std::ranges::any_of(
      found, [](Difference difference) { return difference != Difference::strides; });
  if (differs && form_of(line) != Form::plain) is_all_apart_ = true;
  for (const std::string& name : line.results) {
    apart_.erase(name);
    if (differs) apart_.insert(name);
  }
  return found;
}

}  // namespace strain::fuzz
