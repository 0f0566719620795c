#pragma once

// The numbers and names that a pattern takes from a log: comparing them, and quoting them.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz::explaining {

/// By label, the text that each labelled wildcard has matched.
using Captures = std::map<std::string, std::string>;

/// The labels that `text` has in braces, as in "it has {rows} rows".
std::vector<std::string> labels_in(std::string_view text);
/// `text`, with its capture for each label that has one.
std::string filled(std::string_view text, const Captures& captures);

/// Such as "{total} > 2 * {free} + 512": `<`, `>`, `==` or `!=` between sums of products, with
/// spaces between the words. A size, such as "1.5 GiB", counts as its bytes.
class Comparison {
 public:
  /// Throws std::runtime_error if `text` is malformed.
  explicit Comparison(std::string_view text);

  const std::vector<std::string>& labels() const { return labels_; }
  /// False if a capture is not one number.
  bool holds(const Captures& captures) const;

 private:
  std::vector<std::string> words_;
  std::vector<std::string> labels_;
};

}  // namespace strain::fuzz::explaining
