#include "repro/explain/documented_error.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fuzz/finding/finding.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

namespace fs = std::filesystem;

/// A shorter message would be found in logs that have nothing to do with it.
constexpr std::size_t kShortestPattern = 16;

/// The `key: value` lines of one file.
class Fields {
 public:
  /// A case's file, in which an indented line continues the one before.
  static Fields of_case(const fs::path& path) {
    const std::vector<std::string_view> keys = {"title", "message", "generic", "cause",
                                                "fix",   "confirm", "others",  "source"};
    Fields fields(path);
    fields.for_each_line([&](std::string_view line, int number) {
      const std::string_view text = trimmed(line);
      if (text.empty() || line.starts_with('#')) return;
      const bool has_key = std::count(keys.begin(), keys.end(), key_of(text)) > 0;
      if (!has_key && line[0] != text[0] && !fields.all_.empty()) {
        fields.all_.back().value.append(" ").append(text);
      } else if (has_key) {
        fields.add(text, number);
      } else {
        fields.refuse(number, fmt::format("a line must start with one of {}, and a colon{}",
                                          joined(keys, ", "), suggestion(key_of(text), keys)));
      }
    });
    return fields;
  }

  /// The comments of a program.
  static Fields of_finding(const fs::path& path) {
    Fields fields(path);
    fields.for_each_line([&](std::string_view line, int number) {
      if (trimmed(line).starts_with('#')) fields.add(trimmed(line).substr(1), number);
    });
    return fields;
  }

  std::vector<std::string> values(std::string_view key) const {
    std::vector<std::string> found;
    for (const Field& field : all_) {
      if (field.key == key && !field.value.empty()) found.emplace_back(trimmed(field.value));
    }
    return found;
  }

  std::string optional(std::string_view key) const { return joined(values(key), " "); }

  std::string required(std::string_view key) const {
    if (values(key).empty())
      throw std::runtime_error(fmt::format("{} needs a line '{}: ...'", path_.string(), key));
    return optional(key);
  }

  std::vector<MessagePattern> patterns() const {
    std::vector<MessagePattern> found;
    for (const Field& field : all_) {
      if (field.key != "message" && field.key != "generic") continue;
      try {
        found.push_back({phrases_of(field.value), field.key == "generic"});
      } catch (const std::runtime_error& error) {
        refuse(field.line, error.what());
      }
    }
    return found;
  }

 private:
  struct Field {
    std::string key;
    std::string value;
    int line;
  };

  explicit Fields(fs::path path) : path_(std::move(path)) {}

  static std::string key_of(std::string_view line) {
    return lower_case(trimmed(line.substr(0, line.find(':'))));
  }

  static std::vector<Phrase> phrases_of(std::string_view text) {
    std::vector<Phrase> phrases;
    std::size_t length = 0;
    for (std::size_t end = 0; end != std::string_view::npos;) {
      end = text.find("&&");
      length += phrases.emplace_back(text.substr(0, end)).length();
      if (end != std::string_view::npos) text.remove_prefix(end + 2);
    }
    if (length < kShortestPattern) {
      throw std::runtime_error(fmt::format(
          "a message needs {} characters that count, or a match is a guess", kShortestPattern));
    }
    return phrases;
  }

  template <typename Visit>
  void for_each_line(const Visit& visit) const {
    const std::string text = plain_text(read_input(path_));
    int number = 0;
    for (const std::string_view line : split(text, '\n')) visit(line, ++number);
  }

  void add(std::string_view line, int number) {
    const std::size_t colon = line.find(':');
    const std::string_view value = colon == std::string_view::npos ? "" : line.substr(colon + 1);
    all_.push_back({key_of(line), std::string(trimmed(value)), number});
  }

  [[noreturn]] void refuse(int line, std::string_view why) const {
    throw std::runtime_error(fmt::format("{}:{}: {}", path_.string(), line, why));
  }

  fs::path path_;
  std::vector<Field> all_;
};

std::string others_of(const Fields& fields) {
  return fields.values("generic").empty() ? fields.optional("others") : fields.required("others");
}

DocumentedError case_of(const fs::path& path) {
  const Fields fields = Fields::of_case(path);
  if (fields.values("generic").empty()) fields.required("message");
  fields.required("confirm");
  return {.name = path.parent_path().filename(),
          .is_case = true,
          .title = fields.required("title"),
          .patterns = fields.patterns(),
          .cause = fields.required("cause"),
          .fix = fields.required("fix"),
          .confirm = fields.values("confirm"),
          .others = others_of(fields),
          .source = fields.optional("source")};
}

DocumentedError finding_of(const fs::path& path, const Fields& fields) {
  const std::string fails = fields.required("fails");
  const std::string passes = fields.optional("passes");
  const std::string upstream = fields.optional("upstream");
  const std::string engine = path.parent_path().filename();
  return {
      .name = engine + "/" + path.stem().string(),
      .title = engine + ": " + fields.required("bug"),
      .patterns = fields.patterns(),
      .cause = fmt::format("A bug in {}: {}. It shows in {}.", joined(split(fails, ' '), " and "),
                           fields.required("cause"), fields.required("direct")),
      .fix = fields.required("fix") +
             (passes.empty() ? "" : fmt::format(". {} does not have the bug", passes)) + ".",
      .confirm = {fmt::format("strain replay {} --engine {}", shell_word(path.string()),
                              shell_word(split(fails, ' ').back()))},
      .others = others_of(fields),
      .source = upstream.starts_with("none found") ? "" : upstream};
}

std::set<fs::path> entries_of(const fs::path& folder) {
  if (!fs::is_directory(folder)) return {};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

}  // namespace

std::vector<DocumentedError> load_documented_errors(const fs::path& folder) {
  std::vector<DocumentedError> all;
  for (const fs::path& entry : entries_of(folder)) {
    if (fs::exists(entry / "symptoms.txt")) all.push_back(case_of(entry / "symptoms.txt"));
  }
  for (const fs::path& engine : entries_of(folder / "findings")) {
    for (const fs::path& program : entries_of(engine)) {
      if (program.extension() != ".strain") continue;
      const Fields fields = Fields::of_finding(program);
      if (!fields.patterns().empty()) all.push_back(finding_of(program, fields));
    }
  }
  if (all.empty())
    throw std::runtime_error(fmt::format("no folder in {} has a symptoms.txt", folder.string()));
  return all;
}

}  // namespace strain::fuzz::explaining
