// The pass over sizes and ranks. It knows no op's rule for shapes: it changes sets of dims that
// have one size, and the model rejects the sets that do not belong together.

#include <algorithm>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/lengths.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

using Result = Search::Result;

/// One dim of one `tensor` line.
struct Axis {
  std::size_t at;
  std::size_t dim;
  std::size_t rank;
  auto operator<=>(const Axis&) const = default;
};
using Axes = std::vector<Axis>;

/// How a tensor's data and strides follow its shape.
struct Manner {
  bool packs = false;
  bool spells_out = false;
  bool from_end = false;
};

/// The `out=` and cotangents that no line reads. They follow the other tensors by themselves.
std::set<std::string> followers_in(const Search& search) {
  if (!search.survey().flaws.empty()) return {};
  std::set<std::string> fitted;
  std::set<std::string> read;
  for (const Instruction& line : search.program()) {
    const bool has_cotangent = role_of(line) == Role::backward && line.operands.size() > 1;
    for (const std::string& name : line.operands)
      (has_cotangent && name == line.operands[1] ? fitted : read).insert(name);
    fitted.insert(line.out);
  }
  std::erase_if(fitted, [&](const std::string& name) { return read.contains(name); });
  return fitted;
}

std::map<std::int64_t, Axes, std::greater<>> axes_by_size(const Search& search, bool with_fitted) {
  const std::set<std::string> left_out =
      with_fitted ? std::set<std::string>() : followers_in(search);
  std::map<std::int64_t, Axes, std::greater<>> axes;
  for (std::size_t at = 0; at < search.program().size(); ++at) {
    const Instruction& line = search.program()[at];
    if (!is_declaration(line) || (!line.results.empty() && left_out.contains(line.results[0])))
      continue;
    const Shape shape = layout_of(line).shape;
    for (std::size_t dim = 0; dim < shape.size(); ++dim)
      axes[shape[dim]].push_back({at, dim, shape.size()});
  }
  return axes;
}

/// The dims at one place in all their tensors, counted from the front and from the back.
std::vector<Axes> aligned(const Axes& axes) {
  std::vector<Axes> groups;
  std::set<std::pair<bool, std::size_t>> places;
  for (const Axis& axis : axes) {
    for (const bool from_back : {true, false}) {
      const auto place = [&](const Axis& a) { return from_back ? a.rank - a.dim : a.dim; };
      if (!places.emplace(from_back, place(axis)).second) continue;
      Axes group;
      std::ranges::copy_if(axes, std::back_inserter(group),
                           [&](const Axis& other) { return place(other) == place(axis); });
      if (std::ranges::count(groups, group) == 0) groups.push_back(std::move(group));
    }
  }
  return groups;
}

std::vector<Axes> groups_of(const Axes& axes) {
  constexpr std::size_t kMostForPairs = 8;
  std::vector<Axes> groups = aligned(axes);
  groups.insert(groups.begin(), axes);
  for (std::size_t first = 0; first < axes.size(); ++first) {
    groups.push_back({axes[first]});
    for (std::size_t second = 0; second < first && axes.size() <= kMostForPairs; ++second) {
      groups.push_back({axes[second], axes[first]});
      for (std::size_t third = 0; third < second; ++third)
        groups.push_back({axes[third], axes[second], axes[first]});
    }
  }
  return groups;
}

void resize(Instruction& line, std::size_t dim, std::int64_t size, const Manner& manner) {
  const Layout old = layout_of(line);
  const bool is_listed = given(line, "values") != nullptr ||
                         (manner.spells_out && count(old.shape) <= kMostSpelledOut);
  const Reals values = is_listed ? values_of(line) : Reals();
  Layout layout = old;
  layout.shape[dim] = size;
  if (manner.packs) layout.strides = packed_strides(layout);
  if (given(line, "strides") == nullptr) layout.strides = contiguous_strides(layout.shape);
  set_layout(line, layout);
  if (count(old.shape) == 0) return set_values(line, {1});
  if (!is_listed) return;
  Reals kept;
  for_each_index(layout.shape, [&](std::int64_t /*flat*/, Ints index) {
    if (manner.from_end) index[dim] += old.shape[dim] - size;
    // A tensor that grows repeats the element at its edge.
    index[dim] = std::clamp<std::int64_t>(index[dim], 0, old.shape[dim] - 1);
    kept.push_back(values[flat_index(index, old.shape)]);
  });
  set_values(line, kept);
}

/// Calls `change` with each integer in the attributes of the lines that compute.
void change_integers(Program& program, const auto& change) {
  for (Instruction& line : program) {
    if (role_of(line) != Role::compute) continue;
    for (Attribute& attribute : line.attributes) {
      if (auto* integer = std::get_if<std::int64_t>(&attribute.value))
        change(attribute.key, *integer);
      auto* list = std::get_if<List>(&attribute.value);
      for (std::size_t k = 0; list != nullptr && k < list->size(); ++k)
        change(attribute.key, std::get<std::int64_t>((*list)[k]));
    }
  }
}

bool names_a_dim(std::string_view key) { return key.starts_with("dim"); }

/// `attempt` is Search::attempt, or something that answers as that does.
Result try_size(const Search& search, const Axes& group, std::int64_t from, std::int64_t to,
                const std::function<Result(Program)>& attempt) {
  Result result = Result::invalid;
  for (const Manner& manner : {Manner{}, Manner{.packs = true}, Manner{.spells_out = true},
                               Manner{.spells_out = true, .from_end = true}}) {
    Program candidate = search.program();
    for (const Axis& axis : group) resize(candidate[axis.at], axis.dim, to, manner);
    result = attempt(candidate);
    if (result == Result::invalid) {
      change_integers(candidate, [&](std::string_view key, std::int64_t& integer) {
        if (integer == from && !names_a_dim(key)) integer = to;
      });
      result = attempt(std::move(candidate));
    }
    if (result == Result::kept || result == Result::invalid) break;
  }
  return result;
}

Result try_size(Search& search, const Axes& group, std::int64_t from, std::int64_t to) {
  return try_size(search, group, from, to,
                  [&](Program candidate) { return search.attempt(std::move(candidate)); });
}

/// A few sizes first, since a bug need not be there for every size above some least one.
bool shrink(Search& search, const Axes& group, std::int64_t size) {
  if (size == 0)
    return try_size(search, group, 0, 1) == Result::kept ||
           try_size(search, group, 0, 2) == Result::kept;
  std::int64_t low = 0;
  std::int64_t high = size;
  for (const std::int64_t to :
       std::set<std::int64_t>{1, 2, 3, 8, 17, size / 2, size - 2, size - 1}) {
    if (to <= 0 || to >= size) continue;
    if (try_size(search, group, size, to) == Result::kept) {
      high = to;
      break;
    }
    low = to;
  }
  if (high == size) return false;
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    (try_size(search, group, high, middle) == Result::kept ? high : low) = middle;
  }
  return true;
}

bool shrink_one(Search& search, std::set<std::pair<Axes, std::int64_t>>& settled) {
  for (const auto& [size, axes] : axes_by_size(search, false)) {
    if (size == 1) continue;
    for (const Axes& group : groups_of(axes)) {
      if (settled.emplace(group, size).second && shrink(search, group, size)) return true;
    }
  }
  return false;
}

void change_shape(Instruction& line, const Shape& shape, const Ints& strides) {
  Layout layout = layout_of(line);
  layout.strides = given(line, "strides") != nullptr ? strides : contiguous_strides(shape);
  layout.shape = shape;
  set_layout(line, layout);
}

/// Takes away dims of size 1. The attributes that name later dims may have to follow.
bool squeeze(Search& search, const Axes& group) {
  Program candidate = search.program();
  for (const Axis& axis : group) {
    if (axis.rank == 1) continue;
    Layout layout = layout_of(candidate[axis.at]);
    layout.shape.erase(layout.shape.begin() + static_cast<std::ptrdiff_t>(axis.dim));
    layout.strides.erase(layout.strides.begin() + static_cast<std::ptrdiff_t>(axis.dim));
    change_shape(candidate[axis.at], layout.shape, layout.strides);
  }
  Program renumbered = candidate;
  const auto gone = static_cast<std::int64_t>(group[0].dim);
  const auto rank = static_cast<std::int64_t>(group[0].rank);
  change_integers(renumbered, [&](std::string_view key, std::int64_t& dim) {
    if (names_a_dim(key) && dim > gone) --dim;
    if (names_a_dim(key) && dim < gone - rank) ++dim;
  });
  return search.keeps(std::move(renumbered)) || search.keeps(std::move(candidate));
}

bool squeeze_one(Search& search) {
  const Axes ones = axes_by_size(search, true)[1];
  std::vector<Axes> groups = aligned(ones);
  for (const Axis& axis : ones) groups.push_back({axis});
  return std::ranges::any_of(groups, [&](const Axes& group) { return squeeze(search, group); });
}

/// Gives one dim to the tensors that `is_chosen`: all together, or else one by one.
void flatten(Search& search, bool (*is_chosen)(const Shape&)) {
  const auto edit = [&](Instruction& line) {
    if (!is_declaration(line) || !is_chosen(layout_of(line).shape)) return;
    const Shape shape = layout_of(line).shape;
    change_shape(line, {count(shape)}, {shape.empty() ? 1 : 2});
  };
  Program candidate = search.program();
  std::ranges::for_each(candidate, edit);
  if (search.keeps(std::move(candidate))) return;
  for (std::size_t at = 0; at < search.program().size(); ++at) search.keeps(at, edit);
}

bool has_large_tensor(const Program& program) {
  // More than a generated program has.
  constexpr std::int64_t kLarge = 1 << 19;
  return std::ranges::any_of(program, [](const Instruction& line) {
    return is_declaration(line) &&
           count(layout_of(line).shape) >= (given(line, "values") != nullptr ? kLarge / 8 : kLarge);
  });
}

}  // namespace

std::string describe_lengths(Search& search) {
  using Result = Search::Result;
  // Each length that hangs takes the whole of a time limit, and where rounding shows is chance.
  if (is_one_of(search.symptom().kind, {Kind::hang, Kind::lost_precision}) ||
      search.symptom().is_slight || search.program().size() > kLongProgram)
    return {};
  const auto sizes = axes_by_size(search, false);
  if (sizes.empty()) return {};
  const auto& [size, axes] = *sizes.begin();
  // Where the longest dim is short, only that of a vector is likely to be a loop's length.
  const bool is_short = (search.survey().traits & bit(Trait::many_elements)) == 0 || size < 7;
  const bool has_plain_vectors =
      sizes.size() == 1 && !search.survey().has_idle_stride &&
      std::ranges::all_of(axes, [](const Axis& axis) { return axis.rank == 1; });
  if (size == 0 || (is_short && !has_plain_vectors)) return {};

  std::int64_t elements_left = 1 << 21;
  std::map<std::string, Result> results;
  const auto look = [&](Program candidate) {
    const auto [entry, is_new] = results.try_emplace(print_program(candidate), Result::invalid);
    if (is_new) elements_left -= search.survey().largest;
    if (!is_new || elements_left < 0) return entry->second;
    const std::optional<Trial> trial = search.look_at(std::move(candidate));
    if (!trial) return Result::invalid;
    const bool fails = trial->finding && Symptom(*trial->finding).op == search.symptom().op;
    return entry->second = fails                     ? Result::kept
                           : search.is_clean(*trial) ? Result::passed
                                                     : Result::lost;
  };
  for (const Axes& group : groups_of(axes)) {
    const FailsAt fails_at = [&](std::int64_t length) -> std::optional<bool> {
      const Result result = try_size(search, group, size, length, look);
      if (result != Result::kept && result != Result::passed) return std::nullopt;
      return result == Result::kept;
    };
    if (!fails_at(size + 1).has_value()) continue;
    const std::string sentence = sentence_for_lengths(size, fails_at);
    return !is_short || sentence.find(" mod ") != std::string::npos ? sentence : "";
  }
  return {};
}

void shrink_large_tensors(Search& search) {
  std::set<std::pair<Axes, std::int64_t>> settled;
  while (search.program().size() <= kLongProgram && has_large_tensor(search.program()) &&
         shrink_one(search, settled)) {
  }
}

void shrink_shapes(Search& search) {
  flatten(search, [](const Shape& shape) { return shape.empty(); });
  flatten(search, [](const Shape& shape) { return shape.size() > 1; });
  std::set<std::pair<Axes, std::int64_t>> settled;
  while (shrink_one(search, settled)) {
  }
  while (squeeze_one(search)) {
  }
}

}  // namespace strain::fuzz
