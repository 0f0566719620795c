#include "fuzz/campaign/reach.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "fuzz/output/files.h"
#include "fuzz/process/python.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"
#include "fuzz/worker/coverage/breakpoints.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

/// It has a file NAME.BUILD for each library, with a byte for each function.
constexpr std::string_view kCoverage = "coverage";
constexpr std::int64_t kPage = 4096;

/// An interpreter does not name the libraries of the modules that it imports.
std::string libraries_in_python(std::string_view engine) {
  if (engine == "torch" || engine == "inductor") return "libtorch_cpu,libc10.";
  if (engine == "jax") return "libjax_common,xla_extension";
  if (engine == "onnxruntime") return "onnxruntime_pybind,libonnxruntime.";
  return engine == "numpy" ? "_multiarray_umath,_umath_linalg" : std::string(kCoverNothing);
}

std::string_view text_of(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::uint64_t count_of(std::span<const std::uint8_t> reached) {
  const std::string_view bytes = text_of(reached);
  std::uint64_t count = 0;
  for (std::size_t at = 0; (at = bytes.find('\1', at)) != std::string_view::npos; ++at) ++count;
  return count;
}

}  // namespace

std::vector<std::string> cover_flags(const Fuzzer& fuzzer, const std::string& cover) {
  const std::string words = cover.empty() && is_python_engine(fuzzer.engine)
                                ? libraries_in_python(without_version(fuzzer.engine))
                                : cover;
  return words == kCoverNothing ? std::vector<std::string>() : std::vector{"--cover=" + words};
}

std::string covered_in(const std::vector<fs::path>& folders) {
  std::set<std::string> names;
  for (const fs::path& folder : folders) {
    for (const fs::path& file : entries_of(folder / kCoverage)) names.insert(file.stem());
  }
  return names.empty() ? std::string(kCoverNothing) : joined(names, ",");
}

LibraryReach::LibraryReach(SharedSearch& search, const std::vector<std::string>& paths,
                           long memory_mib)
    : search_(search) {
  std::int64_t room = (memory_mib << 20) / 4;
  for (const std::string& path : paths) {
    Library library{fs::path(path).filename()};
    try {
      watch(library, path, room);
    } catch (const std::runtime_error& error) {
      library.problem = error.what();
    }
    // A library may be no more than a list of others.
    if (library.entry != nullptr || !library.problem.empty())
      libraries_.push_back(std::move(library));
  }
}

void LibraryReach::watch(Library& library, const std::string& path, std::int64_t& room) {
  if (!kHasBreakpoints) throw std::runtime_error("breakpoints need an x86-64 processor");
  auto file = std::make_unique<ElfFile>(path);
  const std::vector<ElfFile::Range> functions = file->functions();
  if (functions.empty() && file->section(".text").size < kPage) return;
  if (functions.empty()) throw std::runtime_error("it has no unwind tables to find functions by");
  std::int64_t bytes = 0;
  std::uint64_t last_page = UINT64_MAX;
  for (const ElfFile::Range& function : functions) {
    if (function.address / kPage != last_page) bytes += kPage;
    last_page = function.address / kPage;
  }
  if (bytes > room) {
    throw std::runtime_error(
        fmt::format("its breakpoints would take {} MiB, and all of them get a quarter of --memory",
                    (bytes >> 20) + 1));
  }
  const std::size_t index = search_.library_count.get();
  if (index == SharedSearch::kMostLibraries ||
      functions.size() > SharedSearch::kMostFunctions - functions_)
    throw std::runtime_error("there is no room for more libraries; choose fewer with --cover");
  room -= bytes;
  SharedSearch::Library& entry = search_.libraries[index];
  entry.path.set(path);
  entry.first_function = functions_;
  entry.functions = functions.size();
  search_.library_count.add();
  library.entry = &entry;
  library.reached = std::span(search_.reached).subspan(functions_, functions.size());
  library.saved_name =
      fmt::format("{}.{:016x}", library.name, std::hash<std::string_view>()(file->unwind_index()));
  library.file = std::move(file);
  functions_ += functions.size();
}

std::vector<std::string> LibraryReach::add_saved(const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> notes;
  for (const Library& library : libraries_) {
    for (const fs::path& file : entries_of(folder / kCoverage)) {
      if (library.entry == nullptr || file.stem() != library.name) continue;
      const bool fits = file.filename() == library.saved_name && fs::is_regular_file(file) &&
                        fs::file_size(file) == library.reached.size();
      if (!fits) {
        notes.push_back(file.string() + " is damaged or of another build, and is not counted");
        continue;
      }
      const std::string bytes = read_input(file);
      for (std::size_t at = 0; (at = bytes.find('\1', at)) < library.reached.size(); ++at)
        library.reached[at] = 1;
    }
  }
  return notes;
}

void LibraryReach::save(const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  for (Library& library : libraries_) {
    const std::uint64_t count = count_of(library.reached);
    if (library.entry == nullptr || std::exchange(library.saved_count, count) == count) continue;
    make_folder(folder / kCoverage);
    write_whole(folder / kCoverage / library.saved_name, text_of(library.reached), true);
  }
}

void LibraryReach::give_up(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  search_.library_count.set(0);
  for (Library& library : libraries_) {
    if (library.problem.empty()) library.problem = why;
  }
}

std::vector<LibraryCoverage> LibraryReach::counts() const {
  const std::scoped_lock lock(mutex_);
  std::vector<LibraryCoverage> all;
  all.reserve(libraries_.size());
  for (const Library& library : libraries_) {
    all.push_back(
        {library.name, count_of(library.reached), library.reached.size(),
         library.problem.empty() ? std::string(library.entry->problem.get()) : library.problem});
  }
  return all;
}

std::vector<LibraryCoverage> LibraryReach::report(const std::vector<std::string>& ops) const {
  std::vector<LibraryCoverage> all = counts();
  for (std::size_t at = 0; at < all.size(); ++at) {
    const Library& library = libraries_[at];
    if (all[at].reached == 0) continue;
    try {
      break_down(all[at], *library.file, library.reached, ops);
    } catch (const std::runtime_error& error) {
      all[at].problem = error.what();
    }
  }
  return all;
}

}  // namespace strain::fuzz
