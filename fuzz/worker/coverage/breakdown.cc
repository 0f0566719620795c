#include "fuzz/worker/coverage/breakdown.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "fuzz/worker/coverage/elf_file.h"
#include "fuzz/worker/coverage/symbol_names.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kMostGroups = 400;
constexpr std::size_t kMostKernels = 100;
constexpr std::size_t kMostFunctions = 25;

struct Function {
  ElfFile::Range range;
  bool is_reached;
  std::string_view symbol = {};
  std::string_view group = {};
};

/// A linker keeps each file's code together, so what lies between two of a group is of that group.
void fill_gaps(std::vector<Function>& functions) {
  Function* last = nullptr;
  for (Function& function : functions) {
    if (function.group.empty()) continue;
    if (last != nullptr && last->group == function.group)
      for (; last != &function; ++last) last->group = function.group;
    last = &function;
  }
}

/// `scopes` owns the names of the groups that are not files.
std::vector<Function> functions_of(const ElfFile& file, std::span<const std::uint8_t> reached,
                                   std::unordered_set<std::string>& scopes) {
  std::vector<Function> functions;
  for (const ElfFile::Range& range : file.functions())
    functions.push_back({range, reached[functions.size()] != 0});
  for (const ElfFile::Symbol& symbol : file.symbols()) {
    const auto found = std::ranges::lower_bound(
        functions, symbol.address, {}, [](const Function& each) { return each.range.address; });
    if (found == functions.end() || found->range.address != symbol.address) continue;
    if (found->symbol.empty()) found->symbol = symbol.name;
    if (found->group.empty()) found->group = symbol.file;
  }
  fill_gaps(functions);
  for (Function& function : functions) {
    if (function.group.empty() && !function.symbol.empty())
      function.group = *scopes.insert(scope_of(function.symbol)).first;
  }
  fill_gaps(functions);
  for (Function& function : functions) {
    if (function.group.empty()) function.group = "(no symbol)";
  }
  return functions;
}

using Groups = std::unordered_map<std::string_view, CodeGroup>;

std::vector<CodeGroup> listed(const Groups& by_name) {
  std::vector<CodeGroup> groups;
  for (const auto& [name, group] : by_name) groups.emplace_back(group).name = name;
  std::ranges::sort(groups, [](const CodeGroup& a, const CodeGroup& b) {
    return std::tuple(b.reached > 0, b.unreached_bytes, a.name) <
           std::tuple(a.reached > 0, a.unreached_bytes, b.name);
  });
  if (groups.size() <= kMostGroups) return groups;
  CodeGroup rest{fmt::format("({} more)", groups.size() - kMostGroups + 1)};
  for (; groups.size() >= kMostGroups; groups.pop_back()) {
    rest.reached += groups.back().reached;
    rest.functions += groups.back().functions;
    rest.unreached_bytes += groups.back().unreached_bytes;
  }
  groups.push_back(rest);
  return groups;
}

/// The longest op that is a run of whole words in the identifier, or nothing.
std::string_view op_in(std::string_view identifier, const std::set<std::string_view>& ops) {
  // The standard library has its own sorts and copies.
  if (identifier.starts_with("__")) return {};
  const std::string words = snake_case(identifier) + '_';
  // Programs have no such tensors.
  for (const std::string_view kind : {"sparse_", "nested_", "quantized_", "foreach_"}) {
    if (words.find(kind) != std::string::npos) return {};
  }
  std::string_view longest;
  for (std::size_t start = 0; start < words.size(); start = words.find('_', start) + 1) {
    for (std::size_t end = start; (end = words.find('_', end + 1)) != std::string::npos;) {
      const auto found = ops.find(std::string_view(words).substr(start, end - start));
      if (found != ops.end() && found->size() > longest.size()) longest = *found;
    }
  }
  return longest;
}

/// `left` holds those of the `functions` that may be listed.
std::vector<UnreachedCode> unreached_kernels(const std::vector<Function>& functions,
                                             const std::vector<const Function*>& left,
                                             const std::vector<std::string>& op_names) {
  std::set<std::string_view> ops(op_names.begin(), op_names.end());
  // In a name, this is nearly always the English word.
  ops.erase("to");
  struct Identifier {
    std::string_view op;
    bool is_reached;
  };
  std::unordered_map<std::string_view, Identifier> identifiers;
  // For each op, the files in which a function that names it has been reached.
  std::map<std::string_view, std::set<std::string_view>> homes;
  const auto look_up = [&](std::string_view name, bool is_reached) {
    const auto [entry, is_new] = identifiers.try_emplace(name);
    if (is_new) entry->second = {op_in(name, ops), is_reached};
    return entry->second;
  };
  // "Sum.cpp.AVX2.cpp" and "Sum.cpp.DEFAULT.cpp" are one source file.
  const auto home_of = [](const Function& each) {
    return each.group.substr(0, each.group.find('.'));
  };
  for (const Function& function : functions) {
    if (!function.is_reached) continue;
    for (const std::string_view name : identifiers_in(function.symbol))
      homes[look_up(name, true).op].insert(home_of(function));
  }
  std::map<std::pair<std::string_view, std::string_view>, UnreachedCode> kernels;
  for (const Function* function : left) {
    for (const std::string_view name : identifiers_in(function->symbol)) {
      const auto [op, is_reached] = look_up(name, false);
      if (op.empty() || is_reached) continue;
      // Far from the code that the op has run, its name is most likely part of another op's.
      if (homes.contains(op) && !homes[op].contains(home_of(*function))) continue;
      UnreachedCode& kernel = kernels[{name, function->group}];
      if (kernel.functions++ == 0) kernel.op = op;
      kernel.bytes += function->range.size;
      break;
    }
  }
  // A kernel that is compiled into several files is listed once, with its largest copy.
  std::vector<UnreachedCode> found;
  for (auto& [key, kernel] : kernels) {
    kernel.name = key.first;
    kernel.group = key.second;
    if (found.empty() || found.back().name != kernel.name) found.push_back(kernel);
    if (kernel.bytes > found.back().bytes) found.back() = kernel;
  }
  std::ranges::sort(found, std::greater(), &UnreachedCode::bytes);
  found.resize(std::min(found.size(), kMostKernels));
  return found;
}

/// A function with no symbol goes by its address, and by the nearest symbol before it.
std::string name_of(const Function& function, const std::vector<Function>& functions) {
  if (!function.symbol.empty()) return demangled(function.symbol);
  const Function* named = &function;
  while (named != functions.data() && named->symbol.empty()) --named;
  return fmt::format("{:#x}{}{}", function.range.address, named->symbol.empty() ? "" : ", after ",
                     demangled(named->symbol));
}

std::vector<UnreachedCode> unreached_functions(const std::vector<Function>& functions,
                                               std::vector<const Function*> left) {
  std::unordered_set<std::string> covered;
  for (const Function& function : functions) {
    if (function.is_reached) covered.insert(without_instruction_set(function.symbol));
  }
  std::ranges::sort(left, std::greater(),
                    [](const Function* function) { return function->range.size; });
  std::vector<UnreachedCode> found;
  for (const Function* function : left) {
    if (found.size() == kMostFunctions) break;
    if (function->symbol.empty() ||
        covered.insert(without_instruction_set(function->symbol)).second) {
      found.push_back({name_of(*function, functions), std::string(function->group), "", 1,
                       function->range.size});
    }
  }
  return found;
}

}  // namespace

void break_down(LibraryCoverage& coverage, const ElfFile& file,
                std::span<const std::uint8_t> reached, const std::vector<std::string>& ops) {
  std::unordered_set<std::string> scopes;
  const std::vector<Function> functions = functions_of(file, reached, scopes);
  Groups groups;
  for (const Function& function : functions) {
    CodeGroup& group = groups[function.group];
    ++group.functions;
    function.is_reached ? ++group.reached : group.unreached_bytes += function.range.size;
  }
  std::vector<const Function*> left;
  for (const Function& function : functions) {
    if (!function.is_reached && groups[function.group].reached > 0 &&
        !is_initialiser(function.symbol) && !is_bundled(function.symbol, coverage.name))
      left.push_back(&function);
  }
  coverage.groups = listed(groups);
  coverage.unreached_kernels = unreached_kernels(functions, left, ops);
  coverage.unreached_functions = unreached_functions(functions, std::move(left));
}

}  // namespace strain::fuzz
