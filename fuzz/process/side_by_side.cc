#include "fuzz/process/side_by_side.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "fuzz/model/shape.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kValuesShown = 6;
constexpr std::size_t kLongestMessage = 100;
constexpr std::string_view kNoLine = "# outside any line";

Side side_of(const Replay& replay, int line) {
  static const LineNote nothing_wrong{.source = "", .outcome = "passed", .why = ""};
  if (replay.finding && replay.finding->line == line) return {nullptr, &*replay.finding};
  if (line == 0) return {&nothing_wrong};
  const auto note = std::ranges::lower_bound(replay.notes, line, {}, &LineNote::line);
  return {note == replay.notes.end() || note->line != line ? nullptr : &*note};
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
    if (k >= side.tensors().size()) continue;
    const std::vector<std::string>& values = side.tensors()[k].values;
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
    const std::string got = first_line(side.finding->detail("got"));
    return fmt::format("finding: {}{}{}", side.finding->title(), got.empty() ? "" : "; got ", got);
  }
  if (side.note == nullptr) return "not reached";
  if (side.tensors().empty())
    return side.note->outcome + (side.note->why.empty() ? "" : ": " + first_line(side.note->why));
  std::vector<std::string> tensors;
  tensors.reserve(side.tensors().size());
  for (const TensorNote& tensor : side.tensors())
    tensors.push_back(print_tensor(tensor, first_disputed(sides, tensors.size())));
  return (side.note->outcome == "undecided" ? "undecided: " : "") + joined(tensors, "; ");
}

std::string conclusion_of(const SideBySide& comparison) {
  std::vector<std::string> firsts;
  std::vector<int> left_out;
  bool has_compared = false;
  for (const Row& row : comparison.rows) {
    if (!row.first.empty()) {
      firsts.push_back(
          fmt::format("in {} {}", names_of(row.first),
                      row.line == 0 ? "outside any line" : fmt::format("at line {}", row.line)));
    }
    if (row.differences.contains(Difference::not_run)) {
      left_out.push_back(row.line);
    } else {
      has_compared = has_compared || row.is_the_engines;
    }
  }
  if (!firsts.empty()) return "they first differ " + joined(firsts, ", ");
  if (left_out.empty()) return "they agree, rounding aside";
  const std::string gap = fmt::format("{} could not be compared, from line {}",
                                      counted(left_out.size(), "line"), left_out[0]);
  return has_compared ? gap + "; on the others they agree, rounding aside"
                      : gap + ", and no op is left";
}

std::string origin_of(std::string_view program) {
  constexpr std::string_view kMark = "# from:";
  const std::string text = plain_text(program);
  for (const std::string_view line : split(text, '\n')) {
    if (trimmed(line).starts_with(kMark))
      return std::string(trimmed(trimmed(line).substr(kMark.size())));
  }
  return {};
}

/// One engine in two interpreters goes by its versions.
std::string name_among(const ReplayEntry& entry, std::span<const ReplayEntry> all) {
  const auto engine = [](const ReplayEntry& each) { return each.fuzzer.engine; };
  const bool is_shared = std::ranges::any_of(all, [&](const ReplayEntry& each) {
    return engine(each) == engine(entry) && each.fuzzer.path != entry.fuzzer.path;
  });
  return is_shared ? label_of(entry.info) : engine(entry);
}

}  // namespace

bool SideBySide::differs() const {
  return std::ranges::any_of(rows, [](const Row& row) { return !row.first.empty(); });
}

SideBySide side_by_side(std::span<const ReplayEntry> replays, std::string_view program) {
  SideBySide comparison{replays.front().file, {}, {}, origin_of(program)};
  std::map<int, std::string> sources;
  for (const ReplayEntry& entry : replays) {
    comparison.engines.push_back(name_among(entry, replays));
    for (const LineNote& note : entry.replay.notes) sources.emplace(note.line, note.source);
    const std::optional<Finding>& finding = entry.replay.finding;
    if (finding) sources.emplace(finding->line, finding->line > 0 ? finding->source : kNoLine);
  }
  Differences seen = {Difference::not_run, Difference::rounding};
  std::map<std::pair<std::size_t, std::size_t>, EnginePair> pairs;
  for (const auto& [line, source] : sources) {
    const Program parsed = parse_program("strain 1\n" + source);
    const Instruction* instruction = parsed.empty() ? nullptr : parsed.data();
    std::vector<Side> sides;
    for (const ReplayEntry& entry : replays) sides.push_back(side_of(entry.replay, line));
    Row& row = comparison.rows.emplace_back(Row{line, source, {}, {}, {}});
    row.is_the_engines = instruction == nullptr || role_of(*instruction) != Role::create;
    for (std::size_t a = 0; a < sides.size(); ++a) {
      for (std::size_t b = 0; b < a; ++b)
        row.differences.merge(pairs[{a, b}].compare(instruction, sides[a], sides[b]));
    }
    for (const Difference each : row.differences) {
      if (seen.insert(each).second) row.first.insert(each);
    }
    for (const Side& side : sides) row.cells.push_back(cell_of(side, sides));
  }
  return comparison;
}

std::string render(const SideBySide& comparison) {
  const std::size_t width = std::ranges::max(comparison.engines, {}, &std::string::size).size();
  std::string text =
      fmt::format("{} on {}{}{}\n", comparison.file, joined(comparison.engines, ", "),
                  comparison.from.empty() ? "" : ", from ", comparison.from);
  for (const Row& row : comparison.rows) {
    text += fmt::format("{} {:>3}  {}", row.first.empty() ? ' ' : '>', row.line,
                        first_line(row.source));
    if (const std::string names = names_of(row.differences); !names.empty())
      text += "    <- " + names;
    const bool is_same = std::ranges::count(row.cells, row.cells[0]) == std::ssize(row.cells);
    for (std::size_t k = 0; k < (is_same ? 1 : row.cells.size()); ++k)
      text += fmt::format("\n         {:<{}}  {}", is_same ? "all" : comparison.engines[k], width,
                          row.cells[k]);
    text += '\n';
  }
  return printable(text + conclusion_of(comparison) + "\n");
}

std::string render_calls(std::span<const SideBySide> calls) {
  const auto is_left_out = [](const SideBySide& call) {
    return !call.differs() && std::ranges::any_of(call.rows, [](const Row& row) {
      return row.differences.contains(Difference::not_run);
    });
  };
  const auto differing = std::ranges::count_if(calls, &SideBySide::differs);
  const auto left_out = std::ranges::count_if(calls, is_left_out);
  std::string text = fmt::format("{} of the script: {} differ, {} agree, rounding aside",
                                 counted(calls.size(), "call"), differing,
                                 std::ssize(calls) - differing - left_out);
  if (left_out > 0) text += fmt::format(", and {} could not be compared", left_out);
  if (const auto call = std::ranges::find_if(calls, is_left_out); call != calls.end())
    text += fmt::format("\nthe first that one engine did not run is at {}, in {}", call->from,
                        call->file);
  Differences seen;
  for (const SideBySide& call : calls) {
    for (const Row& row : call.rows) {
      for (const Difference each : row.first) {
        if (seen.insert(each).second)
          text += fmt::format("\nthey first differ in {} at {}, in {}", name_of(each), call.from,
                              call.file);
      }
    }
  }
  return printable(text + "\n");
}

}  // namespace strain::fuzz
