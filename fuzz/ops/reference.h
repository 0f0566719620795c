#pragma once

#include <string>

namespace strain::fuzz {

/// The manual's list of the computing ops, in Markdown: for each family a heading of the third
/// level and a table. Ops with the same signature share a row.
std::string op_reference();

}  // namespace strain::fuzz
