#include "fuzz/output/html/picture.h"

#include <algorithm>
#include <set>

#include "fuzz/program/text.h"

namespace strain::fuzz::report {
namespace {

constexpr std::int64_t kMostLabelled = 48;
constexpr std::int64_t kCloseUp = 16;
constexpr std::int64_t kMapColumns = 64;
constexpr std::int64_t kMapCells = 8 * kMapColumns;

/// A cell of a map takes the last of these that any of its positions has.
enum class State : std::uint8_t { gap, sparse, element, unlisted, overlap, wrong, stray };

struct Look {
  const char* name;
  const char* meaning;
};

constexpr std::array<Look, 7> kLooks = {{{"gap", "not in the tensor"},
                                         {"sparse", "elements with gaps between them"},
                                         {"element", "element"},
                                         {"unlisted", "not saved, and may be wrong"},
                                         {"overlap", "shared by several elements or tensors"},
                                         {"wrong", "wrong element"},
                                         {"stray", "stray write"}}};

const Look& look_of(State state) { return kLooks[static_cast<std::size_t>(state)]; }

struct Cell {
  State state = State::gap;
  /// How many elements lie here, and the row-major number of the first.
  std::int64_t elements = 0;
  std::int64_t first = 0;
  const Witness::Element* fault = nullptr;
};

/// Draws one buffer, and adds the states that it draws to `used`.
class Painter {
 public:
  Painter(const Placement& placement, std::set<State>& used)
      : placement_(placement), used_(used), states_(placement.storage, State::gap) {
    const Positions& positions = placement.positions;
    for (const std::int32_t at : positions)
      states_[at] = states_[at] == State::gap ? State::element : State::overlap;
    for (const std::int32_t at : placement.shared) {
      if (at < placement.storage && states_[at] != State::gap) states_[at] = State::overlap;
    }
    if (placement.witness == nullptr) return;
    for (const Witness::Element& element : placement.witness->elements) {
      if (element.is_wrong) faults_.push_back(&element);
    }
    if (!faults_.empty() && placement.witness->wrong > std::ssize(faults_)) {
      for (auto flat = faults_.back()->index + 1; flat < std::ssize(positions); ++flat)
        states_[positions[flat]] = State::unlisted;
    }
    for (const Witness::Element* fault : faults_) {
      if (fault->position >= 0) states_[fault->position] = state_of(*fault);
    }
  }

  Html buffer() const {
    const std::int64_t storage = placement_.storage;
    const std::int64_t focus = faults_.empty() ? first_position() : faults_[0]->position;
    if (storage <= kMostLabelled) return cells(std::min<std::int64_t>(focus, 0), storage);
    const std::int64_t from =
        focus < 0 ? -1 : std::min(std::max<std::int64_t>(focus - 4, 0), storage - kCloseUp);
    const std::int64_t each = (storage + kMapCells - 1) / kMapCells;
    const std::string scale = each == 1 ? "" : fmt::format(", {} to a cell", grouped(each));
    return html("<p class='note'>All {} positions{}:</p>{}<p class='note'>{}:</p>{}",
                grouped(storage), scale, map(each),
                faults_.empty() ? "Where it starts" : "Around the first fault",
                cells(from, from + kCloseUp));
  }

 private:
  static State state_of(const Witness::Element& fault) {
    return fault.index < 0 ? State::stray : State::wrong;
  }

  std::int64_t first_position() const {
    return placement_.positions.empty() ? 0 : placement_.positions[0];
  }

  const char* use(State state) const {
    used_.insert(state);
    return look_of(state).name;
  }

  /// The positions from `from` up to `to`, where -1 is the margin before the buffer.
  std::vector<Cell> survey(std::int64_t from, std::int64_t to) const {
    std::vector<Cell> found(to - from);
    for (std::int64_t at = std::max<std::int64_t>(from, 0); at < to; ++at)
      found[at - from].state = states_[at];
    for (std::int64_t flat = 0; flat < std::ssize(placement_.positions); ++flat) {
      const std::int64_t at = placement_.positions[flat];
      if (at >= from && at < to && found[at - from].elements++ == 0) found[at - from].first = flat;
    }
    for (const Witness::Element* fault : faults_) {
      if (fault->position < from || fault->position >= to) continue;
      Cell& cell = found[fault->position - from];
      if (cell.fault != nullptr) continue;
      cell.state = state_of(*fault);
      cell.fault = fault;
      if (fault->index >= 0) cell.first = fault->index;
    }
    return found;
  }

  std::string index_of(const Cell& cell) const {
    return print_ints(index_at(cell.first, placement_.shape));
  }

  std::string label_of(const Cell& cell) const {
    constexpr std::size_t kLongest = 15;
    if (cell.elements == 0) return "";
    const std::string index = index_of(cell);
    if (index.size() > kLongest) return fmt::format("#{}", cell.first);
    return placement_.shape.empty() ? index : index.substr(1, index.size() - 2);
  }

  std::string tip_of(const Cell& cell, std::int64_t position) const {
    std::string tip = position < 0 ? "before the buffer" : fmt::format("position {}", position);
    if (cell.elements > 0) tip += ": element " + index_of(cell);
    if (cell.elements > 1) tip += fmt::format(" and {} more", cell.elements - 1);
    if (cell.fault != nullptr && !cell.fault->got.empty())
      tip += fmt::format(", expected {}, got {}", expectation_of(*cell.fault), cell.fault->got);
    return tip;
  }

  /// Each cell is a drawing of its own, so that the row wraps to the width of the screen.
  Html cells(std::int64_t from, std::int64_t to) const {
    const std::vector<Cell> found = survey(from, to);
    std::size_t letters = std::max<std::size_t>(3, std::to_string(to).size());
    for (const Cell& cell : found) letters = std::max(letters, label_of(cell).size());
    const std::size_t width = 12 + 7 * letters;
    Html row;
    for (std::int64_t at = from; at < to; ++at) {
      const Cell& cell = found[at - from];
      std::string below = at < 0 ? "before" : std::to_string(at);
      Html marks = html("<text x='50%' y='18'>{}</text>", label_of(cell));
      if (cell.elements > 1) {
        marks = html("<text x='50%' y='13'>{}</text><text class='times' x='50%' y='24'>×{}</text>",
                     label_of(cell), abridged(static_cast<double>(cell.elements)));
      } else if (cell.elements == 0 && cell.fault != nullptr) {
        marks = html("<text x='50%' y='18'>×</text>");
      }
      row += html(
          "<svg class='{}' width='{}' height='42'><title>{}</title>"
          "<rect x='.5' y='.5' width='{}' height='27' rx='3'/>{}"
          "<text class='at' x='50%' y='39'>{}</text></svg>",
          use(cell.state), width, tip_of(cell, at), width - 3, marks, below);
    }
    return html("<div class='cells'>{}</div>", row);
  }

  Html map(std::int64_t each) const {
    Html squares;
    std::int64_t number = 0;
    for (std::int64_t from = 0; from < placement_.storage; from += each, ++number) {
      const auto [least, most] = std::minmax_element(
          states_.begin() + from, states_.begin() + std::min(from + each, placement_.storage));
      const bool is_mixed = *least == State::gap && *most == State::element;
      squares += html("<rect class='{}' x='{}' y='{}' width='8' height='8'/>",
                      use(is_mixed ? State::sparse : *most), 1 + number % kMapColumns * 10,
                      1 + number / kMapColumns * 10);
    }
    return html(
        "<svg class='map' viewBox='0 0 {} {}' role='img' aria-label='The whole buffer'>{}</svg>",
        kMapColumns * 10, (number + kMapColumns - 1) / kMapColumns * 10, squares);
  }

  const Placement& placement_;
  std::set<State>& used_;
  std::vector<State> states_;
  std::vector<const Witness::Element*> faults_;
};

Html caption_of(const Placement& placement) {
  std::string layout = fmt::format("{} {}", placement.dtype, print_ints(placement.shape));
  if (!placement.positions.empty()) {
    // Along a dim of one element a stride means nothing.
    Strings strides;
    for (std::size_t dim = 0; dim < placement.shape.size(); ++dim)
      strides.push_back(placement.shape[dim] > 1 ? std::to_string(placement.strides[dim]) : "·");
    if (placement.positions.size() > 1)
      layout += fmt::format(", strides ({})", joined(strides, ","));
    if (placement.positions[0] != 0) layout += fmt::format(", offset {}", placement.positions[0]);
  }
  Strings notes = {placement.role};
  if (placement.positions.empty()) notes.emplace_back("no elements");
  if (!placement.neighbours.empty())
    notes.push_back("in the same buffer as " + joined(placement.neighbours, ", "));
  if (placement.is_assumed) notes.emplace_back("the engine may have laid it out otherwise");
  return html("<figcaption><b>{}</b> <code>{}</code> <span class='note'>{}</span></figcaption>",
              placement.name, layout, joined(notes, "; "));
}

}  // namespace

std::string expectation_of(const Witness::Element& element) {
  return element.low == element.high ? element.low : element.low + " to " + element.high;
}

Html picture_of(const std::vector<Placement>& placements) {
  std::set<State> used;
  Html figures;
  for (const Placement& placement : placements) {
    const bool is_blank = placement.positions.empty() && placement.witness == nullptr;
    figures += html("<figure>{}{}</figure>", caption_of(placement),
                    is_blank ? Html() : Painter(placement, used).buffer());
  }
  if (used.empty()) return figures;
  Html legend;
  for (const State state : used)
    legend += html("<li><i class='{}'></i>{}</li>", look_of(state).name, look_of(state).meaning);
  return html("{}<ul class='legend'>{}<li>index in the cell, position below it</li></ul>", figures,
              legend);
}

}  // namespace strain::fuzz::report
