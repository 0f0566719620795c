#include "repro/explain/documented_error.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fuzz/finding/finding.h"
#include "fuzz/program/text.h"
#include "repro/explain/fields.h"

namespace strain::fuzz::explaining {
namespace {

namespace fs = std::filesystem;
using Field = Fields::Field;
using Kind = DocumentedError::Kind;

/// A shorter message would be found in logs that have nothing to do with it.
constexpr std::size_t kShortestPattern = 16;

/// The phrases that `&&` joins in a line, and the comparisons of an `if:`.
MessagePattern parts_of(const Fields& fields, const Field& field) {
  MessagePattern pattern;
  try {
    std::string_view text = field.value;
    for (std::size_t end = 0; end != std::string_view::npos;) {
      end = text.find("&&");
      const std::string_view part = trimmed(text.substr(0, end));
      if (field.key == "if" && !std::ranges::all_of(labels_in(part), Phrase::is_wildcard)) {
        pattern.comparisons.emplace_back(part);
      } else {
        pattern.phrases.emplace_back(part);
      }
      if (end != std::string_view::npos) text.remove_prefix(end + 2);
    }
  } catch (const std::runtime_error& error) {
    fields.refuse(field.line, error.what());
  }
  return pattern;
}

/// Whether the pattern captures all that it compares, and these labels too.
bool captures_all(const MessagePattern& pattern, std::vector<std::string> labels) {
  for (const Comparison& comparison : pattern.comparisons)
    labels.insert(labels.end(), comparison.labels().begin(), comparison.labels().end());
  return std::ranges::all_of(labels, [&](const std::string& label) {
    const auto has_it = [&](const Phrase& phrase) { return phrase.captures(label); };
    return std::ranges::any_of(pattern.phrases, has_it) ||
           std::ranges::any_of(pattern.context, has_it);
  });
}

/// Of the lines that are whole messages. Those of `message:` are evidence for `cause`, whose text
/// has the labels `quoted`.
std::vector<MessagePattern> patterns_of(const Fields& fields, std::size_t cause = 0,
                                        const std::vector<std::string>& quoted = {}) {
  std::vector<MessagePattern> patterns;
  for (const Field& field : fields.all()) {
    if (field.key != "message" && field.key != "generic" && field.key != "fallback") continue;
    MessagePattern& pattern = patterns.emplace_back(parts_of(fields, field));
    if (field.key == "message") pattern.cause = cause;
    pattern.is_fallback = field.key == "fallback";
    std::size_t length = 0;
    for (const Phrase& phrase : pattern.phrases) length += phrase.length();
    if (length < kShortestPattern) {
      fields.refuse(field.line,
                    fmt::format("a message needs {} characters that count, or a match is a guess",
                                kShortestPattern));
    }
    if (!captures_all(pattern, quoted))
      fields.refuse(field.line, "the message does not capture every label that is used");
  }
  return patterns;
}

std::string others_of(const Fields& fields) {
  return fields.values("generic").empty() ? fields.optional("others") : fields.required("others");
}

DocumentedError case_of(const fs::path& path) {
  const Fields fields = Fields::of_text(
      path, {"title", "message", "generic", "cause", "fix", "confirm", "others", "source"});
  if (fields.values("generic").empty()) fields.required("message");
  fields.required("confirm");
  return {.name = path.parent_path().filename(),
          .kind = Kind::reproduction,
          .title = fields.required("title"),
          .patterns = patterns_of(fields),
          .causes = {{fields.required("cause"), fields.required("fix")}},
          .confirm = fields.values("confirm"),
          .others = others_of(fields),
          .source = fields.optional("source")};
}

DocumentedError finding_of(const fs::path& path, const Fields& fields) {
  const std::string fails = fields.required("fails");
  const std::string passes = fields.optional("passes");
  const std::string upstream = fields.optional("upstream");
  const std::string engine = path.parent_path().filename();
  const Cause bug = {
      .text = fmt::format("A bug in {}: {}. It shows in {}.", joined(split(fails, ' '), " and "),
                          fields.required("cause"), fields.required("direct")),
      .fix = fields.required("fix") +
             (passes.empty() ? "" : fmt::format(". {} does not have the bug", passes)) + "."};
  return {.name = engine + "/" + path.stem().string(),
          .kind = Kind::finding,
          .title = engine + ": " + fields.required("bug"),
          .patterns = patterns_of(fields),
          .causes = {bug},
          .usual = {others_of(fields), bug.text + " " + bug.fix},
          .confirm = {fmt::format("strain replay {} --engine {}", shell_word(path.string()),
                                  shell_word(split(fails, ' ').back()))},
          .others = others_of(fields),
          .source = upstream.starts_with("none found") ? "" : upstream};
}

/// Adds a pattern for each `message:` of the cause, and for each `if:` one for every generic
/// message that captures what the cause needs.
void add_cause(DocumentedError& error, const Fields& fields,
               const std::vector<MessagePattern>& generic) {
  fields.allow_only({"cause", "message", "if", "fix", "confirm"}, "after a 'cause:'");
  if (fields.values("if").empty()) fields.required("message");
  const std::size_t index = error.causes.size();
  error.causes.push_back(
      {fields.required("cause"), fields.required("fix"), fields.values("confirm")});
  const auto quoted = labels_in(error.causes[index].text + error.causes[index].fix);
  std::ranges::copy(patterns_of(fields, index, quoted), std::back_inserter(error.patterns));
  for (const Field& field : fields.all()) {
    if (field.key != "if") continue;
    const MessagePattern evidence = parts_of(fields, field);
    const std::size_t before = error.patterns.size();
    for (const MessagePattern& message : generic) {
      MessagePattern both = {message.phrases, evidence.phrases, evidence.comparisons, index, true};
      if (captures_all(both, quoted)) error.patterns.push_back(std::move(both));
    }
    if (error.patterns.size() == before)
      fields.refuse(field.line, "no 'generic:' line captures every label that is used");
  }
}

DocumentedError message_of(const std::string& engine, const Fields& fields) {
  const std::vector<Fields> runs = fields.split_at("cause");
  const Fields& head = runs[0];
  head.allow_only({"name", "title", "generic", "fallback", "usual", "confirm"},
                  "before a 'cause:'");
  const std::vector<MessagePattern> generic = patterns_of(head);
  if (generic.empty() && runs.size() == 1) head.required("generic");
  if (!generic.empty()) head.required("usual");
  head.required("confirm");
  DocumentedError error = {.name = engine + "/" + head.required("name"),
                           .kind = Kind::message,
                           .title = head.required("title"),
                           .patterns = generic,
                           .usual = head.values("usual"),
                           .confirm = head.values("confirm")};
  for (std::size_t run = 1; run < runs.size(); ++run) add_cause(error, runs[run], generic);
  return error;
}

void add_messages(std::vector<DocumentedError>& all, const fs::path& path) {
  const std::vector<Fields> runs =
      Fields::of_text(path, {"name", "title", "generic", "fallback", "usual", "confirm", "cause",
                             "message", "if", "fix"})
          .split_at("name");
  runs[0].allow_only({}, "before a 'name:'");
  for (std::size_t run = 1; run < runs.size(); ++run)
    all.push_back(message_of(path.parent_path().filename(), runs[run]));
}

std::set<fs::path> entries_of(const fs::path& folder) {
  if (!fs::is_directory(folder)) return {};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

/// The files of that type in the folder of each engine.
std::vector<fs::path> engines_files(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  for (const fs::path& engine : entries_of(folder)) {
    for (const fs::path& file : entries_of(engine)) {
      if (file.extension() == extension) files.push_back(file);
    }
  }
  return files;
}

}  // namespace

std::string_view engine_of(const DocumentedError& error) {
  return std::string_view(error.name).substr(0, error.name.find('/'));
}

std::vector<DocumentedError> load_documented_errors(const fs::path& folder) {
  std::vector<DocumentedError> all;
  for (const fs::path& entry : entries_of(folder)) {
    if (fs::exists(entry / "symptoms.txt")) all.push_back(case_of(entry / "symptoms.txt"));
  }
  for (const fs::path& program : engines_files(folder / "findings", ".strain")) {
    const Fields fields = Fields::of_program(program);
    if (!patterns_of(fields).empty()) all.push_back(finding_of(program, fields));
  }
  for (const fs::path& file : engines_files(folder / "messages", ".txt")) add_messages(all, file);
  if (all.empty())
    throw std::runtime_error(fmt::format("no folder in {} has a symptoms.txt", folder.string()));
  return all;
}

}  // namespace strain::fuzz::explaining
