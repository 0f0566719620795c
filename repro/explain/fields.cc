#include "repro/explain/fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::explaining {
namespace {

namespace fs = std::filesystem;

std::string key_of(std::string_view line) {
  return lower_case(trimmed(line.substr(0, line.find(':'))));
}

template <typename Visit>
void for_each_line(const fs::path& path, const Visit& visit) {
  const std::string text = plain_text(read_input(path));
  int number = 0;
  for (const std::string_view line : split(text, '\n')) visit(line, ++number);
}

}  // namespace

Fields Fields::of_text(const fs::path& path, const std::vector<std::string_view>& keys) {
  Fields fields(path);
  for_each_line(path, [&](std::string_view line, int number) {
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

Fields Fields::of_program(const fs::path& path) {
  Fields fields(path);
  for_each_line(path, [&](std::string_view line, int number) {
    if (trimmed(line).starts_with('#')) fields.add(trimmed(line).substr(1), number);
  });
  return fields;
}

std::vector<Fields> Fields::split_at(std::string_view key) const {
  std::vector<Fields> runs = {Fields(path_, start_)};
  for (const Field& field : all_) {
    if (field.key == key) runs.push_back(Fields(path_, field.line));
    runs.back().all_.push_back(field);
  }
  return runs;
}

std::vector<std::string> Fields::values(std::string_view key) const {
  std::vector<std::string> found;
  for (const Field& field : all_) {
    if (field.key == key && !field.value.empty()) found.emplace_back(trimmed(field.value));
  }
  return found;
}

std::string Fields::optional(std::string_view key) const { return joined(values(key), " "); }

std::string Fields::required(std::string_view key) const {
  if (!values(key).empty()) return optional(key);
  const std::string why = fmt::format("needs a line '{}: ...'", key);
  if (start_ > 0) refuse(start_, "this " + why);
  throw std::runtime_error(path_.string() + " " + why);
}

void Fields::allow_only(const std::vector<std::string_view>& keys, std::string_view where) const {
  for (const Field& field : all_) {
    if (std::count(keys.begin(), keys.end(), field.key) == 0)
      refuse(field.line, fmt::format("'{}:' does not belong {}", field.key, where));
  }
}

void Fields::refuse(int line, std::string_view why) const {
  throw std::runtime_error(fmt::format("{}:{}: {}", path_.string(), line, why));
}

void Fields::add(std::string_view line, int number) {
  const std::size_t colon = line.find(':');
  const std::string_view value = colon == std::string_view::npos ? "" : line.substr(colon + 1);
  all_.push_back({key_of(line), std::string(trimmed(value)), number});
}

}  // namespace strain::fuzz::explaining
