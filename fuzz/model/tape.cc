#include "fuzz/model/tape.h"

#include <algorithm>
#include <ranges>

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
  Real roundoff = 0;
  Real max = HUGE_VALL;
  std::int32_t terms = 0;
  bool unknown = false;

  void add(Real value, Real value_error, const Format& format) {
    sum += value;
    error += value_error;
    size += std::fabs(value) + value_error;
    roundoff = std::max(roundoff, format.roundoff);
    max = std::min(max, format.max);
    ++terms;
  }

  Number total(const Format& format) const {
    if (unknown) return Number::unknown();
    if (terms == 0) return {};
    const Real growth = terms * std::max(roundoff, format.roundoff);
    if (growth > 0.5L || !(2 * size < std::min(max, format.max))) return Number::unknown();
    return Number::around(sum, error + size * growth / (1 - growth) + format.tiny);
  }
};

}  // namespace

void Tape::begin_line(std::span<const DType> dtypes) {
  Format format = format_of(DType::f64);
  for (const DType dtype : dtypes) {
    if (!is_floating(dtype)) continue;
    const Format& other = format_of(dtype);
    format.max = std::min(format.max, other.max);
    format.roundoff = std::max(format.roundoff, other.roundoff);
    format.min_normal = std::max(format.min_normal, other.min_normal);
    format.tiny = std::max(format.tiny, other.tiny);
  }
  lines_.push_back({format, edges_.size(), reads_.size(), nodes_});
}

void Tape::connect(std::int32_t from, std::int32_t to, const Number& slope) {
  if (!slope.is_finite() || slope.size() > lines_.back().format.max) return mark_singular();
  edges_.push_back({{slope.value, slope.radius, from}, to});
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

Numbers Tape::sweep(const Numbers& seeds) const {
  std::vector<Inflow> inflows(nodes_);
  for (const Number& seed : seeds) {
    if (!seed.is_tracked()) continue;
    if (seed.is_finite()) {
      inflows[seed.node].add(seed.value, 0, format_of(DType::f64));
    } else {
      inflows[seed.node].unknown = true;
    }
  }

  Numbers gradients(nodes_);
  std::size_t edge = edges_.size();
  std::size_t read = reads_.size();
  std::int32_t node = nodes_;
  for (const Line& line : std::views::reverse(lines_)) {
    Format format = line.format;
    if (in_f32_) format.roundoff = std::min(format.roundoff, format_of(DType::f32).roundoff);
    bool spoiled = line.singular;
    while (node > line.first_node) {
      const Number gradient = gradients[node - 1] = inflows[node - 1].total(format);
      --node;
      // Zero within its error is as good as zero: an underflow there is within that error too.
      const bool vanishes = std::fabs(gradient.value) <= gradient.radius;
      spoiled = spoiled || !gradient.is_known() ||
                (line.has_factors && !vanishes && !is_moderate(gradient.value, format));
      for (; edge > line.first_edge && edges_[edge - 1].to == node; --edge) {
        const Number& slope = edges_[edge - 1].slope;
        if (spoiled || gradient.size() == 0) continue;
        // An engine may take an inexact slope from a result that it has rounded.
        const Real roundoff = slope.is_exact() ? format.roundoff : line.format.roundoff;
        const Real error = gradient.radius * slope.size() +
                           std::fabs(gradient.value) * slope.radius + format.tiny +
                           gradient.size() * slope.size() * kRoundingsPerStep * roundoff;
        inflows[slope.node].add(gradient.value * slope.value, error, format);
      }
    }
    // An engine multiplies by masks where the model selects, so one NaN may reach any input.
    for (; read > line.first_read; --read) {
      if (spoiled) inflows[reads_[read - 1]].unknown = true;
    }
  }
  return gradients;
}

}  // namespace strain::fuzz
