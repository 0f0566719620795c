#include <algorithm>
#include <cmath>

#include "fuzz/output/html/sections.h"

namespace strain::fuzz::report {
namespace {

/// A count at each time, in the order of time.
using Series = std::map<double, std::uint64_t>;

constexpr double kLeft = 38;
constexpr double kRight = 328;
constexpr double kTop = 8;
constexpr double kBottom = 128;

/// The least round and even number that is at least `most`.
double ceiling_of(double most) {
  const double unit = std::pow(10, std::floor(std::log10(std::max(most, 1.0))));
  for (const double factor : {1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0}) {
    const double top = std::round(factor * unit);
    if (top >= most && std::fmod(top, 2) == 0) return top;
  }
  return 10 * unit;
}

Html chart_of(std::string_view name, std::string_view title, const Series& series, double seconds,
              bool steps) {
  const std::uint64_t last = series.rbegin()->second;
  const double end = std::max({seconds, series.rbegin()->first, 0.1});
  const double top = ceiling_of(static_cast<double>(
      std::ranges::max_element(series, {}, &Series::value_type::second)->second));
  const auto x_of = [&](double time) { return kLeft + (kRight - kLeft) * time / end; };
  const auto y_of = [&](double value) { return kBottom - (kBottom - kTop) * value / top; };

  std::string path = fmt::format("M{} {}", kLeft, kBottom);
  for (const auto& [time, value] : series) {
    const double y = y_of(static_cast<double>(value));
    path += fmt::format("{}{:.1f}{}{:.1f}", steps ? 'H' : 'L', x_of(time), steps ? 'V' : ' ', y);
  }
  path += fmt::format("H{}", kRight);

  Html axes;
  for (const auto& [share, anchor] : {std::pair(0.0, "start"), {0.5, "middle"}, {1.0, "end"}}) {
    const double y = y_of(share * top);
    axes += html(
        "<path class='rule' d='M{} {}H{}'/><text x='{}' y='{}' text-anchor='end'>{}</text>"
        "<text x='{}' y='{}' text-anchor='{}'>{}</text>",
        kLeft, y, kRight, kLeft - 6, y + 4, abridged(share * top), x_of(share * end), kBottom + 16,
        anchor, duration(share * end));
  }
  return html(
      "<figure class='chart' id='{0}-chart'><figcaption>{1} <b>{2}</b></figcaption>"
      "<svg viewBox='0 0 330 150' role='img' aria-label='{1} over time'>{3}"
      "<path class='area' d='{4}V{5}Z'/><path class='line' d='{4}'/></svg></figure>",
      name, title, grouped(last), axes, path, kBottom);
}

Series series_of(const Record& record, std::uint64_t Moment::* count) {
  Series series;
  for (const Moment& moment : record.history) series[moment.seconds] = moment.*count;
  return series;
}

Series first_sightings(const Record& record) {
  Series series = {{0, 0}};
  for (const Entry& entry : record.findings) ++series[entry.seconds];
  std::uint64_t total = 0;
  for (auto& [time, count] : series) count = total += count;
  return series;
}

}  // namespace

Html charts_of(const Record& record) {
  const double seconds = record.seconds;
  if (record.history.empty()) {
    if (record.findings.empty()) return {};
    return html("<div class='charts'>{}</div><p class='note'>The summary has no coverage.</p>",
                chart_of("findings", "Findings", first_sightings(record), seconds, true));
  }
  return html("<div class='charts'>{}{}{}</div>",
              chart_of("coverage", "Coverage, in features", series_of(record, &Moment::coverage),
                       seconds, false),
              chart_of("findings", "Findings", series_of(record, &Moment::findings), seconds, true),
              chart_of("corpus", "Inputs in the corpus", series_of(record, &Moment::corpus),
                       seconds, false));
}

}  // namespace strain::fuzz::report
