// The pass that takes a batch apart again.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

/// For each line, a number that it shares with the lines that any chain of names ties it to.
std::vector<std::size_t> strand_of_each_line(const Program& program) {
  std::vector<std::size_t> strands(program.size());
  std::iota(strands.begin(), strands.end(), 0);
  std::map<std::string, std::size_t> makers;
  for (std::size_t at = 0; at < program.size(); ++at) {
    std::vector<std::string> names = program[at].operands;
    names.push_back(program[at].out);
    for (const std::string& name : names) {
      if (!makers.contains(name)) continue;
      const std::size_t other = strands[makers.at(name)];
      std::ranges::replace(strands, other, at);
    }
    for (const std::string& name : program[at].results) makers[name] = at;
  }
  return strands;
}

}  // namespace

// Each candidate is one compile of half the strands, and the next is half as large.
void halve_strands(Search& search) {
  for (bool has_shrunk = search.is_slow(); has_shrunk;) {
    const Program program = search.program();
    const std::vector<std::size_t> strands = strand_of_each_line(program);
    std::set<std::size_t> with_ops;
    for (std::size_t at = 0; at < program.size(); ++at) {
      if (role_of(program[at]) == Role::compute) with_ops.insert(strands[at]);
    }
    if (with_ops.size() < 2) return;
    const std::size_t middle = *std::next(with_ops.begin(), std::ssize(with_ops) / 2);
    const auto keeps_half = [&](bool later) {
      Program half;
      for (std::size_t at = 0; at < program.size(); ++at) {
        if ((strands[at] >= middle) == later || role_of(program[at]) == Role::threads)
          half.push_back(program[at]);
      }
      return search.keeps(std::move(half));
    };
    has_shrunk = keeps_half(true) || keeps_half(false);
  }
}

}  // namespace strain::fuzz
