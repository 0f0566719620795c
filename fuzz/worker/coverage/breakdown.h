#pragma once

// From the functions that a campaign has entered to a report on a library.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace strain::fuzz {

/// The functions of one source file or, where the symbols name none, of one scope.
struct CodeGroup {
  std::string name;
  std::uint64_t reached = 0;
  std::uint64_t functions = 0;
  std::uint64_t unreached_bytes = 0;
};

/// A function, or a kernel: all the functions whose symbols share a name that has an op in it, such
/// as the instances of a template and their lambdas.
struct UnreachedCode {
  std::string name;
  std::string group;
  std::string op = {};
  std::uint64_t functions = 0;
  std::uint64_t bytes = 0;
};

struct LibraryCoverage {
  std::string name;
  std::uint64_t reached = 0;
  std::uint64_t functions = 0;
  /// Why the count is missing or too low, if it is.
  std::string problem = {};
  /// Those that were entered come first, and then those with the most code left.
  std::vector<CodeGroup> groups = {};
  /// The largest first. Both leave out the groups that were never entered, which are mostly for
  /// other processors and devices, and the libraries that engines bundle.
  std::vector<UnreachedCode> unreached_kernels = {};
  std::vector<UnreachedCode> unreached_functions = {};
};

class ElfFile;

/// Fills in the three lists. `reached` has a byte for each of the file's functions.
void break_down(LibraryCoverage& coverage, const ElfFile& file,
                std::span<const std::uint8_t> reached, const std::vector<std::string>& ops);

}  // namespace strain::fuzz
