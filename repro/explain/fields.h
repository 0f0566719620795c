#pragma once

// The `key: value` lines in which errors are documented.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace strain::fuzz::explaining {

/// A file's lines, or a run of them. What is malformed throws std::runtime_error, naming the place.
class Fields {
 public:
  struct Field {
    std::string key;
    std::string value;
    int line;
  };

  /// A file that has no keys but these, and in which an indented line continues the one before.
  static Fields of_text(const std::filesystem::path& path,
                        const std::vector<std::string_view>& keys);
  /// The comments of a program.
  static Fields of_program(const std::filesystem::path& path);

  /// What comes before the first `key`, which may be nothing, and then the run that each starts.
  std::vector<Fields> split_at(std::string_view key) const;

  const std::vector<Field>& all() const { return all_; }
  std::vector<std::string> values(std::string_view key) const;
  std::string optional(std::string_view key) const;
  std::string required(std::string_view key) const;

  /// Refuses the first line that has another key, saying that it does not belong `where`.
  void allow_only(const std::vector<std::string_view>& keys, std::string_view where) const;
  [[noreturn]] void refuse(int line, std::string_view why) const;

 private:
  explicit Fields(std::filesystem::path path, int start = 0)
      : path_(std::move(path)), start_(start) {}

  void add(std::string_view line, int number);

  std::filesystem::path path_;
  /// The line at which a run starts, or 0 for a whole file.
  int start_;
  std::vector<Field> all_;
};

}  // namespace strain::fuzz::explaining
