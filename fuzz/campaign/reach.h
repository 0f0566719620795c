#pragma once

// Which functions of the engine's shared libraries a campaign has entered, over all its runs.

#include <filesystem>
#include <mutex>

#include "fuzz/process/catalog.h"
#include "fuzz/worker/coverage/breakdown.h"
#include "fuzz/worker/coverage/elf_file.h"
#include "fuzz/worker/coverage/search.h"

namespace strain::fuzz {

/// What `--cover` takes for no library.
inline constexpr std::string_view kCoverNothing = "none";

/// The flags that have `describe` list the libraries for `--cover`, or the usual ones if that is
/// empty.
std::vector<std::string> cover_flags(const Fuzzer& fuzzer, const std::string& cover);

/// The value of `--cover` for the libraries that these campaigns have saved coverage of.
std::string covered_in(const std::vector<std::filesystem::path>& folders);

/// It borrows the search. A campaign's threads share it.
class LibraryReach {
 public:
  /// Asks the workers for breakpoints in these libraries, as far as a quarter of `memory_mib` holds
  /// the pages that they change.
  LibraryReach(SharedSearch& search, const std::vector<std::string>& paths, long memory_mib);

  /// Adds what a campaign has saved for the same builds of the libraries. Gives a sentence for each
  /// file that is of another build, or is damaged.
  std::vector<std::string> add_saved(const std::filesystem::path& folder);
  /// Writes the files that have changed.
  void save(const std::filesystem::path& folder);

  bool has_breakpoints() const { return search_.library_count.get() > 0; }
  /// Later workers run without breakpoints.
  void give_up(const std::string& why);

  std::vector<LibraryCoverage> counts() const;
  /// With the groups, and what is left of the kernels of `ops`. This reads all the symbols.
  std::vector<LibraryCoverage> report(const std::vector<std::string>& ops) const;

 private:
  struct Library {
    std::string name;
    std::string problem = {};
    /// The rest is set only if it gets breakpoints.
    std::unique_ptr<ElfFile> file = {};
    const SharedSearch::Library* entry = nullptr;
    std::span<std::uint8_t> reached = {};
    /// The name of its file in the folder, and how many functions that had when it was last saved.
    std::string saved_name = {};
    std::optional<std::uint64_t> saved_count = {};
  };

  /// Takes its pages from `room`. Throws std::runtime_error with the reason why it cannot.
  void watch(Library& library, const std::string& path, std::int64_t& room);

  mutable std::mutex mutex_;
  SharedSearch& search_;
  std::vector<Library> libraries_;
  std::size_t functions_ = 0;
};

}  // namespace strain::fuzz
