#include "fuzz/model/tape.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace strain::fuzz {
namespace {

// An engine's rule for one step is a few operations where the model has one slope: for a quotient,
// it is -g * (a / b) / b. Each of them may round.
constexpr double kRoundingsPerStep = 4;

using Rounding = FormatIn<double>;

template <typename R>
Bounded<R> nearest_in(const Number& x) {
  return x.value.is_double() ? x.in<R>() : Bounded<R>{static_cast<R>(x.value), x.radius};
}

// The contributions to one node's gradient, which an engine may add in any order.
template <typename R>
struct Inflow {
  R sum = 0;
  R error = 0;
  R size = 0;
  double max = HUGE_VAL;
  float roundoff = 0;
  std::int32_t terms : 31 = 0;
  bool unknown : 1 = false;

  void add(R value, R value_error, const Rounding& format) {
    sum += value;
    error += value_error;
    size += std::fabs(value) + value_error;
    roundoff = std::max(roundoff, static_cast<float>(format.roundoff));
    max = std::min(max, format.max);
    ++terms;
  }

  Bounded<R> total(const Rounding& format) const {
    if (unknown) return Bounded<R>::unknown();
    if (terms == 0) return {};
    const R growth = terms * (std::max<R>(roundoff, format.roundoff) + kModelRoundoff<R>);
    if (growth > 0.5 || !(2 * size < std::min(max, format.max))) return Bounded<R>::unknown();
    return Bounded<R>::around(sum, error + size * growth / (1 - growth) + format.tiny);
  }
};
static_assert(sizeof(Inflow<Real>) == Tape::kSweptNodeBytes);

/// Sends a gradient or a tangent along one edge. `growth` is that of the edge's line.
template <typename R>
void send(const Bounded<R>& flow, const Bounded<R>& slope, R roundoff, double growth,
          const Rounding& format, Inflow<R>& to) {
  // What a part of the product loses to underflow is multiplied by the rest.
  const R underflow = format.tiny * (1 + growth * (1 + flow.size()));
  to.add(flow.value * slope.value,
         flow.radius * slope.size() + std::fabs(flow.value) * slope.radius + underflow +
             flow.size() * slope.size() * (kRoundingsPerStep * roundoff + kModelRoundoff<R>),
         format);
}

}  // namespace

/// Holds only the pages of nodes that something has flowed to, and that the sweep has yet to pass.
template <typename R>
class Tape::Inflows {
 public:
  Inflow<R>& operator[](std::int32_t node) {
    // An edge mostly leads to a node of its own line, or to the next element of an operand.
    const std::uint32_t number = static_cast<std::uint32_t>(node) / kPageNodes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, &pages_[number]};
    return (*recent.page)[static_cast<std::uint32_t>(node) % kPageNodes];
  }

  /// Nodes are taken from the last to the first.
  Bounded<R> take(std::int32_t node, const Rounding& format) {
    const Bounded<R> total = (*this)[node].total(format);
    if (node % kPageNodes == 0) pages_.erase(node / kPageNodes);
    return total;
  }

 private:
  static constexpr std::int32_t kPageNodes = 32;
  using Page = std::array<Inflow<R>, kPageNodes>;
  struct Recent {
    std::uint32_t number = UINT32_MAX;
    Page* page = nullptr;
  };

  std::map<std::uint32_t, Page> pages_;
  std::array<Recent, 61> recent_;
};

void Tape::begin_line(std::span<const DType> dtypes, std::vector<std::int32_t> sources) {
  Rounding format = format_of<double>(DType::f64);
  for (const DType dtype : dtypes) {
    if (!is_floating(dtype)) continue;
    const Rounding& other = format_of<double>(dtype);
    format.max = std::min(format.max, other.max);
    format.roundoff = std::max(format.roundoff, other.roundoff);
    format.min_normal = std::max(format.min_normal, other.min_normal);
    format.tiny = std::max(format.tiny, other.tiny);
  }
  takes_double_ = takes_double_ && format.roundoff >= format_of<double>(DType::f32).roundoff;
  lines_.push_back({format, edges_.size(), reads_.size(), nodes_, std::move(sources)});
}

void Tape::note_growth(Real growth) {
  Line& line = lines_.back();
  if (!(growth <= line.format.max)) return mark_singular();
  line.growth = std::max({line.growth, static_cast<double>(growth), 1.0});
}

void Tape::note_divisor(Real divisor) {
  const Rounding& format = lines_.back().format;
  if (!(divisor >= format.min_normal && divisor <= format.max)) mark_singular();
}

void Tape::note_late_scale(Real scale) {
  Rounding& format = lines_.back().format;
  const double size = std::fabs(static_cast<double>(scale));
  format.max *= std::min(size, 1.0);
  format.tiny *= std::max(size, 1.0);
}

Numbers Tape::push_forward(const Numbers& tangent, const Numbers& results) const {
  const Line& line = lines_.back();
  Numbers changes(results.size(), Number::unknown());
  if (line.singular || !std::ranges::all_of(tangent, &Number::is_finite)) return changes;
  std::vector<Inflow<Real>> inflows(nodes_);
  // What each node's tangent would be if nothing cancelled.
  std::vector<Real> reaches(nodes_);
  for (std::size_t node = 0; node < tangent.size(); ++node) {
    reaches[node] = tangent[node].size();
    if (!tangent[node].is_zero())
      inflows[node].add(tangent[node].value, tangent[node].radius, line.format);
  }
  for (const Edge& edge : edges_) {
    const Bounded<Real> flow = inflows[edge.slope.node].total(line.format);
    if (!flow.is_known() || flow.size() * line.growth > line.format.max) return changes;
    if (flow.is_zero()) continue;
    const Bounded<Real> slope = edge.slope.in<Real>();
    send<Real>(flow, slope, line.format.roundoff, line.growth, line.format, inflows[edge.to]);
    // An engine may take the slope first, and add up the tangents that cancel here afterwards.
    const Real reach = reaches[edge.slope.node];
    inflows[edge.to].error += reach * (slope.radius + slope.size() * line.format.roundoff);
    reaches[edge.to] += reach * slope.size();
  }
  for (std::size_t at = 0; at < results.size(); ++at) {
    const Bounded<Real> total =
        results[at].is_tracked() ? inflows[results[at].node].total(line.format) : Bounded<Real>();
    changes[at] = {total.value, total.radius};
  }
  return changes;
}

void Tape::sweep(const Numbers& seeds, std::int32_t root, const OnLeaf& on_leaf) {
  takes_double_ ? sweep_in<double>(seeds, root, on_leaf) : sweep_in<Real>(seeds, root, on_leaf);
}

template <typename R>
void Tape::sweep_in(const Numbers& seeds, std::int32_t root, const OnLeaf& on_leaf) {
  Inflows<R> inflows;
  for (const Number& seed : seeds) {
    if (!seed.is_tracked()) continue;
    if (seed.is_finite()) {
      inflows[seed.node].add(nearest_in<R>(seed).value, seed.radius, format_of<double>(DType::f64));
    } else {
      inflows[seed.node].unknown = true;
    }
  }

  std::set<std::int32_t, std::greater<>> waiting = {root};
  // What a singular line spoils stays spoiled, so one sweep through it is enough.
  for (; swept_ <= last_line(); ++swept_) {
    if (lines_[swept_].singular) waiting.insert(swept_);
  }
  while (!waiting.empty() && *waiting.begin() >= 0) {
    const std::int32_t number = waiting.extract(waiting.begin()).value();
    sweep_line(number, inflows, on_leaf);
    waiting.insert(lines_[number].sources.begin(), lines_[number].sources.end());
  }
}

template <typename R>
void Tape::sweep_line(std::int32_t number, Inflows<R>& inflows, const OnLeaf& on_leaf) const {
  const Line& line = lines_[number];
  const Line* const next = number < last_line() ? &lines_[number + 1] : nullptr;
  std::int32_t node = next != nullptr ? next->first_node : nodes_;
  const auto first_edge = edges_.begin() + static_cast<std::ptrdiff_t>(line.first_edge);
  auto edge = next != nullptr ? edges_.begin() + static_cast<std::ptrdiff_t>(next->first_edge)
                              : edges_.end();
  Rounding format = line.format;
  if (in_f32_) format.roundoff = std::min(format.roundoff, format_of<double>(DType::f32).roundoff);
  if (line.sources.empty()) {
    Numbers gradients(node - line.first_node);
    while (node-- > line.first_node) {
      const Bounded<R> total = inflows.take(node, format);
      gradients[node - line.first_node] = {total.value, total.radius};
    }
    return on_leaf(number, gradients);
  }

  bool spoiled = line.singular;
  while (node-- > line.first_node) {
    const Bounded<R> gradient = inflows.take(node, format);
    spoiled = spoiled || !gradient.is_known() || gradient.size() * line.growth > format.max;
    while (edge != first_edge && std::prev(edge)->to == node) {
      --edge;
      if (spoiled || gradient.is_zero()) continue;
      const Bounded<R> slope = nearest_in<R>(edge->slope);
      // An engine may take an inexact slope from a result that it has rounded.
      const R roundoff = slope.is_exact() ? format.roundoff : line.format.roundoff;
      send(gradient, slope, roundoff, line.growth, format, inflows[edge->slope.node]);
    }
  }
  // An engine multiplies by masks where the model selects, so one NaN may reach any input.
  const std::size_t end_of_reads = next != nullptr ? next->first_read : reads_.size();
  for (std::size_t read = line.first_read; spoiled && read < end_of_reads; ++read)
    inflows[reads_[read]].unknown = true;
}

}  // namespace strain::fuzz
