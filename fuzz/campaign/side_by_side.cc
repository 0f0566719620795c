#include "fuzz/campaign/side_by_side.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "fuzz/finding/detail.h"
#include "fuzz/model/format.h"
#include "fuzz/model/shape.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kValuesShown = 6;
constexpr std::size_t kLongestMessage = 100;

/// What one engine made of one line. Both are null if it never got there.
struct Side {
  const LineNote* note = nullptr;
  const Finding* finding = nullptr;

  bool was_tried() const {
    return finding != nullptr ||
           (note != nullptr && note->outcome != "unsupported" && note->outcome != "skipped");
  }
};

Side side_of(const Replay& replay, int line) {
  if (replay.finding && replay.finding->line == line) return {nullptr, &*replay.finding};
  const auto note = std::ranges::find(replay.notes, line, &LineNote::line);
  return {note == replay.notes.end() ? nullptr : &*note};
}

bool same_strides(const TensorNote& a, const TensorNote& b) {
  for (std::size_t dim = 0; dim < a.shape.size() && count(a.shape) > 0; ++dim) {
    if (a.shape[dim] > 1 && a.strides.at(dim) != b.strides.at(dim)) return false;
  }
  return true;
}

Differences between(const TensorNote& a, const TensorNote& b, bool both_passed) {
  if (a.shape != b.shape) return {Difference::shape};
  Differences found;
  if (a.dtype != b.dtype) found.insert(Difference::dtype);
  const bool may_round = both_passed && is_floating(dtype_named(a.dtype).value());
  if (a.hash != b.hash) found.insert(may_round ? Difference::rounding : Difference::value);
  if (!same_strides(a, b)) found.insert(Difference::strides);
  return found;
}

Difference shown_by(const Finding& finding) {
  static const std::map<std::string_view, Difference> by_kind = {
      {"wrong-shape", Difference::shape},    {"wrong-dtype", Difference::dtype},
      {"wrong-layout", Difference::strides}, {"wrong-alias", Difference::strides},
      {"wrong-value", Difference::value},    {"wrong-gradient", Difference::value},
      {"wrong-overlap", Difference::value},  {"lost-precision", Difference::value},
      {"stray-write", Difference::value}};
  const auto found = by_kind.find(finding.kind);
  return found == by_kind.end() ? Difference::error : found->second;
}

Differences between(const Side& a, const Side& b) {
  if (a.was_tried() != b.was_tried()) return {Difference::not_run};
  if (!a.was_tried()) return {};
  if (a.finding != nullptr && b.finding != nullptr) {
    const bool is_error = shown_by(*a.finding) == Difference::error;
    const bool is_same = a.finding->kind == b.finding->kind &&
                         (is_error || detail_of(*a.finding, "got") == detail_of(*b.finding, "got"));
    return is_same ? Differences() : Differences{shown_by(*a.finding), shown_by(*b.finding)};
  }
  if (a.finding != nullptr || b.finding != nullptr)
    return {shown_by(a.finding != nullptr ? *a.finding : *b.finding)};
  if ((a.note->outcome == "refused") != (b.note->outcome == "refused")) return {Difference::error};
  const bool both_passed = a.note->outcome == "passed" && b.note->outcome == "passed";
  Differences found;
  for (std::size_t k = 0; k < std::min(a.note->results.size(), b.note->results.size()); ++k) {
    found.merge(between(a.note->results[k], b.note->results[k], both_passed));
  }
  return found;
}

Differences among(const std::vector<Side>& sides) {
  Differences found;
  for (const Side& a : sides) {
    for (const Side& b : sides) found.merge(between(a, b));
  }
  return found;
}

std::string names_of(const Differences& differences) {
  std::vector<std::string_view> names;
  for (const Difference each : differences) {
    if (each != Difference::not_run) names.push_back(name_of(each));
  }
  return joined(names, " and ");
}

/// The first element of result `k` on which two engines disagree, or zero.
std::size_t first_disputed(const std::vector<Side>& sides, std::size_t k) {
  const std::vector<std::string>* first = nullptr;
  std::optional<std::size_t> least;
  for (const Side& side : sides) {
    if (side.note == nullptr || k >= side.note->results.size()) continue;
    const std::vector<std::string>& values = side.note->results[k].values;
    if (first == nullptr) first = &values;
    const std::size_t at = std::ranges::mismatch(values, *first).in1 - values.begin();
    if (at < std::min(values.size(), first->size())) least = std::min(at, least.value_or(at));
  }
  return least.value_or(0);
}

std::string print_tensor(const TensorNote& tensor, std::size_t disputed) {
  const std::size_t from =
      disputed < kValuesShown || disputed >= tensor.values.size() ? 0 : disputed;
  const std::span shown =
      std::span(tensor.values).subspan(from, std::min(kValuesShown, tensor.values.size() - from));
  const bool has_more = static_cast<std::int64_t>(from + shown.size()) < count(tensor.shape);
  return fmt::format(
      "{} {}, strides {}: {}{}{}", tensor.dtype, print_ints(tensor.shape),
      print_ints(tensor.strides, '(', ')'),
      from == 0 ? ""
                : fmt::format("from {} on, ",
                              print_ints(index_at(static_cast<std::int64_t>(from), tensor.shape))),
      joined(shown, " "), has_more ? " ..." : "");
}

std::string first_line(std::string_view message) {
  const std::string_view line = split(trimmed(message), '\n').front();
  return std::string(line.substr(0, kLongestMessage)) +
         (line.size() > kLongestMessage ? " ..." : "");
}

std::string cell_of(const Side& side, const std::vector<Side>& sides) {
  if (side.finding != nullptr) {
    const std::string got = first_line(detail_of(*side.finding, "got"));
    return fmt::format("finding: {}{}{}", side.finding->title, got.empty() ? "" : "; got ", got);
  }
  if (side.note == nullptr) return "not reached";
  if (side.note->results.empty())
    return side.note->outcome + (side.note->why.empty() ? "" : ": " + first_line(side.note->why));
  std::vector<std::string> tensors;
  tensors.reserve(side.note->results.size());
  for (const TensorNote& tensor : side.note->results)
    tensors.push_back(print_tensor(tensor, first_disputed(sides, tensors.size())));
  return joined(tensors, "; ");
}

}  // namespace

std::string_view name_of(Difference difference) {
  constexpr std::array<std::string_view, 7> kNames = {"not run", "rounding", "strides", "value",
                                                      "dtype",   "shape",    "error"};
  return kNames[static_cast<std::size_t>(difference)];
}

SideBySide side_by_side(std::span<const ReplayEntry> replays) {
  SideBySide comparison{replays.front().file, {}, {}};
  std::map<int, std::string> sources;
  for (const ReplayEntry& entry : replays) {
    comparison.engines.push_back(entry.fuzzer.engine);
    for (const LineNote& note : entry.replay.notes) sources.emplace(note.line, note.source);
    const std::optional<Finding>& finding = entry.replay.finding;
    if (finding && finding->line > 0) sources.emplace(finding->line, finding->source);
  }
  Differences seen = {Difference::not_run, Difference::rounding};
  for (const auto& [line, source] : sources) {
    std::vector<Side> sides;
    for (const ReplayEntry& entry : replays) sides.push_back(side_of(entry.replay, line));
    Row& row = comparison.rows.emplace_back(Row{line, source, among(sides), {}, {}});
    for (const Difference each : row.differences) {
      if (seen.insert(each).second) row.first.insert(each);
    }
    for (const Side& side : sides) row.cells.push_back(cell_of(side, sides));
  }
  return comparison;
}

std::string render(const SideBySide& comparison) {
  const std::size_t width = std::ranges::max(comparison.engines, {}, &std::string::size).size();
  std::string text = fmt::format("{} on {}\n", comparison.file, joined(comparison.engines, ", "));
  std::vector<std::string> firsts;
  bool all_ran = true;
  for (const Row& row : comparison.rows) {
    all_ran = all_ran && !row.differences.contains(Difference::not_run);
    text += fmt::format("{} {:>3}  {}", row.first.empty() ? ' ' : '>', row.line,
                        first_line(row.source));
    if (const std::string names = names_of(row.differences); !names.empty())
      text += "    <- " + names;
    if (!row.first.empty())
      firsts.push_back(fmt::format("in {} at line {}", names_of(row.first), row.line));
    const bool is_same = std::ranges::count(row.cells, row.cells[0]) == std::ssize(row.cells);
    for (std::size_t k = 0; k < (is_same ? 1 : row.cells.size()); ++k)
      text += fmt::format("\n         {:<{}}  {}", is_same ? "all" : comparison.engines[k], width,
                          row.cells[k]);
    text += '\n';
  }
  text += firsts.empty() ? fmt::format("they agree, rounding aside{}\n",
                                       all_ran ? "" : ", on the lines that all of them ran")
                         : fmt::format("they first differ {}\n", joined(firsts, ", "));
  return printable(text);
}

}  // namespace strain::fuzz
