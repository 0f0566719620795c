#include "fuzz/output/export/literals.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

constexpr std::size_t kShortList = 8;
constexpr std::size_t kPlainList = 128;
constexpr std::size_t kLongestList = 1024;
constexpr std::size_t kMostRuns = 64;
constexpr std::size_t kLongestString = 32 << 20;
constexpr std::size_t kRow = 88;
/// The characters from '0' to 'Z' stand for the values of a palette.
constexpr std::size_t kMostLetters = 'Z' - '0' + 1;

constexpr std::string_view kRunsInCpp = R"(
// Each run is a count and a value.
template <typename T>
std::vector<T> from_runs(const std::vector<std::pair<size_t, T>>& runs) {
  std::vector<T> values;
  for (const auto& run : runs) values.insert(values.end(), run.first, run.second);
  return values;
})";

constexpr std::string_view kCountingInCpp = R"(
template <typename T>
std::vector<T> counting_to(size_t end) {
  std::vector<T> values(end);
  for (size_t i = 0; i < end; ++i) values[i] = static_cast<T>(i);
  return values;
})";

constexpr std::string_view kLettersInCpp = R"(
// The character '0' stands for the first value of the palette, and so on.
template <typename T>
std::vector<T> from_letters(const std::vector<T>& palette, const char* letters) {
  std::vector<T> values;
  while (*letters != 0) values.push_back(palette[*letters++ - '0']);
  return values;
})";

constexpr std::string_view kHexInCpp = R"(
template <typename T>
std::vector<T> from_hex(const std::string& hex) {
  std::vector<T> values(hex.size() / 2 / sizeof(T));
  auto* bytes = reinterpret_cast<unsigned char*>(values.data());
  for (size_t i = 0; i < hex.size(); i += 2) *bytes++ = std::stoi(hex.substr(i, 2), nullptr, 16);
  return values;
})";

std::string with_point(const std::string& text) {
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string not_finite(Real value, Code& code) {
  code.include(code.is_python() ? "math" : "<cmath>");
  if (std::isnan(value)) return code.is_python() ? "math.nan" : "NAN";
  return std::string(value < 0 ? "-" : "") + (code.is_python() ? "math.inf" : "INFINITY");
}

/// An element that the engine will round to `dtype`, so that Python needs fewer digits.
std::string datum(Real value, DType dtype, Code& code) {
  std::string exact = literal(value, dtype, code);
  if (!code.is_python() || !is_floating(dtype) || !std::isfinite(value)) return exact;
  const std::string brief = with_point(print_real(value, dtype));
  const double read = std::strtod(brief.c_str(), nullptr);
  const bool holds = rounded(read, dtype) == value && std::fabs(read) <= format_of(dtype).max;
  return holds && brief.size() < exact.size() ? brief : exact;
}

std::string bracketed(const std::vector<std::string>& items, const Code& code) {
  return (code.is_python() ? "[" : "{") + joined(items, ", ") + (code.is_python() ? "]" : "}");
}

std::string listed(const std::vector<Real>& values, DType dtype, Code& code) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const Real value : values) items.push_back(datum(value, dtype, code));
  return bracketed(items, code);
}

/// Adjacent string literals, one on each line.
std::string in_rows(std::string_view text) {
  if (text.size() > kLongestString)
    throw std::runtime_error("a tensor's data is too long for a source file; reduce it first");
  std::string rows;
  for (std::size_t at = 0; at < text.size(); at += kRow)
    rows += "\n    " + quoted(text.substr(at, kRow));
  return rows;
}

std::optional<std::string> as_runs(const std::vector<Real>& values, DType dtype, Code& code) {
  std::vector<std::pair<std::size_t, Real>> runs;
  for (const Real value : values) {
    if (runs.empty() || !is_same(runs.back().second, value)) runs.emplace_back(0, value);
    ++runs.back().first;
    if (runs.size() > std::min(kMostRuns, values.size() / kShortList)) return std::nullopt;
  }
  if (runs.size() > 1 && values.size() <= kPlainList) return std::nullopt;
  std::vector<std::string> items;
  for (const auto& [count, value] : runs) {
    const std::string text = datum(value, dtype, code);
    if (runs.size() == 1 && !code.is_python())
      return fmt::format("std::vector<{}>({}, {})", holder_of(dtype), count, text);
    items.push_back(code.is_python() ? fmt::format("[{}] * {}", text, count)
                                     : fmt::format("{{{}, {}}}", count, text));
  }
  if (code.is_python()) return joined(items, " + ");
  code.define(kRunsInCpp);
  return fmt::format("from_runs<{}>({})", holder_of(dtype), bracketed(items, code));
}

std::optional<std::string> as_counting(const std::vector<Real>& values, DType dtype, Code& code) {
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (!is_same(values[at], static_cast<Real>(at))) return std::nullopt;
  }
  if (code.is_python()) return fmt::format("list(range({}))", values.size());
  code.define(kCountingInCpp);
  return fmt::format("counting_to<{}>({})", holder_of(dtype), values.size());
}

std::optional<std::string> as_letters(const std::vector<Real>& values, DType dtype, Code& code) {
  std::vector<Real> palette;
  std::string letters;
  for (const Real value : values) {
    const auto found = std::ranges::find_if(palette, [&](Real x) { return is_same(x, value); });
    letters += static_cast<char>('0' + (found - palette.begin()));
    if (found == palette.end()) palette.push_back(value);
    if (palette.size() > kMostLetters) return std::nullopt;
  }
  if (code.is_python()) {
    return fmt::format("[{}[ord(_) - ord(\"0\")] for _ in{}]", listed(palette, dtype, code),
                       in_rows(letters));
  }
  code.define(kLettersInCpp);
  return fmt::format("from_letters<{}>({},{})", holder_of(dtype), listed(palette, dtype, code),
                     in_rows(letters));
}

std::string as_hex(const std::vector<Real>& values, DType dtype, Code& code) {
  const DType held = is_below_f32(dtype) ? DType::f32 : dtype;
  std::vector<std::byte> bytes(values.size() * format_of(held).bytes);
  for (std::int64_t at = 0; at < std::ssize(values); ++at)
    store(values[at], bytes.data(), at, held);
  std::string hex;
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const std::byte byte : bytes) {
    hex += kDigits[std::to_integer<std::size_t>(byte) / 16];
    hex += kDigits[std::to_integer<std::size_t>(byte) % 16];
  }
  if (code.is_python()) {
    constexpr std::string_view kTypeCodes = "fffdiqBBbhff";
    code.include("array");
    return fmt::format("array.array(\"{}\", bytes.fromhex({})).tolist()",
                       kTypeCodes[static_cast<std::size_t>(dtype)], in_rows(hex));
  }
  code.include("<string>");
  code.define(kHexInCpp);
  return fmt::format("from_hex<{}>({})", holder_of(dtype), in_rows(hex));
}

}  // namespace

std::string_view holder_of(DType dtype) {
  constexpr std::array<std::string_view, kDTypes.size()> kHolders = {
      "float",   "float",   "float",  "double",  "int32_t", "int64_t",
      "uint8_t", "uint8_t", "int8_t", "int16_t", "float",   "float"};
  return kHolders[static_cast<std::size_t>(dtype)];
}

std::string_view reading_of(DType dtype) {
  return is_floating(dtype) ? holder_of(dtype) : "int64_t";
}

std::string literal(Real value, DType dtype, Code& code) {
  if (!std::isfinite(value)) return not_finite(value, code);
  if (!is_floating(dtype)) return literal(Scalar(static_cast<std::int64_t>(value)), code);
  const auto whole = static_cast<std::int64_t>(std::clamp<Real>(value, -0x1p24L, 0x1p24L));
  if (is_same(static_cast<Real>(whole), value)) return std::to_string(whole);
  if (code.is_python() || dtype == DType::f64)
    return literal(Scalar(static_cast<double>(value)), code);
  return with_point(print_real(value, dtype)) + 'f';
}

std::string literal(const Scalar& scalar, Code& code) {
  const double* real = std::get_if<double>(&scalar);
  if (real != nullptr && !std::isfinite(*real)) return not_finite(*real, code);
  std::string text = source_of(scalar, code.dialect());
  if (text.starts_with("INT64")) code.include("<cstdint>");
  return text;
}

std::string literal(const Ints& integers, Code& code) {
  std::vector<std::string> items;
  items.reserve(integers.size());
  for (const std::int64_t integer : integers) items.push_back(literal(Scalar(integer), code));
  return bracketed(items, code);
}

std::string literal(const std::vector<Real>& values, DType dtype, Code& code) {
  if (!code.is_python()) {
    code.include("<vector>");
    if (!is_floating(dtype)) code.include("<cstdint>");
  }
  if (values.size() <= kShortList) return listed(values, dtype, code);
  if (auto text = as_runs(values, dtype, code)) return *text;
  if (values.size() <= kPlainList) return listed(values, dtype, code);
  if (auto text = as_counting(values, dtype, code)) return *text;
  if (auto text = as_letters(values, dtype, code)) return *text;
  return values.size() <= kLongestList ? listed(values, dtype, code) : as_hex(values, dtype, code);
}

}  // namespace strain::fuzz::exporting
