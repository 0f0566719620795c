#include "fuzz/process/scratch.h"

#include <fmt/core.h>
#include <sys/file.h>

#include "fuzz/process/spawn.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

/// Its owner holds a lock on it for as long as that lives.
class Scratch {
 public:
  Scratch() {
    const std::string start = fmt::format("strain-scratch-{}-", getuid());
    const fs::path parent = fs::temp_directory_path();
    remove_abandoned(parent, start);
    // Under its final name, a folder without a lock would look abandoned.
    std::string unlocked = parent / "strain-XXXXXX";
    check_errno(mkdtemp(unlocked.data()) != nullptr, unlocked);
    lock_ = Descriptor(open(unlocked.c_str(), kOpenFolder), unlocked);
    check_errno(flock(lock_.get(), LOCK_EX) == 0, unlocked);
    path_ = parent / (start + unlocked.substr(unlocked.rfind('-') + 1));
    fs::rename(unlocked, path_);
  }

  // What cannot be removed now is tried again by the next process.
  ~Scratch() {
    std::error_code left;
    fs::remove_all(path_, left);
  }

  const fs::path& path() const { return path_; }

 private:
  static constexpr int kOpenFolder = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

  static void remove_abandoned(const fs::path& parent, std::string_view start) {
    std::error_code left;
    for (const fs::path& path : fs::directory_iterator(parent, left)) {
      if (!path.filename().string().starts_with(start)) continue;
      const int folder = open(path.c_str(), kOpenFolder);
      if (folder < 0) continue;
      const Descriptor held(folder, path.string());
      if (flock(folder, LOCK_EX | LOCK_NB) == 0) fs::remove_all(path, left);
    }
  }

  Descriptor lock_;
  fs::path path_;
};

}  // namespace

const fs::path& scratch_folder() {
  static const fs::path given = variable("STRAIN_SCRATCH");
  if (given.empty()) {
    static const Scratch own;
    return own.path();
  }
  static const fs::path kept = (fs::create_directories(given), fs::absolute(given));
  return kept;
}

}  // namespace strain::fuzz
