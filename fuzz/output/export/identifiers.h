#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace strain::fuzz::exporting {

/// Turns the names of a program's tensors into identifiers for both C++ and Python. Each is of
/// lower-case letters and digits, which leaves all other names to helpers and engines.
class Identifiers {
 public:
  /// One that has not been given yet, as near to `name` as may be.
  std::string fresh(std::string_view name);

 private:
  std::set<std::string> given_;
  /// For each name without its number, the last number that was tried.
  std::map<std::string, int> numbers_;
};

}  // namespace strain::fuzz::exporting
