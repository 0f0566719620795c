#include "fuzz/engines/libtorch/source.h"

#include <array>
#include <charconv>
#include <cmath>

namespace strain::fuzz::libtorch {
namespace {

std::string name_of(std::size_t tensor) { return "t" + std::to_string(tensor); }

template <typename Items, typename Spell>
std::string joined(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(spell(item));
  return text;
}

/// Spells an argument so that it reads back with the same type and the same bits.
struct Spelling {
  const Source::NumberOf& number_of;

  std::string operator()(Omitted /*unused*/) const { return ""; }
  std::string operator()(None /*unused*/) const { return "None"; }
  std::string operator()(const Handle* tensor) const { return name_of(number_of(*tensor)); }
  std::string operator()(const Handles& tensors) const {
    return "[" + joined(tensors, *this) + "]";
  }
  std::string operator()(const std::string& word) const { return '"' + word + '"'; }
  std::string operator()(const Scalar& number) const { return std::visit(*this, number); }
  std::string operator()(bool flag) const { return flag ? "True" : "False"; }
  std::string operator()(std::int64_t integer) const { return std::to_string(integer); }

  std::string operator()(const Ints& ints) const {
    // A bare [] is a list of tensors, but a tuple converts to any list.
    return ints.empty() ? "()" : "[" + joined(ints, *this) + "]";
  }

  std::string operator()(double real) const {
    if (std::isnan(real)) return R"(float("nan"))";
    if (std::isinf(real)) return real > 0 ? R"(float("inf"))" : R"(float("-inf"))";
    std::array<char, 32> digits{};
    char* const start = digits.data();
    std::string text(start, std::to_chars(start, start + digits.size(), real).ptr);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
};

/// By position for as long as that is possible, as people write them.
std::string arguments_of(const Invocation& invocation, const Source::NumberOf& number_of) {
  std::string text;
  bool by_keyword = false;
  for (const Parameter& parameter : invocation.parameters) {
    const bool is_omitted = std::holds_alternative<Omitted>(parameter.actual);
    by_keyword = by_keyword || is_omitted || parameter.is_keyword_only;
    if (is_omitted) continue;
    if (!text.empty()) text += ", ";
    if (by_keyword) text.append(parameter.name).append("=");
    text += std::visit(Spelling{number_of}, parameter.actual);
  }
  return text;
}

}  // namespace

std::size_t Source::add_input() { return inputs_.emplace_back(tensors_++); }

std::vector<std::size_t> Source::add_call(const Invocation& invocation, std::size_t results,
                                          const NumberOf& number_of) {
  std::vector<std::size_t> numbers(results);
  for (std::size_t& number : numbers) number = tensors_++;
  body_ += "  ";
  // The comma unpacks even a list of one.
  if (results > 0) body_ += joined(numbers, name_of) + (invocation.returns_list ? ", = " : " = ");
  body_.append("torch.").append(invocation.name);
  body_ += "(" + arguments_of(invocation, number_of) + ")\n";
  return numbers;
}

std::string Source::returning(const std::vector<std::size_t>& outputs) const {
  const std::string value = outputs.empty() ? "None" : "(" + joined(outputs, name_of) + ",)";
  return std::string("def ") + kFunction + "(" + joined(inputs_, name_of) + "):\n" + body_ +
         "  return " + value + "\n";
}

}  // namespace strain::fuzz::libtorch
