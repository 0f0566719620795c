#pragma once

// Reads a 64-bit ELF file: its functions, its symbols and what it imports.

#include <elf.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// Addresses are from the library's base. The views that it gives last as long as it does. Every
/// call throws std::runtime_error if the file is malformed.
class ElfFile {
 public:
  struct Range {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
  };
  struct Symbol {
    std::uint64_t address;
    std::uint64_t size;
    std::string_view name;
    /// Its source file, which only a local symbol has.
    std::string_view file;
  };
  /// A slot that the loader fills with the address of a function in another library.
  struct Import {
    std::uint64_t address;
    std::string_view name;
  };

  explicit ElfFile(const std::string& path);
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  /// Of size zero if there is no such section.
  Range section(std::string_view name) const;
  /// The index of the unwind tables, which a stripped file keeps. It differs from build to build.
  std::string_view unwind_index() const;
  /// By address, from that index. The cold parts that a compiler splits off are left out.
  std::vector<Range> functions() const;
  /// The functions that have names, in no order.
  std::vector<Symbol> symbols() const;
  /// The libraries that it names.
  std::vector<std::string_view> needed() const;
  std::vector<Import> imports() const;

 private:
  template <typename Item>
  std::span<const Item> items(std::uint64_t offset, std::uint64_t bytes) const;
  template <typename Item>
  std::span<const Item> items(const Elf64_Shdr& section) const;
  std::span<const Elf64_Shdr> sections() const;
  const Elf64_Shdr& section_at(std::size_t index) const;
  const Elf64_Shdr* find(std::string_view name) const;
  std::string_view contents(std::string_view name) const;
  std::string_view text_at(std::size_t table, std::size_t offset) const;
  void check(bool holds) const;

  std::string path_;
  std::string_view bytes_;
};

/// Where a file's unwind index is.
inline constexpr std::string_view kUnwindIndex = ".eh_frame_hdr";

}  // namespace strain::fuzz
