#include "repro/explain/captures.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <utility>

#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

std::optional<double> number_of(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 7> kUnits = {{{"", 1},
                                                                          {"b", 1},
                                                                          {"bytes", 1},
                                                                          {"kib", 0x1p10},
                                                                          {"mib", 0x1p20},
                                                                          {"gib", 0x1p30},
                                                                          {"tib", 0x1p40}}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return std::nullopt;
  const std::string unit = lower_case(trimmed(text.substr(end - text.begin())));
  for (const auto& [name, bytes] : kUnits) {
    if (unit == name) return number * bytes;
  }
  return std::nullopt;
}

bool is_relation(std::string_view word) {
  return word == "<" || word == ">" || word == "==" || word == "!=";
}

}  // namespace

std::vector<std::string> labels_in(std::string_view text) {
  std::vector<std::string> labels;
  for (std::size_t open = text.find('{'); open != std::string_view::npos;
       open = text.find('{', open + 1)) {
    const std::size_t close = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", open + 1);
    if (close != std::string_view::npos && close > open + 1 && text[close] == '}')
      labels.emplace_back(text.substr(open + 1, close - open - 1));
  }
  return labels;
}

std::string filled(std::string_view text, const Captures& captures) {
  std::string result(text);
  for (const std::string& label : labels_in(text)) {
    if (const auto capture = captures.find(label); capture != captures.end())
      result.replace(result.find("{" + label + "}"), label.size() + 2, capture->second);
  }
  return result;
}

Comparison::Comparison(std::string_view text) : labels_(labels_in(text)) {
  int relations = 0;
  bool is_valid = true;
  for (const std::string_view word : split(trimmed(text), ' ')) {
    if (word.empty()) continue;
    if (words_.size() % 2 == 0) {
      const std::vector<std::string> label = labels_in(word);
      is_valid &= label.empty() ? number_of(word).has_value() : label[0].size() + 2 == word.size();
    } else if (is_relation(word)) {
      ++relations;
    } else {
      is_valid &= word == "+" || word == "*";
    }
    words_.emplace_back(word);
  }
  if (!is_valid || relations != 1 || words_.size() % 2 == 0) {
    throw std::runtime_error(
        fmt::format("'{}' is not a comparison like '{{a}} > 2 * {{b}} + 1'", trimmed(text)));
  }
}

bool Comparison::holds(const Captures& captures) const {
  std::string_view relation;
  double left = 0;
  double sum = 0;
  double product = 1;
  for (std::size_t at = 0; at < words_.size(); at += 2) {
    const std::optional<double> number = number_of(filled(words_[at], captures));
    if (!number) return false;
    product *= *number;
    const std::string_view next = at + 1 < words_.size() ? std::string_view(words_[at + 1]) : "";
    if (next != "*") sum += std::exchange(product, 1);
    if (is_relation(next)) {
      relation = next;
      left = std::exchange(sum, 0);
    }
  }
  if (relation == "<") return left < sum;
  if (relation == ">") return left > sum;
  return (left == sum) == (relation == "==");
}

}  // namespace strain::fuzz::explaining
