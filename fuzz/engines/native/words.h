#pragma once

// The engine's calls as source text.

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::native {

/// `cpu` is the instruction set that `--cpu` chose, if any.
Spelling spelling_for(const std::string& cpu, bool is_on_device);

/// A call's operands and attributes as the arguments of a reproducer. It has the methods of Values.
class Words {
 public:
  explicit Words(const Call& call) : call_(call) {}

  const Arguments* operator->() const { return &call_.arguments; }
  std::string operator[](std::size_t index) const { return call_.operand<Named>(index).name; }
  std::string maybe(std::size_t index) const;
  std::string all() const;
  std::string dtype() const;
  Scalar scalar(std::string_view key) const { return call_.arguments.scalar(key); }
  std::string bound(std::string_view key) const;
  std::string maybe_scalar(std::string_view key) const { return bound(key); }
  std::string last(std::size_t index, std::string_view key) const;
  template <typename Enum>
  std::string choice(std::string_view type, std::string_view key,
                     std::initializer_list<std::string_view> /*words*/) const {
    return enumerator(type, key);
  }
  /// Empty unless the form is `out=`.
  std::string output() const;
  std::string converted() const;

  std::string call(std::string_view name, const auto& /*function*/,
                   const auto&... arguments) const {
    return joined_call(name, {text(arguments)...});
  }

 private:
  static std::string text(const std::string& spelled) { return spelled; }
  static std::string text(const Scalar& number) { return source_of(number, Dialect::cpp); }
  static std::string text(const Ints& dims);
  template <typename T>
  static std::string text(const std::optional<T>& value) {
    return value ? text(*value) : "std::nullopt";
  }
  std::string enumerator(std::string_view type, std::string_view key) const;
  std::string joined_call(std::string_view name, std::vector<std::string> arguments) const;

  const Call& call_;
};

}  // namespace strain::fuzz::native
