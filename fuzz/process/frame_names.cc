#include "fuzz/process/frame_names.h"

#include <charconv>
#include <filesystem>
#include <map>

#include "fuzz/program/text.h"
#include "fuzz/worker/coverage/elf_file.h"
#include "fuzz/worker/coverage/symbol_names.h"

namespace strain::fuzz {
namespace {

struct Frame {
  std::size_t line;
  /// Where in the line its name belongs.
  std::size_t column;
};

}  // namespace

std::string with_frame_names(std::string_view log) {
  const std::vector<std::string_view> pieces = split(log, '\n');
  std::vector<std::string> lines(pieces.begin(), pieces.end());
  // By file, and then by address.
  std::map<std::string, std::multimap<std::uint64_t, Frame>> frames;
  for (std::size_t at = 0; at < pieces.size(); ++at) {
    const std::string_view line = pieces[at];
    const std::size_t start = line.find("  (/");
    const std::size_t end = line.find("+0x", start);
    if (!trimmed(line).starts_with('#') || end == std::string_view::npos) continue;
    std::uint64_t address = 0;
    std::from_chars(line.data() + end + 3, line.data() + line.size(), address, 16);
    frames[std::string(line.substr(start + 3, end - start - 3))].emplace(address,
                                                                         Frame{at, start + 1});
  }
  for (auto& [path, unnamed] : frames) {
    if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) continue;
    try {
      const ElfFile file(path);
      for (const ElfFile::Symbol& symbol : file.symbols()) {
        auto frame = unnamed.lower_bound(symbol.address);
        for (; frame != unnamed.end() && frame->first - symbol.address < symbol.size;
             frame = unnamed.erase(frame))
          lines[frame->second.line].insert(frame->second.column, "in " + demangled(symbol.name));
      }
    } catch (const std::runtime_error& error) {
      lines.push_back(std::string("some frames have no names: ") + error.what());
    }
  }
  return joined(lines, "\n");
}

}  // namespace strain::fuzz
