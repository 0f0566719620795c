#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "fuzz/process/descriptor.h"

namespace strain::fuzz {

/// A new folder that only its user can enter. It goes with all that it holds.
class TemporaryFolder {
 public:
  /// Its path is `stem`, a dash and six random characters.
  explicit TemporaryFolder(const std::filesystem::path& stem) {
    std::string name = stem.string() + "-XXXXXX";
    check_errno(mkdtemp(name.data()) != nullptr,
                "cannot make a folder in " + stem.parent_path().string());
    path_ = name;
  }
  ~TemporaryFolder() {
    std::error_code left;
    std::filesystem::remove_all(path_, left);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace strain::fuzz
