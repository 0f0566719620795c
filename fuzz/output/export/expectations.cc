#include "fuzz/output/export/expectations.h"

#include <fmt/core.h>

namespace strain::fuzz::exporting {
namespace {

constexpr std::string_view kFail = R"(
void fail_with(const std::string& why) {
  std::cerr << why << '\n';
  std::exit(1);
})";
constexpr std::string_view kFailInGtest = R"(
void fail_with(const std::string& why) { ADD_FAILURE() << why; })";

constexpr std::string_view kText = R"(
template <typename T>
std::string text_of(const std::vector<T>& values) {
  std::ostringstream text;
  text.precision(sizeof(T) > 4 ? 17 : 9);
  for (size_t i = 0; i < values.size(); ++i) text << (i > 0 ? ", " : "") << values[i];
  return "[" + text.str() + "]";
})";

constexpr std::string_view kEqual = R"(
template <typename T>
void expect_equal(const std::string& what, const std::vector<T>& got, const std::vector<T>& wanted) {
  const auto same = [](T a, T b) { return a == b || (a != a && b != b); };
  if (!std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(), same))
    fail_with(what + ": expected " + text_of(wanted) + ", got " + text_of(got));
})";
constexpr std::string_view kEqualInPython = R"(
def expect_equal(what, got, wanted):
    same = [a == b or (a != a and b != b) for a, b in zip(got, wanted)]
    if len(got) != len(wanted) or not all(same):
        sys.exit(f"{what}: expected {wanted}, got {got}"))";

constexpr std::string_view kBetween = R"(
template <typename T>
void expect_between(const std::string& what, const std::vector<T>& got, const std::vector<T>& low,
                    const std::vector<T>& high) {
  bool right = got.size() == low.size();
  for (size_t i = 0; right && i < got.size(); ++i)
    right = low[i] != low[i] ? got[i] != got[i] : low[i] <= got[i] && got[i] <= high[i];
  if (!right)
    fail_with(what + ": expected " + text_of(low) + " to " + text_of(high) + ", got " + text_of(got));
})";
constexpr std::string_view kBetweenInPython = R"(
def expect_between(what, got, low, high):
    right = [a <= x <= b or (x != x and a != a) for x, a, b in zip(got, low, high)]
    if len(got) != len(low) or not all(right):
        sys.exit(f"{what}: expected {low} to {high}, got {got}"))";

constexpr std::string_view kPicks = R"(
// A tie allows other indices, so this gives the values that they pick.
template <typename T>
std::vector<T> picked_by(const std::vector<int64_t>& indices, const std::vector<T>& items) {
  std::vector<T> picked;
  for (int64_t i : indices) {
    if (i >= 0 && i < int64_t(items.size()) && std::count(indices.begin(), indices.end(), i) == 1)
      picked.push_back(items[i]);
    else
      fail_with("expected distinct indices in range, got " + text_of(indices));
  }
  return picked;
})";
constexpr std::string_view kPicksInPython = R"(
def picked_by(indices, items):
    """A tie allows other indices, so this gives the values that they pick."""
    if len(set(indices)) < len(indices) or not all(0 <= i < len(items) for i in indices):
        sys.exit(f"expected distinct indices in range, got {indices}")
    return [items[i] for i in indices])";

constexpr std::string_view kAt = R"(
template <typename T>
std::vector<T> at_indices(const std::vector<T>& values, const std::vector<size_t>& indices) {
  std::vector<T> some;
  for (size_t i : indices) some.push_back(values.at(i));
  return some;
})";
constexpr std::string_view kAtInPython = R"(
def at_indices(values, indices):
    return [values[i] for i in indices])";

constexpr std::string_view kStepping = R"(
template <typename T>
std::vector<T> lane_of(const std::vector<T>& values, size_t first, size_t step, size_t count) {
  std::vector<T> lane;
  for (size_t i = 0; i < count; ++i) lane.push_back(values.at(first + i * step));
  return lane;
})";

constexpr std::string_view kSorted = R"(
template <typename T>
std::vector<T> in_order(std::vector<T> values) {
  std::sort(values.begin(), values.end(), [](T a, T b) { return a < b || (a == a && b != b); });
  return values;
})";
constexpr std::string_view kSortedInPython = R"(
def in_order(values):
    return sorted(values, key=lambda x: (x != x, x if x == x else 0)))";

constexpr std::string_view kSignBits = R"(
template <typename T>
std::vector<int> sign_bits(const std::vector<T>& values) {
  std::vector<int> bits;
  for (T value : values) bits.push_back(std::signbit(value));
  return bits;
})";
constexpr std::string_view kSignBitsInPython = R"(
def sign_bits(values):
    return [int(math.copysign(1, x) < 0) for x in values])";

}  // namespace

void Expectations::define(std::string_view cpp, std::string_view python,
                          const std::vector<std::string_view>& headers) {
  if (code_.is_python()) {
    if (!python.empty()) code_.define(python);
    return;
  }
  for (const std::string_view header : headers) code_.include(header);
  code_.define(cpp);
}

void Expectations::define_fail() {
  if (code_.is_python()) return code_.include("sys");
  if (is_gtest_) return define(kFailInGtest, "", {"<string>"});
  define(kFail, "", {"<cstdlib>", "<iostream>", "<string>"});
}

void Expectations::define_equal() {
  define_fail();
  define(kText, "", {"<sstream>", "<vector>"});
  define(kEqual, kEqualInPython, {"<algorithm>"});
}

void Expectations::fail(std::string_view what, std::string_view got) {
  define_fail();
  const std::string start = fmt::format("expected {}, got ", what);
  const std::string why =
      got.starts_with('"')
          ? quoted(start).substr(0, quoted(start).size() - 1) + std::string(got.substr(1))
      : code_.is_python() ? fmt::format("{} + str({})", quoted(start), got)
                          : fmt::format("{} + std::string({})", quoted(start), got);
  code_.statement(fmt::format("{}({})", code_.is_python() ? "sys.exit" : "fail_with", why));
}

void Expectations::equal(std::string_view what, std::string_view got, std::string_view wanted) {
  define_equal();
  code_.statement(fmt::format("expect_equal({}, {}, {})", quoted(what), got, wanted));
}

void Expectations::between(std::string_view what, std::string_view got, std::string_view low,
                           std::string_view high) {
  define_fail();
  define(kText, "", {"<sstream>", "<vector>"});
  define(kBetween, kBetweenInPython);
  code_.statement(fmt::format("expect_between({}, {}, {}, {})", quoted(what), got, low, high));
}

void Expectations::picks(std::string_view what, std::string_view items, std::string_view got,
                         std::string_view wanted, bool in_any_order) {
  define_equal();
  define(kPicks, kPicksInPython, {"<cstdint>"});
  const std::string name = code_.fresh("all_items");
  code_.declare(name, items, "const auto");
  const auto picked = [&](std::string_view indices) {
    const std::string values = fmt::format("picked_by({}, {})", indices, name);
    return in_any_order ? sorted(values) : values;
  };
  equal(what, picked(got), picked(wanted));
}

std::string Expectations::at(std::string_view values, std::string_view indices) {
  define(kAt, kAtInPython, {"<vector>"});
  return fmt::format("at_indices({}, {})", values, indices);
}

std::string Expectations::stepping(std::string_view values, long first, long step, long count) {
  if (code_.is_python())
    return fmt::format("{}[{}:{}:{}]", values, first, first + step * count, step);
  define(kStepping, "", {"<vector>"});
  return fmt::format("lane_of({}, {}, {}, {})", values, first, step, count);
}

std::string Expectations::sorted(std::string_view values) {
  define(kSorted, kSortedInPython, {"<algorithm>", "<vector>"});
  return fmt::format("in_order({})", values);
}

std::string Expectations::sign_bits(std::string_view values) {
  if (code_.is_python()) code_.include("math");
  define(kSignBits, kSignBitsInPython, {"<cmath>", "<vector>"});
  return fmt::format("sign_bits({})", values);
}

}  // namespace strain::fuzz::exporting
