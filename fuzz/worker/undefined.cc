#include "fuzz/worker/undefined.h"

#include <fmt/core.h>

#include <mutex>
#include <utility>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __ubsan_get_current_report_data(const char** kind,
                                                              const char** message,
                                                              const char** file, unsigned* line,
                                                              unsigned* column, char** address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace strain::fuzz {
namespace {

struct Reports {
  std::mutex mutex;
  const Status* status = nullptr;
  std::vector<Finding> findings;
};

/// An engine's static constructors and destructors may be reported too.
Reports& reports() {
  static Reports& all = *new Reports;
  return all;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __ubsan_on_report() {
  const char* kind = "";
  const char* message = "";
  const char* file = "";
  unsigned line = 0;
  unsigned column = 0;
  char* address = nullptr;
  __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
  const std::string_view path = file;
  const std::string site = fmt::format("{} at {}:{}", kind, path.substr(path.rfind('/') + 1), line);
  const std::scoped_lock lock(reports().mutex);
  // Any op may come by the site.
  Finding finding{
      .kind = Kind::undefined_behaviour,
      .what = "undefined behaviour",
      .details = {{"got", message}, {"place", fmt::format("{}:{}:{}", path, line, column)}},
      .reason = site,
      .subject = ""};
  if (const Status* status = reports().status) finding.op = status->op.get();
  reports().findings.push_back(std::move(finding));
}

void follow_undefined_behaviour(const Status& status) { reports().status = &status; }

std::vector<Finding> take_undefined_behaviour() {
  const std::scoped_lock lock(reports().mutex);
  return std::exchange(reports().findings, {});
}

std::optional<Finding> choose_finding(std::optional<Finding> own, std::vector<Finding> reports,
                                      std::string_view wanted) {
  for (Finding& report : reports) {
    if (wanted.ends_with(report.reason)) return std::move(report);
  }
  if (!wanted.empty()) return own;
  // A site that every program meets mostly comes before those of one op.
  if (!own && !reports.empty()) {
    own = std::move(reports.back());
    reports.pop_back();
  }
  for (const Finding& report : reports)
    own.value().details.push_back({"also", report.group_title()});
  return own;
}

}  // namespace strain::fuzz
