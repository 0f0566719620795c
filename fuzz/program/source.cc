// Attributes as source text in C++ and in Python.

#include <fmt/format.h>

#include <cmath>

#include "strain/fuzz/spelling.h"

namespace strain::fuzz {

std::string source_of(const Scalar& value, Dialect dialect) {
  const bool is_python = dialect == Dialect::python;
  if (const bool* flag = std::get_if<bool>(&value))
    return is_python ? (*flag ? "True" : "False") : (*flag ? "true" : "false");
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    if (is_python || (*integer != INT64_MIN && *integer != INT64_MAX))
      return std::to_string(*integer);
    return *integer < 0 ? "INT64_MIN" : "INT64_MAX";
  }
  const double real = std::get<double>(value);
  if (std::isnan(real)) return is_python ? R"(float("nan"))" : "NAN";
  if (std::isinf(real) && !is_python) return real < 0 ? "-INFINITY" : "INFINITY";
  const std::string text = fmt::to_string(real);
  if (std::isinf(real)) return "float(\"" + text + "\")";
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string source_of(const Ints& integers, Dialect dialect) {
  std::string items;
  for (const std::int64_t integer : integers)
    items += (items.empty() ? "" : ", ") + source_of(Scalar(integer), dialect);
  return dialect == Dialect::python ? "[" + items + "]" : "{" + items + "}";
}

}  // namespace strain::fuzz
