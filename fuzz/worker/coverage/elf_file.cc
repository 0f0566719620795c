#include "fuzz/worker/coverage/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

namespace strain::fuzz {
namespace {

/// Version 1, and then the encodings that every linker uses: offsets and a count of four bytes.
constexpr std::string_view kIndexHeader = "\x01\x1b\x03\x3b";
constexpr std::size_t kIndexEntries = 12;

/// An entry of .eh_frame, as far as the length of its augmentation.
struct [[gnu::packed]] FrameEntry {
  std::uint32_t length;
  std::uint32_t common;
  std::int32_t start;
  std::uint32_t size;
  std::uint8_t augmentation;
};

/// A function begins with no frame. Code that is jumped to from inside one begins by describing it.
bool starts_inside_frame(std::string_view instructions) {
  constexpr char kDefineFrame = 0x0c;
  constexpr char kDefineFrameByExpression = 0x0f;
  return !instructions.empty() && instructions[0] >= kDefineFrame &&
         instructions[0] <= kDefineFrameByExpression;
}

template <typename Value>
Value read_at(std::string_view bytes, std::size_t offset) {
  Value value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace

ElfFile::ElfFile(const std::string& path) : path_(path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status = {};
  void* const memory = file >= 0 && fstat(file, &status) == 0
                           ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                           : MAP_FAILED;
  const int error = errno;
  if (file >= 0) close(file);
  if (memory == MAP_FAILED)
    throw std::system_error(error, std::generic_category(), "cannot read " + path);
  bytes_ = {static_cast<const char*>(memory), static_cast<std::size_t>(status.st_size)};
}

ElfFile::~ElfFile() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

void ElfFile::check(bool holds) const {
  if (!holds) throw std::runtime_error(path_ + " is not a well-formed 64-bit ELF file");
}

template <typename Item>
std::span<const Item> ElfFile::items(std::uint64_t offset, std::uint64_t bytes) const {
  check(offset <= bytes_.size() && bytes <= bytes_.size() - offset && offset % alignof(Item) == 0);
  return {reinterpret_cast<const Item*>(bytes_.data() + offset), bytes / sizeof(Item)};
}

template <typename Item>
std::span<const Item> ElfFile::items(const Elf64_Shdr& section) const {
  return items<Item>(section.sh_offset, section.sh_size);
}

std::span<const Elf64_Shdr> ElfFile::sections() const {
  const Elf64_Ehdr& header = items<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
  check(bytes_.starts_with(ELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64);
  return items<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
}

const Elf64_Shdr& ElfFile::section_at(std::size_t index) const {
  check(index < sections().size());
  return sections()[index];
}

std::string_view ElfFile::text_at(std::size_t table, std::size_t offset) const {
  const std::span<const char> texts = items<char>(section_at(table));
  check(offset < texts.size());
  return {texts.data() + offset, strnlen(texts.data() + offset, texts.size() - offset)};
}

const Elf64_Shdr* ElfFile::find(std::string_view name) const {
  for (const Elf64_Shdr& section : sections()) {
    if (text_at(read_at<Elf64_Ehdr>(bytes_, 0).e_shstrndx, section.sh_name) == name)
      return &section;
  }
  return nullptr;
}

ElfFile::Range ElfFile::section(std::string_view name) const {
  const Elf64_Shdr* found = find(name);
  return found != nullptr ? Range{found->sh_addr, found->sh_size} : Range();
}

std::string_view ElfFile::contents(std::string_view name) const {
  const Elf64_Shdr* found = find(name);
  if (found == nullptr) return {};
  const std::span<const char> bytes = items<char>(*found);
  return {bytes.data(), bytes.size()};
}

std::string_view ElfFile::unwind_index() const { return contents(kUnwindIndex); }

std::vector<ElfFile::Range> ElfFile::functions() const {
  const std::string_view index = unwind_index();
  const std::string_view frames = contents(".eh_frame");
  std::vector<Range> found;
  if (!index.starts_with(kIndexHeader)) return found;
  const std::uint64_t index_address = section(kUnwindIndex).address;
  const std::uint64_t frames_address = section(".eh_frame").address;
  std::vector<Range> code;
  for (const Elf64_Shdr& each : sections()) {
    const std::string_view name = text_at(read_at<Elf64_Ehdr>(bytes_, 0).e_shstrndx, each.sh_name);
    if ((each.sh_flags & SHF_EXECINSTR) != 0 && !name.starts_with(".plt"))
      code.push_back({each.sh_addr, each.sh_size});
  }
  for (std::size_t at = kIndexEntries; at + 8 <= index.size(); at += 8) {
    const std::uint64_t start = index_address + read_at<std::int32_t>(index, at);
    const std::uint64_t place = index_address + read_at<std::int32_t>(index, at + 4);
    const std::uint64_t offset = place - frames_address;
    // The last entry may be too short to have an augmentation, and a linker may leave padding.
    if (offset > frames.size() || frames.size() - offset < sizeof(FrameEntry)) continue;
    const auto entry = read_at<FrameEntry>(frames, offset);
    // An entry in another encoding does not repeat the start that the index gives.
    if (place + offsetof(FrameEntry, start) + entry.start != start || entry.size == 0) continue;
    const std::string_view whole = frames.substr(offset, sizeof entry.length + entry.length);
    const std::size_t head = std::min(sizeof entry + entry.augmentation, whole.size());
    bool is_code = false;
    for (const Range& each : code) is_code = is_code || start - each.address < each.size;
    if (is_code && !starts_inside_frame(whole.substr(head)) &&
        (found.empty() || start > found.back().address))
      found.push_back({start, entry.size});
  }
  return found;
}

std::vector<ElfFile::Symbol> ElfFile::symbols() const {
  const Elf64_Shdr* table = find(".symtab");
  if (table == nullptr) table = find(".dynsym");
  std::vector<Symbol> found;
  if (table == nullptr) return found;
  std::string_view file;
  for (const Elf64_Sym& symbol : items<Elf64_Sym>(*table)) {
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_FILE) file = text_at(table->sh_link, symbol.st_name);
    if (type != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    found.push_back({symbol.st_value, symbol.st_size, text_at(table->sh_link, symbol.st_name),
                     ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? file : ""});
  }
  return found;
}

std::vector<std::string_view> ElfFile::needed() const {
  std::vector<std::string_view> names;
  const Elf64_Shdr* table = find(".dynamic");
  if (table == nullptr) return names;
  for (const Elf64_Dyn& entry : items<Elf64_Dyn>(*table)) {
    if (entry.d_tag == DT_NEEDED) names.push_back(text_at(table->sh_link, entry.d_un.d_val));
  }
  return names;
}

std::vector<ElfFile::Import> ElfFile::imports() const {
  std::vector<Import> found;
  for (const Elf64_Shdr& table : sections()) {
    if (table.sh_type != SHT_RELA || (table.sh_flags & SHF_ALLOC) == 0) continue;
    const Elf64_Shdr& names = section_at(table.sh_link);
    const std::span<const Elf64_Sym> symbols = items<Elf64_Sym>(names);
    for (const Elf64_Rela& entry : items<Elf64_Rela>(table)) {
      const auto type = ELF64_R_TYPE(entry.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      check(ELF64_R_SYM(entry.r_info) < symbols.size());
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(entry.r_info)];
      if (symbol.st_shndx == SHN_UNDEF)
        found.push_back({entry.r_offset, text_at(names.sh_link, symbol.st_name)});
    }
  }
  return found;
}

}  // namespace strain::fuzz
