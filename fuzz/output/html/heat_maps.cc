#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/output/html/sections.h"
#include "fuzz/program/dtype.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz::report {
namespace {

/// There is one shade for each number of digits in a count, up to this.
constexpr std::size_t kShades = 6;

using Counts = std::map<std::string, std::uint64_t>;

Counts outcomes_of(const OpTotals& op) {
  return {{"ran", op.ran},
          {"undecided", op.undecided},
          {"refused", op.refused},
          {"unsupported", op.unsupported}};
}

struct HeatMap {
  const char* id;
  const char* title;
  std::function<Counts(const OpTotals&)> counts;
  Strings columns;
  /// The findings that fall in a cell. It may be null.
  std::size_t (*findings_in)(const Record&, const OpTotals&, std::string_view column) = nullptr;
};

std::size_t findings_of_dtype(const Record& record, const OpTotals& op, std::string_view dtype) {
  return std::ranges::count_if(record.findings, [&](const Entry& entry) {
    return (entry.finding.op == op.op || std::ranges::count(entry.ops, op.op) > 0) &&
           entry.finding.dtype == dtype;
  });
}

Html cell_of(const HeatMap& map, const Record& record, const OpTotals& op,
             const std::string& column) {
  const std::uint64_t lines = map.counts(op)[column];
  const std::size_t findings = map.findings_in ? map.findings_in(record, op, column) : 0;
  return html("<td class='heat{}{}' title='{}, {}: {}{}'>{}</td>",
              lines == 0 ? 0 : std::min(std::to_string(lines).size(), kShades),
              findings > 0 ? " hit" : "", op.op, column, grouped(lines),
              findings > 0 ? ", " + counted(findings, "finding") : "",
              lines == 0 ? "·" : abridged(static_cast<double>(lines)));
}

Html legend_of(const HeatMap& map, const Record& record) {
  Html legend = html("<li><i class='heat0'></i>never</li>");
  double least = 1;
  for (std::size_t shade = 1; shade <= kShades; ++shade, least *= 10)
    legend += html("<li><i class='heat{}'></i>{}+</li>", shade, abridged(least));
  if (map.findings_in && !record.findings.empty())
    legend += html("<li><i class='heat0 hit'></i>has a finding</li>");
  return html("<ul class='legend'>{}</ul>", legend);
}

/// One table for each family of ops, so that they flow into as many columns as fit.
Html draw(HeatMap map, const Record& record, bool is_open) {
  bool has_counts = false;
  for (const OpTotals& op : record.totals.ops) {
    for (const auto& [column, lines] : map.counts(op)) {
      has_counts |= lines > 0;
      if (std::ranges::count(map.columns, column) == 0) map.columns.push_back(column);
    }
  }
  if (!has_counts) return {};

  std::map<std::optional<Family>, Html> families;
  for (const OpTotals& op : record.totals.ops) {
    Html cells;
    for (const std::string& column : map.columns) cells += cell_of(map, record, op, column);
    const Op* known = find_op(op.op);
    families[known != nullptr ? std::optional(known->family) : std::nullopt] +=
        html("<tr><th scope='row'>{}</th>{}</tr>", op.op, cells);
  }
  Html heads;
  for (const std::string& column : map.columns)
    heads += html("<th scope='col'><span>{}</span></th>", column);
  Html tables;
  for (const auto& [family, rows] : families) {
    tables += html("<table><thead><tr><th>{}</th>{}</tr></thead>{}</table>\n",
                   family ? name_of(*family) : "other", heads, rows);
  }
  return html(
      "<details class='heat' id='{}'{}><summary><h3>{}</h3></summary>{}"
      "<div class='families'>{}</div></details>",
      map.id, is_open ? " open" : "", map.title, legend_of(map, record), tables);
}

}  // namespace

Html heat_maps_of(const Record& record) {
  Strings dtypes;
  for (const DType dtype : kDTypes) {
    const std::string name(name_of(dtype));
    const auto has_lines = [&](const OpTotals& op) {
      return op.dtypes.contains(name) && op.dtypes.at(name) > 0;
    };
    // Few engines have the later ones.
    if (dtype <= DType::boolean || std::ranges::any_of(record.totals.ops, has_lines))
      dtypes.push_back(name);
  }
  const Strings layouts(kLayoutNames.begin(), kLayoutNames.end());
  const Strings outcomes = {"ran", "undecided", "refused", "unsupported"};
  Html maps =
      draw({"dtypes", "Op × dtype", &OpTotals::dtypes, dtypes, findings_of_dtype}, record, true);
  maps += draw({"layouts", "Op × layout", &OpTotals::layouts, layouts}, record, true);
  maps += draw({"outcomes", "Op × outcome", outcomes_of, outcomes}, record, maps.empty());
  return maps;
}

}  // namespace strain::fuzz::report
