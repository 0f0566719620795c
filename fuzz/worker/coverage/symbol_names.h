#pragma once

// What the symbol of a function says about it. A large library has too many to demangle them all,
// so these read the mangled form, and may misread an odd one.

#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// The names of the namespaces, classes and functions in it, in order. A name in C is one.
std::vector<std::string_view> identifiers_in(std::string_view symbol);

/// Its two outermost scopes, as "at::native::*", or the first word of a name in C, as "ggml_*".
std::string scope_of(std::string_view symbol);

/// "avg_pool2d_kernel" for "AvgPool2dKernel".
std::string snake_case(std::string_view identifier);

/// The same for the copies of a function that are compiled for different instruction sets.
std::string without_instruction_set(std::string_view symbol);

/// Whether it looks like one that runs as its library is loaded.
bool is_initialiser(std::string_view symbol);

/// Whether it names a library that engines bundle, such as oneDNN, and `library` is another.
bool is_bundled(std::string_view symbol, std::string_view library);

/// As the source spells it, and cut short if it is very long.
std::string demangled(std::string_view symbol);

}  // namespace strain::fuzz
