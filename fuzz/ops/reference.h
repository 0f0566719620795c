#pragma once

#include <string>
#include <vector>

namespace strain::fuzz {

/// docs/op-reference.md, for the computing ops that are spelled as in `names`: for each family a
/// heading and a table. Ops with the same signature share a row.
std::string op_reference(const std::vector<std::string>& names);

}  // namespace strain::fuzz
