#include "fuzz/worker/coverage/modules.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kExecutable = "/proc/self/exe";

/// How their file names start.
constexpr std::array<std::string_view, 19> kRuntimes = {
    "ld-linux", "linux-vdso", "libc.so",     "libm.so",          "libmvec.",
    "libdl.",   "librt.",     "libpthread",  "libresolv",        "libstdc++",
    "libc++",   "libgcc_s",   "libunwind",   "libgomp",          "libomp",
    "libiomp",  "libfmt.",    "libclang_rt", "libstrain_preload"};

}  // namespace

std::string_view Module::name() const { return std::string_view(path).substr(path.rfind('/') + 1); }

bool Module::holds(ElfFile::Range range, unsigned flags) const {
  return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags &&
           range.address >= segment.p_vaddr && range.size <= segment.p_memsz &&
           range.address - segment.p_vaddr <= segment.p_memsz - range.size;
  });
}

bool Module::is_runtime() const {
  const auto own = reinterpret_cast<std::uintptr_t>(&kRuntimes);
  return holds({own - reinterpret_cast<std::uintptr_t>(base), 1}, PF_R) ||
         std::ranges::any_of(kRuntimes,
                             [&](std::string_view start) { return name().starts_with(start); });
}

std::unique_ptr<ElfFile> Module::open() const try {
  auto file = std::make_unique<ElfFile>(path);
  const ElfFile::Range index = file->section(kUnwindIndex);
  const bool is_same = index.size == 0 ||
                       (holds(index, PF_R) &&
                        file->unwind_index() == std::string_view(base + index.address, index.size));
  return is_same ? std::move(file) : nullptr;
} catch (const std::runtime_error&) {
  return nullptr;
}

std::vector<Module> loaded_modules() {
  std::vector<Module> modules;
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    static_cast<std::vector<Module>*>(list)->push_back(
        {*info->dlpi_name == '\0' ? std::string(kExecutable) : info->dlpi_name,
         reinterpret_cast<char*>(info->dlpi_addr),  // NOLINT(performance-no-int-to-ptr)
         {info->dlpi_phdr, info->dlpi_phnum}});
    return 0;
  };
  dl_iterate_phdr(add, &modules);
  return modules;
}

std::vector<std::string> engine_libraries(std::string_view words, const std::string& library) {
  const std::vector<Module> modules = loaded_modules();
  const std::string root =
      library.empty() ? std::string(kExecutable) : std::filesystem::canonical(library).string();
  const ElfFile file(root);
  const std::vector<std::string_view> needed = file.needed();
  std::vector<std::string> paths;
  for (const Module& module : std::span(modules).subspan(1)) {
    const auto is_in_name = [&](std::string_view word) {
      return !word.empty() && module.name().find(word) != std::string_view::npos;
    };
    const bool is_wanted =
        words.empty() ? module.path == root || std::ranges::count(needed, module.name()) > 0
                      : std::ranges::any_of(split(words, ','), is_in_name);
    if (is_wanted && !module.is_runtime()) paths.push_back(module.path);
  }
  return paths;
}

}  // namespace strain::fuzz
