#include "sanitizers/run/executable.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <optional>

#include "fuzz/program/text.h"

namespace strain::fuzz::run {
namespace {

namespace fs = std::filesystem;

/// As many as Linux follows.
constexpr int kMostInterpreters = 4;

template <typename Record>
std::optional<Record> read_at(const fs::path& path, std::uint64_t offset) {
  std::ifstream file(path, std::ios::binary);
  Record record = {};
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(&record), sizeof record)) return std::nullopt;
  return record;
}

std::string interpreter_of(const fs::path& script) {
  std::ifstream file(script);
  std::string interpreter;
  if (file.get() == '#' && file.get() == '!') file >> interpreter;
  return interpreter;
}

/// What follows "it" in a sentence, or nothing.
std::string obstacle_in(const fs::path& binary) {
  struct stat status = {};
  if (stat(binary.c_str(), &status) != 0) return "";
  if (((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()))
    return "is set-user-ID or set-group-ID, so the loader ignores LD_PRELOAD";
  if (getuid() != 0 && getxattr(binary.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities, so the loader ignores LD_PRELOAD";

  const auto header = read_at<Elf64_Ehdr>(binary, 0);
  const auto own = read_at<Elf64_Ehdr>("/proc/self/exe", 0);
  if (!header || !own || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return "";
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != own->e_machine)
    return "is built for another architecture";
  for (std::uint64_t i = 0; i < header->e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(binary, header->e_phoff + (i * header->e_phentsize));
    if (!segment || segment->p_type == PT_INTERP) return "";
  }
  return "is statically linked";
}

}  // namespace

fs::path find_program(const std::string& name, std::string_view search, const fs::path& folder) {
  if (name.find('/') != std::string::npos) return (folder / name).lexically_normal();
  for (const std::string_view entry : split(search, ':')) {
    const fs::path path = folder / entry / name;
    std::error_code missing;
    if (fs::is_regular_file(path, missing) && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::string obstacle_to_preloading(const fs::path& program) {
  fs::path binary = program;
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const std::string interpreter = interpreter_of(binary);
    if (interpreter.empty()) break;
    binary = interpreter;
  }
  const std::string obstacle = obstacle_in(binary);
  if (obstacle.empty()) return "";
  return binary == program ? "it " + obstacle
                           : fmt::format("its interpreter {} {}", binary.string(), obstacle);
}

}  // namespace strain::fuzz::run
