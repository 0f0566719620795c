#include "fuzz/finding/stored_title.h"

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

bool take_start(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

/// Cuts `text` at `at`, and gives what follows the separator of `length` that stands there.
std::string take_from(std::string_view& text, std::size_t at, std::size_t length) {
  if (at == std::string_view::npos) return {};
  const std::string_view rest = text.substr(at + length);
  if (!rest.empty()) text = text.substr(0, at);
  return std::string(rest);
}

}  // namespace

void read_stored_title(std::string_view title, Finding& finding) {
  const bool has_op = !finding.op.empty();
  finding.site = site_in(split(finding.detail("stack"), '\n'));
  finding.blames_gradient = has_op && take_start(title, kGradientOf);
  finding.in_whole_run = title.ends_with(kInAWholeRun);
  if (finding.in_whole_run) title.remove_suffix(kInAWholeRun.size());
  if (has_op && !take_start(title, finding.op + ": ")) {
    const std::size_t colon = title.find(": ");
    finding.subject = colon == std::string_view::npos ? "" : title.substr(0, colon);
    if (colon != std::string_view::npos) title.remove_prefix(colon + 2);
  }
  if (!has_op && is_death(finding.kind) && !finding.detail("stack").empty())
    finding.function = take_from(title, title.rfind(" in "), 4);
  if (finding.kind == Kind::crash || is_error(finding.kind))
    finding.reason = take_from(title, title.find(": "), 2);
  if (has_op && finding.kind == Kind::wrong_value && title.ends_with(')')) {
    finding.dtypes = take_from(title, title.rfind(" ("), 2);
    if (!finding.dtypes.empty()) finding.dtypes.pop_back();
  }
  finding.what = title;
  if (finding.kind == Kind::crash && take_start(title, kCrashWith)) finding.signal = title;
}

}  // namespace strain::fuzz
