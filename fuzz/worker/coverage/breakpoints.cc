#include "fuzz/worker/coverage/breakpoints.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

#include "fuzz/worker/coverage/trap_signal.h"

namespace strain::fuzz {
namespace {

constexpr char kBreakpoint = '\xcc';
/// Changes that are closer than a page are written together, up to this many bytes.
constexpr std::size_t kPage = 4096;
constexpr std::size_t kLongestWrite = 1 << 18;

/// It is never freed, and once it is published nothing changes that the handler reads.
struct Watched {
  char* base;
  std::vector<std::uint32_t> starts;
  std::vector<std::uint32_t> sizes;
  /// The first byte of each function.
  std::vector<char> originals;
  std::vector<bool> is_set;
  std::uint8_t* entered;
  std::uint8_t* reached;
  const SharedSearch& search;
  Watched* next;
  bool is_writable = false;
};

std::atomic<Watched*> watched = nullptr;
std::atomic<std::uint64_t> new_functions = 0;
/// The code of the functions that have been entered lately. A handler may not allocate.
std::array<std::string_view, 4096> latest;
std::atomic<std::size_t> latest_count = 0;

/// Safe in a signal handler. The file is opened each time, since a fork would otherwise write to
/// its parent, and by system calls, since the C library's can cancel a thread.
bool overwrite(const char* place, const void* bytes, std::size_t size) {
  const long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
  if (file < 0) return false;
  const long written = syscall(SYS_pwrite64, file, bytes, size, place);
  const int error = written < 0 ? errno : EIO;
  syscall(SYS_close, file);
  errno = error;
  return written == static_cast<long>(size);
}

void overwrite_or_throw(const char* place, const void* bytes, std::size_t size) {
  if (!overwrite(place, bytes, size))
    throw std::system_error(errno, std::generic_category(), "cannot write through /proc/self/mem");
}

bool on_breakpoint([[maybe_unused]] ucontext_t& context) {
#ifdef __x86_64__
  greg_t& next_instruction = context.uc_mcontext.gregs[REG_RIP];
  for (const Watched* library = watched; library != nullptr; library = library->next) {
    const std::uint64_t offset = next_instruction - 1 - reinterpret_cast<greg_t>(library->base);
    const auto found = std::ranges::lower_bound(library->starts, offset);
    if (found == library->starts.end() || *found != offset) continue;
    const std::size_t index = found - library->starts.begin();
    if (std::atomic_ref(library->reached[index]).exchange(1) == 0) ++new_functions;
    if (std::atomic_ref(library->entered[index]).exchange(1) == 0)
      latest[latest_count++ % latest.size()] = {library->base + offset, library->sizes[index]};
    // Several threads may be here for one breakpoint, and they all write the same byte.
    if (library->originals[index] == kBreakpoint ||
        !overwrite(library->base + offset, &library->originals[index], 1))
      return false;
    --next_instruction;
    return true;
  }
#endif
  return false;
}

/// Leaves a breakpoint at just the functions that should have one.
void update(Watched& library) {
  const bool is_wanted = library.search.library_count.get() != 0;
  std::string bytes;
  std::size_t start = 0;
  const auto flush = [&] {
    if (!bytes.empty()) overwrite_or_throw(library.base + start, bytes.data(), bytes.size());
    bytes.clear();
  };
  for (std::size_t index = 0; index < library.starts.size(); ++index) {
    const bool wants = is_wanted && library.entered[index] == 0;
    if (wants == library.is_set[index]) continue;
    const std::size_t at = library.starts[index];
    if (at - start - bytes.size() >= kPage || bytes.size() >= kLongestWrite) flush();
    if (bytes.empty()) start = at;
    bytes.append(library.base + start + bytes.size(), library.base + at);
    bytes += wants ? kBreakpoint : library.originals[index];
    library.is_set[index] = wants;
  }
  flush();
}

void watch(SharedSearch& search, const SharedSearch::Library& entry, const Module& module,
           const ElfFile* file) {
  const auto functions = file != nullptr ? file->functions() : std::vector<ElfFile::Range>();
  if (functions.size() != entry.functions)
    throw std::runtime_error("its file has changed since the campaign began");
  auto library = std::make_unique<Watched>(Watched{module.base,
                                                   {},
                                                   {},
                                                   {},
                                                   std::vector<bool>(functions.size()),
                                                   &search.entered.at(entry.first_function),
                                                   &search.reached.at(entry.first_function),
                                                   search,
                                                   watched});
  for (const ElfFile::Range& function : functions) {
    if (function.address > UINT32_MAX || !module.holds(function, PF_R | PF_X))
      throw std::runtime_error("its unwind tables list a function outside its code");
    library->starts.push_back(function.address);
    library->sizes.push_back(function.size);
    library->originals.push_back(module.base[function.address]);
  }
  handle_traps(on_breakpoint);
  watched = library.release();
  update(*watched);
  watched.load()->is_writable = true;
}

void keep_from_trap_signal(const Module& module, const ElfFile& file) {
  for (const auto& [address, name] : file.imports()) {
    const void* const stand_in = stand_in_for(name);
    if (stand_in == nullptr || !module.holds({address, sizeof stand_in}, PF_W)) continue;
    handle_traps(on_breakpoint);
    overwrite_or_throw(module.base + address, static_cast<const void*>(&stand_in), sizeof stand_in);
  }
}

}  // namespace

void set_breakpoints(SharedSearch& search, const Module& module, const ElfFile* file) {
  const auto entries = std::span(search.libraries).first(search.library_count.get());
  if (entries.empty() || module.is_runtime()) return;
  const auto entry = std::ranges::find(
      entries, module.path, [](const SharedSearch::Library& each) { return each.path.get(); });
  try {
    if (file != nullptr) keep_from_trap_signal(module, *file);
    if (entry != entries.end()) watch(search, *entry, module, file);
  } catch (const std::runtime_error& error) {
    (entry != entries.end() ? *entry : entries[0]).problem.set(error.what());
  }
}

void lift_reached_breakpoints() {
  for (Watched* library = watched; library != nullptr; library = library->next) {
    if (library->is_writable) update(*library);
  }
}

std::uint64_t take_new_functions(std::vector<std::string_view>& code) {
  code.insert(code.end(), latest.begin(),
              latest.begin() + std::min(latest_count.exchange(0), latest.size()));
  return new_functions.exchange(0);
}

bool were_breakpoints_handled() { return watched == nullptr || handle_traps(on_breakpoint); }

}  // namespace strain::fuzz
