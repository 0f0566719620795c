#include "fuzz/checking/sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "fuzz/model/shape.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::checking {
namespace {

/// Past the 2^16 at which a short index gives out.
constexpr std::int64_t kUsualMax = 70'000;
constexpr Wide kLargest = Wide{1} << 40;
constexpr std::size_t kLongestExpression = 200;

class Calculator {
 public:
  using LookUp = std::function<std::int64_t(const std::string&)>;

  Calculator(std::string_view text, LookUp look_up)
      : text_(text), rest_(text), look_up_(std::move(look_up)) {}

  std::optional<std::int64_t> run() {
    if (text_.size() > kLongestExpression) fail();
    const Wide value = sum();
    if (!trimmed(rest_).empty()) fail();
    return is_whole_ ? std::optional(static_cast<std::int64_t>(value)) : std::nullopt;
  }

 private:
  Wide sum() {
    Wide value = product();
    for (;;) {
      if (take("+")) {
        value = limited(value + product());
      } else if (take("-")) {
        value = limited(value - product());
      } else {
        return value;
      }
    }
  }

  Wide product() {
    Wide value = factor();
    for (;;) {
      if (take("*")) {
        value = limited(value * factor());
      } else if (take("//") || take("/")) {
        const Wide divisor = factor();
        is_whole_ = is_whole_ && divisor != 0 && value % divisor == 0;
        value = is_whole_ ? value / divisor : 0;
      } else {
        return value;
      }
    }
  }

  Wide factor() {
    if (take("-")) return -factor();
    if (take("(")) {
      const Wide value = sum();
      if (!take(")")) fail();
      return value;
    }
    const auto is_of_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_of_word));
    if (word.empty()) fail();
    rest_.remove_prefix(word.size());
    if (!is_digit(word[0])) return look_up_(word);
    std::int64_t number = 0;
    const auto parsed = std::from_chars(word.data(), word.data() + word.size(), number);
    if (parsed.ec != std::errc() || parsed.ptr != word.data() + word.size()) fail();
    return limited(number);
  }

  Wide limited(Wide value) {
    is_whole_ = is_whole_ && value <= kLargest && value >= -kLargest;
    return is_whole_ ? value : 0;
  }

  bool take(std::string_view sign) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  [[noreturn]] void fail() const {
    throw check::SpecError(fmt::format(
        "'{:.60}' is not a size; write a name, a whole number, or arithmetic such as 2*n+1",
        text_));
  }

  std::string_view text_;
  std::string_view rest_;
  LookUp look_up_;
  bool is_whole_ = true;
};

}  // namespace

Domain::Domain(const std::string& name, check::Size size) : size_(std::move(size)) {
  const auto need = [&](bool holds, std::string_view what) {
    if (!holds) throw check::SpecError(fmt::format("the size '{}' {}", name, what));
  };
  Ints& choices = size_.choices;
  std::ranges::sort(choices);
  choices.erase(std::ranges::unique(choices).begin(), choices.end());
  need(size_.multiple >= 1 && size_.multiple <= kMaxElements, "needs a multiple from 1 to 2^24");
  const std::int64_t least = is_listed() ? choices.front() : size_.min;
  need(least >= 0, "cannot be negative");
  need(least <= kMaxElements, "is over the limit of 2^24 elements in a tensor");
  std::erase_if(choices, [](std::int64_t value) { return value > kMaxElements; });
  size_.min = (least + size_.multiple - 1) / size_.multiple * size_.multiple;
  const std::int64_t usual = std::max(kUsualMax, size_.min + 8 * size_.multiple);
  const std::int64_t max = std::min(size_.max.value_or(usual), kMaxElements);
  need(is_listed() || max >= size_.min, "has no value between its least and its greatest");
  count_ = is_listed() ? std::ssize(choices) : (max - size_.min) / size_.multiple + 1;
}

std::int64_t Domain::at(std::int64_t index) const {
  index = std::clamp<std::int64_t>(index, 0, count_ - 1);
  return is_listed() ? size_.choices[index] : size_.min + index * size_.multiple;
}

std::int64_t Domain::index_from(std::int64_t value) const {
  const std::int64_t index =
      is_listed() ? std::ranges::lower_bound(size_.choices, value) - size_.choices.begin()
                  : (value - size_.min + size_.multiple - 1) / size_.multiple;
  return std::clamp<std::int64_t>(index, 0, count_ - 1);
}

std::vector<std::string> names_in(std::string_view expression) {
  std::vector<std::string> names;
  Calculator(expression, [&](const std::string& name) {
    names.push_back(name);
    return 1;
  }).run();
  return names;
}

std::optional<std::int64_t> calculate(std::string_view expression, const check::Sizes& sizes) {
  return Calculator(expression, [&](const std::string& name) { return sizes.at(name); }).run();
}

}  // namespace strain::fuzz::checking
