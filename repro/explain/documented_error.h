#pragma once

// What is known of each error message. docs/repro.md and docs/errors.md have the formats.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "repro/explain/phrase.h"

namespace strain::fuzz::explaining {

/// A log matches a pattern if it has all of its phrases near each other, has its context in the
/// same error as the first of them, and satisfies its comparisons.
struct MessagePattern {
  std::vector<Phrase> phrases = {};
  std::vector<Phrase> context = {};
  std::vector<Comparison> comparisons = {};
  /// The index of the cause that it is evidence for. A generic message has none.
  std::optional<std::size_t> cause = {};
  /// Whether it is a generic message with the evidence of an `if:` line.
  bool is_narrowed = false;
  /// Whether it only introduces an engine's messages, so that any other of them says more.
  bool is_fallback = false;
};

struct Cause {
  /// Both may quote captures, as in "{rows}".
  std::string text;
  std::string fix;
  /// Unless it is empty, this replaces the error's.
  std::vector<std::string> confirm = {};
};

struct DocumentedError {
  enum class Kind { reproduction, finding, message };

  /// Such as the case "dead-mutex", the finding "mlx/take-last" or the message "cuda/cublas".
  std::string name;
  Kind kind;
  std::string title = {};
  std::vector<MessagePattern> patterns = {};
  /// What a log can hold evidence for. If it does for several, the first is given.
  std::vector<Cause> causes = {};
  /// What is listed, commonest first, for a log with no such evidence. A case has none.
  std::vector<std::string> usual = {};
  /// Commands, each of which may end in a shell's comment.
  std::vector<std::string> confirm = {};
  /// What else gives such a message, and where the failure was reported. Either may be empty.
  std::string others = {};
  std::string source = {};
};

/// The part of its name before any slash.
std::string_view engine_of(const DocumentedError& error);

/// Reads */symptoms.txt, findings/*/*.strain and messages/*/*.txt under a folder laid out as repro/
/// is. Throws std::runtime_error, naming the file and the line, if one is malformed or there is
/// none.
std::vector<DocumentedError> load_documented_errors(const std::filesystem::path& folder);

}  // namespace strain::fuzz::explaining
