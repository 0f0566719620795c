#pragma once

// The project's parsers, each with what must hold for any bytes.

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// A parser broke a promise, other than by crashing or by throwing the wrong type.
struct BrokenPromise : std::logic_error {
  using std::logic_error::logic_error;
};

struct Parser {
  std::string_view name;
  /// Parses `text`, and swallows only the error that the parser documents.
  void (*check)(std::string_view text);
  /// Valid texts, for the mutator to start from and to take words from.
  std::vector<std::string> samples;
};

const std::vector<Parser>& parsers();

}  // namespace strain::fuzz
