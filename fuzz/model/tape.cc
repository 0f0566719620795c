#include "fuzz/model/tape.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace strain::fuzz {
namespace {

// An engine's rule for one step is a few operations where the model has one slope: for a quotient,
// it is -g * (a / b) / b. Each of them may round.
constexpr Real kRoundingsPerStep = 4;

// Four such factors can be multiplied in any order without overflow or underflow.
bool is_moderate(Real factor, const Format& format) {
  const Real fourth = (factor * factor) * (factor * factor);
  return factor == 0 || (fourth >= format.min_normal && fourth <= format.max);
}

// The contributions to one node's gradient, which an engine may add in any order.
struct Inflow {
  Real sum = 0;
  Real error = 0;
  Real size = 0;
  double max = HUGE_VAL;
  float roundoff = 0;
  std::int32_t terms : 31 = 0;
  bool unknown : 1 = false;

  void add(Real value, Real value_error, const Format& format) {
    sum += value;
    error += value_error;
    size += std::fabs(value) + value_error;
    roundoff = std::max(roundoff, static_cast<float>(format.roundoff));
    max = std::min(max, static_cast<double>(format.max));
    ++terms;
  }

  Number total(const Format& format) const {
    if (unknown) return Number::unknown();
    if (terms == 0) return {};
    const Real growth = terms * std::max<Real>(roundoff, format.roundoff);
    if (growth > 0.5L || !(2 * size < std::min<Real>(max, format.max))) return Number::unknown();
    return Number::around(sum, error + size * growth / (1 - growth) + format.tiny);
  }
};
static_assert(sizeof(Inflow) == Tape::kSweptNodeBytes);

}  // namespace

/// Holds only the pages of nodes that something has flowed to, and that the sweep has yet to pass.
class Tape::Inflows {
 public:
  Inflow& operator[](std::int32_t node) {
    // An edge mostly leads to a node of its own line, or to the next element of an operand.
    const std::int32_t number = node / kPageNodes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, &pages_[number]};
    return (*recent.page)[node % kPageNodes];
  }

  /// Nodes are taken from the last to the first.
  Number take(std::int32_t node, const Format& format) {
    const Number total = (*this)[node].total(format);
    if (node % kPageNodes == 0) pages_.erase(node / kPageNodes);
    return total;
  }

 private:
  static constexpr std::int32_t kPageNodes = 128;
  using Page = std::array<Inflow, kPageNodes>;
  struct Recent {
    std::int32_t number = -1;
    Page* page = nullptr;
  };

  std::map<std::int32_t, Page> pages_;
  std::array<Recent, 61> recent_;
};

void Tape::begin_line(std::span<const DType> dtypes, std::vector<std::int32_t> sources) {
  Format format = format_of(DType::f64);
  for (const DType dtype : dtypes) {
    if (!is_floating(dtype)) continue;
    const Format& other = format_of(dtype);
    format.max = std::min(format.max, other.max);
    format.roundoff = std::max(format.roundoff, other.roundoff);
    format.min_normal = std::max(format.min_normal, other.min_normal);
    format.tiny = std::max(format.tiny, other.tiny);
  }
  lines_.push_back({format, edges_.size(), reads_.size(), nodes_, std::move(sources)});
}

void Tape::connect(std::int32_t from, std::int32_t to, const Number& slope) {
  if (!slope.is_finite() || slope.size() > lines_.back().format.max) return mark_singular();
  edges_.push_back({slope.value, slope.radius, from, to});
}

void Tape::note_factor(Real factor) {
  lines_.back().has_factors = true;
  if (!is_moderate(factor, lines_.back().format)) mark_singular();
}

void Tape::note_late_scale(Real scale) {
  Format& format = lines_.back().format;
  format.max *= std::min<Real>(std::fabs(scale), 1);
  format.tiny *= std::max<Real>(std::fabs(scale), 1);
}

void Tape::sweep(const Numbers& seeds, std::int32_t root, const OnLeaf& on_leaf) {
  Inflows inflows;
  for (const Number& seed : seeds) {
    if (!seed.is_tracked()) continue;
    if (seed.is_finite()) {
      inflows[seed.node].add(seed.value, 0, format_of(DType::f64));
    } else {
      inflows[seed.node].unknown = true;
    }
  }

  std::set<std::int32_t, std::greater<>> waiting = {root};
  // An engine that differentiates several results at once may send zeros through any line. What a
  // singular one spoils stays spoiled, so one sweep through it is enough.
  for (; swept_ <= last_line(); ++swept_) {
    if (lines_[swept_].singular) waiting.insert(swept_);
  }
  while (!waiting.empty() && *waiting.begin() >= 0) {
    const std::int32_t number = waiting.extract(waiting.begin()).value();
    sweep_line(number, inflows, on_leaf);
    waiting.insert(lines_[number].sources.begin(), lines_[number].sources.end());
  }
}

void Tape::sweep_line(std::int32_t number, Inflows& inflows, const OnLeaf& on_leaf) const {
  const Line& line = lines_[number];
  const Line* const next = number < last_line() ? &lines_[number + 1] : nullptr;
  std::int32_t node = next != nullptr ? next->first_node : nodes_;
  const auto first_edge = edges_.begin() + static_cast<std::ptrdiff_t>(line.first_edge);
  auto edge = next != nullptr ? edges_.begin() + static_cast<std::ptrdiff_t>(next->first_edge)
                              : edges_.end();
  Format format = line.format;
  if (in_f32_) format.roundoff = std::min(format.roundoff, format_of(DType::f32).roundoff);
  if (line.sources.empty()) {
    Numbers gradients(node - line.first_node);
    while (node-- > line.first_node) gradients[node - line.first_node] = inflows.take(node, format);
    return on_leaf(number, gradients);
  }

  bool spoiled = line.singular;
  while (node-- > line.first_node) {
    const Number gradient = inflows.take(node, format);
    // Zero within its error is as good as zero: an underflow there is within that error too.
    const bool vanishes = std::fabs(gradient.value) <= gradient.radius;
    spoiled = spoiled || !gradient.is_known() ||
              (line.has_factors && !vanishes && !is_moderate(gradient.value, format));
    while (edge != first_edge && std::prev(edge)->to == node) {
      --edge;
      if (spoiled || gradient.size() == 0) continue;
      const Number slope{edge->slope, edge->radius};
      // An engine may take an inexact slope from a result that it has rounded.
      const Real roundoff = slope.is_exact() ? format.roundoff : line.format.roundoff;
      const Real error = gradient.radius * slope.size() + std::fabs(gradient.value) * slope.radius +
                         format.tiny +
                         gradient.size() * slope.size() * kRoundingsPerStep * roundoff;
      inflows[edge->from].add(gradient.value * slope.value, error, format);
    }
  }
  // An engine multiplies by masks where the model selects, so one NaN may reach any input.
  const std::size_t end_of_reads = next != nullptr ? next->first_read : reads_.size();
  for (std::size_t read = line.first_read; spoiled && read < end_of_reads; ++read)
    inflows[reads_[read]].unknown = true;
}

}  // namespace strain::fuzz
