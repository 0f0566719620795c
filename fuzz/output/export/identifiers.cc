#include "fuzz/output/export/identifiers.h"

#include <cctype>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

/// Keywords, macros, and the one-word names that reproducers use, each between spaces.
constexpr std::string_view kReserved =
    // C++.
    " alignas alignof and asm auto bitand bitor bool break case catch char class compl concept"
    " const consteval constexpr constinit continue decltype default delete do double else enum"
    " explicit export extern false float for friend goto if import inline int long module mutable"
    " namespace new noexcept not nullptr operator or private protected public register requires"
    " return short signed sizeof static struct switch template this throw true try typedef typeid"
    " typename typeof union unsigned using virtual void volatile while xor"
    " assert errno i386 linux stderr stdin stdout unix alarm exit main mallopt setenv std testing"
    // Python.
    " as async await def del elif except finally from global in is lambda nonlocal pass raise with"
    " yield abs all any bytes enumerate len list map max min ord print range set slice sorted str"
    " sum tuple type zip array copy ctypes math mmap os resource signal sys threading time"
    // Engines.
    " at c10 jax jnp lax mlx mx np onnx op ort strain torch xt backend ctx device error graph "
    "pool ";

}  // namespace

std::string Identifiers::fresh(std::string_view name) {
  std::string base;
  for (const char c : lower_case(name)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) base += c;
  }
  if (base.empty() || std::isdigit(static_cast<unsigned char>(base[0])) != 0) base.insert(0, "t");
  const char* const gap = std::isdigit(static_cast<unsigned char>(base.back())) != 0 ? "v" : "";
  std::string id = base;
  while (kReserved.find(" " + id + " ") != std::string_view::npos || !given_.insert(id).second)
    id = base + gap + std::to_string(++numbers_.try_emplace(base, 1).first->second);
  return id;
}

}  // namespace strain::fuzz::exporting
