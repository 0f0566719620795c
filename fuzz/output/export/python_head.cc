#include "fuzz/output/export/python_head.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

struct Block {
  std::string_view text;
  /// What it defines, until it is known to be needed.
  std::string name;
};

std::vector<Block> blocks_of(std::string_view head) {
  constexpr std::string_view kGap = "\n\n\n";
  std::vector<Block> blocks;
  for (std::size_t start = 0; start < head.size();) {
    const std::size_t end = std::min(head.find(kGap, start), head.size());
    const std::string_view text = head.substr(start, end - start);
    const bool defines = text.starts_with("def ") || text.starts_with("class ");
    const std::string_view rest = text.substr(text.find(' ') + 1);
    blocks.push_back({text, std::string(defines ? rest.substr(0, rest.find_first_of("(:")) : "")});
    start = end + kGap.size();
  }
  return blocks;
}

/// As a name of its own, and not as a part of one or an attribute.
bool mentions(std::string_view text, std::string_view name) {
  const auto continues = [](char c) {
    return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0;
  };
  for (std::size_t at = 0; (at = text.find(name, at)) != std::string_view::npos; ++at) {
    const std::size_t end = at + name.size();
    if ((at == 0 || (!continues(text[at - 1]) && text[at - 1] != '.')) &&
        (end == text.size() || !continues(text[end])))
      return true;
  }
  return false;
}

}  // namespace

std::string needed_part_of(std::string_view head, std::string_view body) {
  std::vector<Block> blocks = blocks_of(head);
  std::vector<std::string_view> unread = {body};
  for (const Block& block : blocks) {
    if (block.name.empty()) unread.push_back(block.text);
  }
  while (!unread.empty()) {
    const std::string_view text = unread.back();
    unread.pop_back();
    for (Block& block : blocks) {
      if (block.name.empty() || !mentions(text, block.name)) continue;
      block.name.clear();
      unread.push_back(block.text);
    }
  }
  std::vector<std::string_view> kept;
  for (const Block& block : blocks) {
    if (block.name.empty()) kept.push_back(block.text);
  }
  return joined(kept, "\n\n\n");
}

}  // namespace strain::fuzz::exporting
