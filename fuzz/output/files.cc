#include "fuzz/output/files.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "fuzz/process/descriptor.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {

namespace fs = std::filesystem;

bool make_folder(const fs::path& path) {
  std::error_code error;
  const bool is_new = fs::create_directories(path, error);
  if (error) throw std::system_error(error, "cannot make the folder " + path.string());
  return is_new;
}

void write_whole(const fs::path& path, std::string_view bytes, bool fleeting) {
  const std::string failure = "cannot write " + path.string();
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(path, absent);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), failure)
        .write_all(bytes, failure);
  }
  const fs::path partial = path.parent_path() / ("." + path.filename().string() + ".partial");
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                        failure);
  try {
    file.write_all(bytes, failure);
    check_errno(fleeting || fdatasync(file.get()) == 0 || errno == EINVAL, failure);
    check_errno(std::rename(partial.c_str(), path.c_str()) == 0, failure);
  } catch (const std::system_error&) {
    unlink(partial.c_str());
    throw;
  }
}

std::string first_free(std::string_view stem, std::string_view end,
                       const std::function<bool(const std::string&)>& is_free) {
  std::string name = fmt::format("{}{}", stem, end);
  for (int number = 2; !is_free(name); ++number) name = fmt::format("{}-{}{}", stem, number, end);
  return name;
}

void check_writable(const std::string& path) {
  if (path.empty()) return;
  const fs::path folder = fs::absolute(path).parent_path();
  make_folder(folder);
  errno = EISDIR;
  check_errno(!fs::is_directory(path) &&
                  access(fs::exists(path) ? path.c_str() : folder.c_str(), W_OK) == 0,
              "cannot write " + path);
}

void check_is_markup(const fs::path& path, std::string_view option) {
  std::error_code absent;
  // /dev/stdout may lead to a log that the caller has begun.
  if (!fs::is_regular_file(path, absent) || path.native().starts_with("/dev/")) return;
  std::string start(256, ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  const std::string text = plain_text(start);
  if (trimmed(text).empty() || trimmed(text).starts_with('<')) return;
  throw std::runtime_error(
      fmt::format("{} is there, and is no page or report, so {} will not write over it",
                  path.string(), option));
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  if (!fs::exists(folder)) return entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

}  // namespace strain::fuzz
