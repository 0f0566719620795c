#pragma once

// The executable and the shared libraries that this process has loaded.

#include <memory>
#include <string>
#include <vector>

#include "fuzz/worker/coverage/elf_file.h"

namespace strain::fuzz {

struct Module {
  /// As the loader has it.
  std::string path;
  char* base;
  std::span<const Elf64_Phdr> segments;

  std::string_view name() const;
  /// Whether one segment has all of the range, and has these PF_ flags.
  bool holds(ElfFile::Range range, unsigned flags) const;
  /// It is Strain's own, or the runtime of a language or a sanitizer.
  bool is_runtime() const;
  /// Null if its file cannot be read, or is no longer the one that was loaded.
  std::unique_ptr<ElfFile> open() const;
};

/// The executable comes first.
std::vector<Module> loaded_modules();

/// The paths of the loaded libraries whose file names contain one of the `words`, which have
/// commas between them. With no words, they are `library` and those that it names, or without a
/// `library` those that the executable names. No runtime is among them.
std::vector<std::string> engine_libraries(std::string_view words, const std::string& library);

}  // namespace strain::fuzz
