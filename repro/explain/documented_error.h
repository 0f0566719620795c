#pragma once

// What is known of each case and finding that has an error message. docs/repro.md has the format.

#include <filesystem>
#include <string>
#include <vector>

#include "repro/explain/phrase.h"

namespace strain::fuzz::explaining {

/// A log matches a pattern if it has all of its phrases near each other.
struct MessagePattern {
  std::vector<Phrase> phrases;
  /// Whether many other mistakes give the same message.
  bool is_generic = false;
};

struct DocumentedError {
  /// A case's name, or a finding's, such as "mlx/take-last".
  std::string name;
  bool is_case = false;
  std::string title = {};
  std::vector<MessagePattern> patterns = {};
  std::string cause = {};
  std::string fix = {};
  /// Commands, each of which may end in a shell's comment.
  std::vector<std::string> confirm = {};
  /// What else gives such a message, and where the failure was reported. Either may be empty.
  std::string others = {};
  std::string source = {};
};

/// Reads */symptoms.txt and findings/*/*.strain under a folder laid out as repro/ is. Throws
/// std::runtime_error, naming the file and the line, if one is malformed or there is none.
std::vector<DocumentedError> load_documented_errors(const std::filesystem::path& folder);

}  // namespace strain::fuzz::explaining
