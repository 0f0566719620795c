#pragma once

// The values that a program passes to an op. This header is C++17, as some engines' headers are.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace strain::fuzz {

/// An engine gets those after `boolean` only if it lists them in EngineInfo::dtypes.
enum class DType : std::uint8_t {
  f16,
  bf16,
  f32,
  f64,
  i32,
  i64,
  u8,
  boolean,
  i8,
  i16,
  f8e4m3,
  f8e5m2
};

using Ints = std::vector<std::int64_t>;
using Scalar = std::variant<bool, std::int64_t, double>;
using List = std::vector<Scalar>;
/// The right side of `key=value`. The string is a word, in lower case.
using Value = std::variant<bool, std::int64_t, double, std::string, List>;

struct Attribute {
  std::string key;
  Value value;
};
using Attributes = std::vector<Attribute>;

/// A line's attributes over its op's defaults. It borrows both. Each value has been checked against
/// the op's signature, so a getter throws std::logic_error only for a key or type that is not in
/// it.
class Arguments {
 public:
  Arguments(const Attributes& given, const Attributes& defaults)
      : given_(&given), defaults_(&defaults) {}

  /// False for an optional attribute that was left out and has no default.
  bool has(std::string_view key) const { return find(key) != nullptr; }

  bool flag(std::string_view key) const;
  std::int64_t integer(std::string_view key) const;
  double real(std::string_view key) const;
  Scalar scalar(std::string_view key) const;
  const std::string& word(std::string_view key) const;
  DType dtype(std::string_view key) const;
  const List& list(std::string_view key) const;
  /// One integer reads as a list of one, and an absent attribute as an empty list.
  Ints ints(std::string_view key) const;
  /// For the two spatial dims: one integer stands for both.
  Ints pair(std::string_view key) const;

  std::optional<std::int64_t> maybe_integer(std::string_view key) const {
    return has(key) ? std::optional(integer(key)) : std::nullopt;
  }

 private:
  const Value* find(std::string_view key) const;
  const Value& at(std::string_view key) const;

  const Attributes* given_;
  const Attributes* defaults_;
};

}  // namespace strain::fuzz
