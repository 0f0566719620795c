#include "sanitizers/run/preload/device/static_runtime.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

using Section = ElfW(Shdr);
using Symbol = ElfW(Sym);

/// NVIDIA's libraries hold a runtime each, for memory of their own.
constexpr std::array kLibrariesOfNvidia = {
    "libcuda",   "libcublas",   "libcudnn",    "libcudss",    "libcufft", "libcufile", "libcupti",
    "libcurand", "libcusolver", "libcusparse", "libcutensor", "libnccl",  "libnpp",    "libnv"};
/// The static runtime's name for its shared memory, which survives strip and --gc-sections.
constexpr const char* kMark = "/cudart.shm.";
/// A larger table takes too long to read at every start.
constexpr std::size_t kMostSymbols = 200'000;

constinit std::array<std::atomic<std::uint64_t>, 4096> files_seen = {};

class ElfFile {
 public:
  explicit ElfFile(const char* path) {
    const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const long size = syscall(SYS_lseek, file, 0L, SEEK_END);
    const long start = syscall(SYS_mmap, 0L, size, long{PROT_READ}, long{MAP_PRIVATE}, file, 0L);
    syscall(SYS_close, file);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (start != -1) bytes_ = {reinterpret_cast<char*>(start), static_cast<std::size_t>(size)};
    for (const auto& header : items<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr))))
      sections_ = items<Section>(header.e_shoff, header.e_shnum * sizeof(Section));
  }
  ~ElfFile() {
    if (!bytes_.empty()) unmap_pages(bytes_.data(), bytes_.size());
  }
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  bool defines(ElfW(Word) table, const char* name) const { return has_symbol(table, name, true); }
  bool imports(const char* name) const { return has_symbol(SHT_DYNSYM, name, false); }

  bool has_constant(const char* text) const {
    for (const Section& section : sections_) {
      // Constants are in small sections, next to which a device's code may take a gigabyte.
      if (section.sh_type != SHT_PROGBITS || section.sh_size > (64 << 20) ||
          (section.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) != SHF_ALLOC) {
        continue;
      }
      const std::span<const char> data = items<char>(section.sh_offset, section.sh_size);
      for (std::size_t at = 0; at + kLongestName < data.size(); ++at)
        if (starts_with(&data[at], text)) return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kLongestName = 16;

  template <typename Item>
  std::span<const Item> items(std::size_t offset, std::size_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) return {};
    return {reinterpret_cast<const Item*>(bytes_.data() + offset), size / sizeof(Item)};
  }

  bool has_symbol(ElfW(Word) table, const char* name, bool is_defined) const {
    for (const Section& section : sections_) {
      if (section.sh_type != table || section.sh_link >= sections_.size()) continue;
      const Section& strings = sections_[section.sh_link];
      const auto symbols = items<Symbol>(section.sh_offset, section.sh_size);
      if (is_defined && symbols.size() > kMostSymbols) continue;
      for (const Symbol& symbol : symbols) {
        if ((symbol.st_shndx != SHN_UNDEF) != is_defined) continue;
        const auto text = items<char>(strings.sh_offset + symbol.st_name, kLongestName);
        if (!text.empty() && is_same(name, text.data())) return true;
      }
    }
    return false;
  }

  std::span<char> bytes_;
  std::span<const Section> sections_;
};

enum class Runtime : std::uint8_t {
  none,
  /// NVIDIA's own code, which shows when it is used.
  marked,
  /// Known by its symbols alone.
  named
};

Runtime static_runtime_in(const char* path, bool is_executable) {
  const auto is_its_name = [&](const char* name) { return starts_with(file_name(path), name); };
  if (!is_executable && std::ranges::any_of(kLibrariesOfNvidia, is_its_name)) return Runtime::none;
  const ElfFile file(path);
  // The imports spare nearly every file the search.
  const bool is_marked =
      file.imports("dlvsym") && file.imports("shm_open") && file.has_constant(kMark);
  if (!is_marked && !file.defines(SHT_SYMTAB, "cudaMalloc")) return Runtime::none;
  // What a library exports can be interposed, whatever its name.
  if (!is_executable && file.defines(SHT_DYNSYM, "cudaMalloc")) return Runtime::none;
  return is_marked ? Runtime::marked : Runtime::named;
}

/// Python's package cuda.bindings, which PyTorch imports and no user can link another way.
bool is_nvidias_binding(const char* path) {
  for (const char* at = path; *at != 0; ++at)
    if (starts_with(at, "/cuda/bindings/")) return true;
  return false;
}

void tell_of(const char* loaders_path, bool may_be_used) {
  char path[512];
  copy_text(loaders_path, path);
  if (!may_be_used) {
    note(Checker::device, "%s has a static CUDA runtime, which is not checked", path);
  } else if (is_nvidias_binding(path)) {
    sees_in_part(Checker::device, "the calls through cuda.bindings.runtime cannot be seen");
  } else {
    cannot_see(Checker::device,
               "%s has a static CUDA runtime, whose calls cannot be seen; link it with "
               "`nvcc -cudart shared`, or with CUDA::cudart in CMake",
               path);
  }
}

int visit(dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
  const Code code = locate(object->dlpi_phdr);
  if (code.is_own || code.path == nullptr) return 0;
  const std::uint64_t key = hash_of(code.path);
  if (files_seen[key % files_seen.size()].exchange(key) == key) return 0;
  const bool is_executable = object->dlpi_name[0] == 0;
  const Runtime runtime = static_runtime_in(code.path, is_executable);
  if (runtime == Runtime::none) return 0;
  tell_of(code.path,
          is_executable || (runtime == Runtime::named && !is_nvidias_binding(code.path)));
  return 0;
}

// Twice, since the program may load a library later, and may never reach its exit.
[[gnu::constructor, gnu::destructor]] void look_at_start_and_exit() {
  if (!is_on(Checker::device)) return;
  const Guard guard;
  look_for_static_runtimes();
}

}  // namespace

void look_for_static_runtimes() { dl_iterate_phdr(visit, nullptr); }

void note_opening_of_driver() {
  const Stack* stack = capture_stack();
  if (stack == nullptr) return cannot_see(Checker::device, "the checker ran out of memory");
  // The caller is in the first file on the stack, or behind a sanitizer in the second.
  const char* last = nullptr;
  int files = 0;
  for (const std::uintptr_t frame : stack->frames) {
    const Code code = locate_call(frame);
    if (code.is_own || code.path == nullptr || code.path == last) continue;
    last = code.path;
    if (static_runtime_in(code.path, false) != Runtime::none) return tell_of(code.path, true);
    if (++files == 2) return;
  }
}

}  // namespace strain::preload::device
