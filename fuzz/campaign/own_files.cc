#include "fuzz/campaign/own_files.h"

#include <fmt/core.h>

#include <set>

#include "fuzz/model/random.h"
#include "fuzz/output/files.h"
#include "fuzz/program/file.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;
using Lines = std::set<std::string>;

fs::path record_of(const fs::path& path) { return path.parent_path() / ".checksums"; }

std::string line_for(const fs::path& path, std::string_view bytes) {
  return fmt::format("{:016x} {}", Random::hash(bytes), path.filename().string());
}

Lines read_record(const fs::path& path) {
  if (!fs::is_regular_file(record_of(path))) return {};
  const std::string text = read_input(record_of(path));
  const std::vector<std::string_view> lines = split(trimmed(text), '\n');
  return {lines.begin(), lines.end()};
}

/// A record that a power cut has lost only makes Strain more careful.
void write_record(const fs::path& path, const Lines& lines) {
  write_whole(record_of(path), joined(lines, "\n") + "\n", true);
}

Lines without_file(Lines lines, const fs::path& path) {
  std::erase_if(lines, [end = " " + path.filename().string()](const std::string& line) {
    return line.empty() || line.ends_with(end);
  });
  return lines;
}

}  // namespace

bool is_own(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return true;
  return fs::is_regular_file(status) && fs::file_size(path) <= kMaxFileBytes &&
         read_record(path).contains(line_for(path, read_input(path)));
}

bool write_own(const fs::path& path, std::string_view bytes) {
  if (!is_own(path)) return false;
  Lines lines = read_record(path);
  const std::string line = line_for(path, bytes);
  // Whenever the process is killed, the record has the bytes that are there.
  if (lines.insert(line).second) write_record(path, lines);
  write_whole(path, bytes);
  Lines latest = without_file(lines, path);
  latest.insert(line);
  if (latest != lines) write_record(path, latest);
  return true;
}

void disown(const fs::path& path) {
  const Lines lines = read_record(path);
  if (const Lines others = without_file(lines, path); others != lines) write_record(path, others);
}

}  // namespace strain::fuzz
