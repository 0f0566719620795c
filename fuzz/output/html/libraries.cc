#include <algorithm>

#include "fuzz/output/html/sections.h"

namespace strain::fuzz::report {
namespace {

/// The rest of a table is folded away.
constexpr std::size_t kRowsShown = 15;

Html meter_of(std::uint64_t reached, std::uint64_t functions) {
  return html("<meter max='{}' value='{}'></meter>", functions, reached);
}

Html row_of(const CodeGroup& group) {
  return html("<tr><td><code>{}</code></td><td>{}</td><td>{} of {}</td><td>{}</td></tr>\n",
              group.name, meter_of(group.reached, group.functions), grouped(group.reached),
              grouped(group.functions), grouped(group.unreached_bytes));
}

Html row_of(const UnreachedCode& code) {
  const Html detail = code.op.empty() ? Html()
                                      : html(" <span class='note'>{}, {}</span>", code.op,
                                             counted(code.functions, "function"));
  return html("<tr><td><code>{}</code>{}</td><td><code>{}</code></td><td>{}</td></tr>\n", code.name,
              detail, code.group, grouped(code.bytes));
}

template <typename Row>
Html table_of(std::string_view title, const Html& heads, const std::vector<Row>& rows) {
  if (rows.empty()) return {};
  Html shown;
  Html folded;
  for (std::size_t at = 0; at < rows.size(); ++at)
    (at < kRowsShown ? shown : folded) += row_of(rows[at]);
  Html table = html("<h4>{}</h4><table><tr>{}</tr>{}</table>", title, heads, shown);
  if (folded.empty()) return table;
  return table +=
         html("<details><summary class='note'>{} more</summary><table>{}</table></details>",
              rows.size() - kRowsShown, folded);
}

Html section_of(const LibraryCoverage& library, bool is_open) {
  const Html heads = html("<th>Name</th><th>In</th><th>Bytes</th>");
  Html body = library.problem.empty() ? Html() : html("<p class='damage'>{}</p>", library.problem);
  body += table_of("The largest kernels that were never reached", heads, library.unreached_kernels);
  body += table_of("By source file or scope",
                   html("<th>Name</th><th></th><th>Functions reached</th><th>Bytes left</th>"),
                   library.groups);
  body +=
      table_of("The largest functions that were never reached", heads, library.unreached_functions);
  if (body.empty() && library.reached > 0)
    body = html("<p class='note'>The details are written when the campaign ends.</p>");
  return html(
      "<details class='heat library'{}><summary><h3>{}</h3> {} <span class='note'>{} of {}, "
      "{}</span></summary>{}</details>\n",
      is_open ? " open" : "", library.name, meter_of(library.reached, library.functions),
      grouped(library.reached), counted(library.functions, "function"),
      percent(library.reached, library.functions), body);
}

}  // namespace

Html libraries_of(const Record& record) {
  const auto most = std::ranges::max_element(record.libraries, {}, &LibraryCoverage::reached);
  Html sections;
  for (const LibraryCoverage& library : record.libraries)
    sections += section_of(library, &library == &*most || !library.problem.empty());
  return sections;
}

}  // namespace strain::fuzz::report
