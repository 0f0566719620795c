#include "fuzz/worker/coverage/symbol_names.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kLongestName = 300;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// Takes "6native" from the front of `rest`. It takes only the digits if they are no such length.
std::string_view take_identifier(std::string_view& rest) {
  std::size_t length = 0;
  for (; !rest.empty() && is_digit(rest[0]); rest.remove_prefix(1))
    length = std::min<std::size_t>(10 * length + (rest[0] - '0'), 1 << 20);
  // A template's number ends in E, and the number of a lambda or an array in an underscore.
  const bool is_number = rest.size() < 2 || length > rest.size() ||
                         (rest[0] == 'E' && !is_lower(rest[1])) || (rest[0] == '_' && length < 4);
  const std::string_view identifier = rest.substr(0, is_number ? 0 : length);
  rest.remove_prefix(identifier.size());
  return identifier;
}

}  // namespace

std::vector<std::string_view> identifiers_in(std::string_view symbol) {
  // A compiler's clones end in ".isra.0" and the like.
  std::string_view rest = symbol.substr(0, symbol.find('.'));
  if (!rest.starts_with("_Z")) return {rest};
  std::vector<std::string_view> found;
  while (!rest.empty()) {
    if (is_digit(rest[0])) {
      if (const std::string_view name = take_identifier(rest); !name.empty()) found.push_back(name);
      continue;
    }
    // "S1A_" and "T0_" refer back to earlier parts, and "Li4" is a number.
    std::size_t end = 1;
    if (rest[0] == 'S' || rest[0] == 'T') {
      while (end < rest.size() && (is_digit(rest[end]) || is_upper(rest[end]))) ++end;
      if (end == rest.size() || rest[end] != '_') end = 1;
    } else if (rest[0] == 'L' && rest.size() > 1 && is_lower(rest[1])) {
      end = std::min(rest.find('E'), rest.size());
    }
    rest.remove_prefix(end);
  }
  return found;
}

std::string scope_of(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) {
    const std::size_t end = symbol.find('_', symbol.find_first_not_of('_'));
    return end == std::string_view::npos ? "(no scope)" : std::string(symbol.substr(0, end)) + "_*";
  }
  std::string_view rest =
      symbol.substr(std::min(symbol.find_first_not_of("_ZNKRO"), symbol.size()));
  if (rest.starts_with('S')) return "std::*";
  std::string scope;
  for (int depth = 0; depth < 2 && !rest.empty() && is_digit(rest[0]); ++depth) {
    const std::string_view name = take_identifier(rest);
    const bool has_member =
        !rest.empty() && (is_digit(rest[0]) || rest[0] == 'C' || rest[0] == 'D' || rest[0] == 'L');
    if (!has_member || name.starts_with("_GLOBAL__N")) break;
    scope.append(name).append("::");
  }
  return scope.empty() ? "(no scope)" : scope + "*";
}

std::string snake_case(std::string_view identifier) {
  std::string words;
  char before = '_';
  for (const char c : identifier) {
    if (is_upper(c) && is_lower(before)) words += '_';
    words += before = c;
  }
  return lower_case(words);
}

std::string without_instruction_set(std::string_view symbol) {
  std::string rest(symbol.substr(0, symbol.find('.')));
  for (const std::string_view scope : {"7DEFAULT", "4AVX2", "6AVX512"}) {
    for (std::size_t at = 0; (at = rest.find(scope, at)) != std::string::npos;)
      rest.erase(at, scope.size());
  }
  return rest;
}

bool is_initialiser(std::string_view symbol) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"_GLOBAL__sub_I", "__static_initialization",
                                              "__cxx_global_var_init", "TORCH_LIBRARY"},
      [&](std::string_view mark) { return symbol.find(mark) != std::string_view::npos; });
}

bool is_bundled(std::string_view symbol, std::string_view library) {
  // A length in front makes it a whole identifier.
  constexpr std::array<std::string_view, 8> kBundled = {"4dnnl", "Xbyak",    "6fbgemm", "6asmjit",
                                                        "xnn_",  "protobuf", "4llvm",   "4mlir"};
  return std::ranges::any_of(kBundled, [&](std::string_view name) {
    return symbol.find(name) != std::string_view::npos &&
           library.find(name.substr(is_digit(name[0]) ? 1 : 0)) == std::string_view::npos;
  });
}

std::string demangled(std::string_view symbol) {
  std::string name(symbol);
  const std::unique_ptr<char, void (*)(void*)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  if (plain) {
    name = plain.get();
  } else if (name.starts_with("_Z")) {
    // The demangler refuses a very long symbol, whose identifiers still say what it is.
    std::vector<std::string_view> identifiers = identifiers_in(symbol);
    std::erase(identifiers, "_GLOBAL__N_1");
    name = joined(identifiers, " ");
  }
  return name.size() > kLongestName ? name.substr(0, kLongestName) + "..." : name;
}

}  // namespace strain::fuzz
