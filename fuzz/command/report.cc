#include <fmt/core.h>

#include "fuzz/command/subcommand.h"
#include "fuzz/output/files.h"
#include "fuzz/output/html/page.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path default_page(const fs::path& folder) {
  fs::path path = folder / "report.html";
  // A folder from elsewhere must not send the page through a link.
  if (fs::is_symlink(path)) fs::remove(path);
  return path;
}

fs::path chosen_page(fs::path path, const fs::path& folder) {
  std::error_code absent;
  if (fs::is_regular_file(path, absent) && path.extension() != ".html" &&
      report::lies_in(folder, path)) {
    throw std::runtime_error(path.string() +
                             " is in the campaign's folder, and is no page; choose another file");
  }
  check_is_markup(path, "--out");
  return path;
}

Action declare(Options& options) {
  static std::string folder;
  static std::string out;
  options.text("DIR", folder, "A campaign's folder", Options::Need::required);
  options.text("--out", out, "The page to write (default: DIR/report.html)",
               Options::Need::optional);
  return [](bool json) {
    report::Record record = report::read_record(folder);
    const std::string page = report::page_of(record);
    const fs::path path = out.empty() ? default_page(folder) : chosen_page(out, folder);
    write_whole(path, page);
    for (const std::string& note : report::all_damage(record))
      fmt::print(stderr, "strain: damaged: {}\n", printable(note));
    fmt::print("{}", json ? report::json_of(record, path) : printable(path.string()) + "\n");
    return kNothingFound;
  };
}

const Subcommand kReport("report", "Write a campaign's results as one HTML page",
                         "strain report out --out report.html", declare);

}  // namespace
}  // namespace strain::fuzz
