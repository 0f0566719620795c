#include "nn/safetensors_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/arithmetic.h"
#include "base/printable.h"
#include "tensor/refuse.h"

namespace strain::detail {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr const char* kFields[] = {"dtype", "shape", "data_offsets"};

/// The engine's come first, in the order of DType.
constexpr FileDType kDTypes[] = {{"BOOL", 8, DType::kBool},
                                 {"U8", 8, DType::kU8},
                                 {"I8", 8, DType::kI8},
                                 {"I32", 32, DType::kI32},
                                 {"I64", 64, DType::kI64},
                                 {"F16", 16, DType::kF16},
                                 {"BF16", 16, DType::kBF16},
                                 {"F32", 32, DType::kF32},
                                 {"F64", 64, DType::kF64},
                                 {"I16", 16},
                                 {"U16", 16},
                                 {"U32", 32},
                                 {"U64", 64},
                                 {"C64", 64},
                                 {"F8_E4M3", 8},
                                 {"F8_E4M3FNUZ", 8},
                                 {"F8_E5M2", 8},
                                 {"F8_E5M2FNUZ", 8},
                                 {"F8_E8M0", 8},
                                 {"F6_E2M3", 6},
                                 {"F6_E3M2", 6},
                                 {"F4", 4}};

std::string list_text(const std::vector<std::uint64_t>& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

/// Fills a Header from the JSON parser's events. It stops at the first one that the format does not
/// allow, and builds no document. As the format's own reader does, it passes over any further
/// field of a tensor.
class HeaderReader final : public Json::json_sax_t {
 public:
  Header header;

  bool start_object(std::size_t /*size*/) override {
    if (place_ == Place::kFurtherField) return pass_over(1);
    if (place_ == Place::kOutside) return go(Place::kTop);
    if (place_ != Place::kTop) unexpected("an object");
    inner_keys_.clear();
    if (name_ == kMetadataKey) return go(Place::kMetadata);
    header.entries.emplace_back().name = name_;
    return go(Place::kEntry);
  }

  bool key(std::string& text) override {
    if (place_ == Place::kFurtherField) return true;
    const bool is_name = place_ == Place::kTop;
    (is_name ? name_ : field_) = text;
    if (!(is_name ? names_ : inner_keys_).insert(text).second) {
      throw FormatProblem{"the header gives a name twice", {where()}};
    }
    if (place_ == Place::kEntry && std::count(kFields, std::end(kFields), text) == 0) {
      return go(Place::kFurtherField);
    }
    return true;
  }

  bool end_object() override {
    if (place_ == Place::kFurtherField) return pass_over(-1);
    for (const char* field : kFields) {
      if (place_ != Place::kEntry || inner_keys_.contains(field)) continue;
      field_ = field;
      const std::string given = fmt::format("{}", fmt::join(inner_keys_, ", "));
      throw FormatProblem{"a tensor lacks a field", {where(), {"has", printable(given)}}};
    }
    return go(Place::kTop);
  }

  bool string(std::string& text) override {
    if (place_ == Place::kFurtherField) return pass_over();
    if (place_ == Place::kMetadata) return header.metadata.emplace(field_, text).second;
    if (place_ != Place::kEntry || field_ != "dtype") unexpected("a string");
    header.entries.back().dtype = find_file_dtype(text);
    if (header.entries.back().dtype != nullptr) return true;
    std::string known;
    for (const FileDType& dtype : kDTypes)
      known.append(known.empty() ? "" : ", ").append(dtype.name);
    throw FormatProblem{"a tensor's dtype is not one of the format's",
                        {where(), {"found", printable(text)}, {"expected", known}}};
  }

  bool start_array(std::size_t /*size*/) override {
    if (place_ == Place::kFurtherField) return pass_over(1);
    if (place_ != Place::kEntry || field_ == "dtype") unexpected("a list");
    list_.clear();
    return go(Place::kList);
  }

  bool number_unsigned(std::uint64_t value) override {
    if (place_ != Place::kList) return other_value(std::to_string(value));
    list_.push_back(value);
    return true;
  }

  bool end_array() override {
    if (place_ == Place::kFurtherField) return pass_over(-1);
    HeaderEntry& entry = header.entries.back();
    if (field_ == "shape") {
      entry.shape = list_;
    } else {
      if (list_.size() != 2 || list_[0] > list_[1] || list_[1] > kSaturated) {
        unexpected(list_text(list_));
      }
      entry.begin = static_cast<std::int64_t>(list_[0]);
      entry.end = static_cast<std::int64_t>(list_[1]);
    }
    return go(Place::kEntry);
  }

  // Some writers spell "no metadata" as null.
  bool null() override {
    return (place_ == Place::kTop && name_ == kMetadataKey) || other_value("null");
  }

  bool boolean(bool value) override { return other_value(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return other_value(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    return other_value(text);
  }
  bool binary(Json::binary_t& /*bytes*/) override { unexpected("binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view text = error.what();
    throw FormatProblem{"the header is not valid JSON",
                        {{"where", fmt::format("byte {} of the header", position)},
                         {"cause", printable(text.substr(text.find(' ') + 1))}}};
  }

 private:
  enum class Place { kOutside, kTop, kMetadata, kEntry, kList, kFurtherField };

  bool go(Place place) {
    place_ = place;
    return true;
  }

  /// Takes one event of a further field, which opens or closes that many lists and objects.
  bool pass_over(int opened = 0) {
    depth_ += opened;
    return depth_ > 0 || go(Place::kEntry);
  }

  /// For a value that only a further field may hold.
  bool other_value(std::string_view text) {
    if (place_ != Place::kFurtherField) unexpected(text);
    return pass_over();
  }

  Detail where() const {
    if (place_ == Place::kOutside) return {"where", "the header as a whole"};
    return {"where", printable(name_) + (place_ == Place::kTop ? "" : ", " + printable(field_))};
  }

  [[noreturn]] void unexpected(std::string_view found) const {
    const char* const expected = place_ <= Place::kTop                             ? "an object"
                                 : place_ == Place::kMetadata || field_ == "dtype" ? "a string"
                                 : field_ == "shape" ? "a list of sizes, each from 0 to 2^64 - 1"
                                                     : "[begin,end], with 0 <= begin <= end < 2^63";
    throw FormatProblem{"the header holds a value of the wrong form",
                        {where(), {"found", printable(found)}, {"expected", expected}}};
  }

  Place place_ = Place::kOutside;
  std::string name_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> inner_keys_;
  std::vector<std::uint64_t> list_;
  std::int64_t depth_ = 0;
};

Detail about(const HeaderEntry& entry, const char* label = "tensor") {
  const std::optional<DType> dtype = entry.dtype->in_engine;
  return {label, fmt::format("{}, {} {}, at bytes {} to {}", printable(entry.name),
                             dtype ? to_string(*dtype) : entry.dtype->name,
                             printable(list_text(entry.shape)), entry.begin, entry.end)};
}

/// The product of the sizes other than zero. It saturates.
std::int64_t extent_of(const HeaderEntry& entry) {
  std::int64_t product = 1;
  for (const std::uint64_t size : entry.shape) {
    product = saturating_mul(
        product, static_cast<std::int64_t>(std::clamp<std::uint64_t>(size, 1, kSaturated)));
  }
  return product;
}

void check_size(const HeaderEntry& entry) {
  const std::int64_t bits = bits_of(entry);
  if (bits == kSaturated) throw FormatProblem{"a tensor's size overflows", {about(entry)}};
  if (bits % 8 != 0) {
    throw FormatProblem{"a tensor's elements do not fill whole bytes", {about(entry)}};
  }
  if (bits / 8 != entry.end - entry.begin) {
    throw FormatProblem{"a tensor's offsets do not fit its shape and dtype",
                        {about(entry), {"expected", fmt::format("{} bytes", bits / 8)}}};
  }
}

void check_coverage(const std::vector<HeaderEntry>& entries, std::uint64_t data_bytes) {
  std::vector<const HeaderEntry*> sorted;
  sorted.reserve(entries.size());
  for (const HeaderEntry& entry : entries) sorted.push_back(&entry);
  std::sort(sorted.begin(), sorted.end(), [](const HeaderEntry* a, const HeaderEntry* b) {
    return std::pair(a->begin, a->end) < std::pair(b->begin, b->end);
  });
  std::uint64_t covered = 0;
  const auto require_no_gap_before = [&](std::uint64_t next) {
    if (next == covered) return;
    throw FormatProblem{"some of the data belongs to no tensor",
                        {{"data", fmt::format("bytes {} to {}", covered, next)}}};
  };
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const HeaderEntry& entry = *sorted[i];
    if (static_cast<std::uint64_t>(entry.end) > data_bytes) {
      throw FormatProblem{"a tensor lies past the end of the file",
                          {about(entry),
                           {"data", fmt::format("{} bytes", data_bytes)},
                           {"fix", "the file may have been cut short; copy or save it again"}}};
    }
    if (static_cast<std::uint64_t>(entry.begin) < covered) {
      throw FormatProblem{"two tensors overlap", {about(*sorted[i - 1]), about(entry, "other")}};
    }
    require_no_gap_before(static_cast<std::uint64_t>(entry.begin));
    covered = static_cast<std::uint64_t>(entry.end);
  }
  require_no_gap_before(data_bytes);
}

std::string json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    refuse<ValueError>("names and metadata must be UTF-8", {{"text", printable(text)}});
  }
}

}  // namespace

const FileDType* find_file_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(kDTypes, name, &FileDType::name);
  return found != std::end(kDTypes) ? found : nullptr;
}

const FileDType& file_dtype_of(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }

std::int64_t bits_of(const HeaderEntry& entry) {
  const bool is_empty = std::count(entry.shape.begin(), entry.shape.end(), 0) > 0;
  return is_empty ? 0 : saturating_mul(extent_of(entry), entry.dtype->bits);
}

std::optional<Dims> shape_in_engine(const HeaderEntry& entry) {
  // The other sizes of an empty tensor must not overflow either.
  const std::int64_t bytes = saturating_mul(extent_of(entry), ceil_div(entry.dtype->bits, 8));
  if (entry.shape.size() > kMaxRank || bytes == kSaturated) return std::nullopt;
  return std::vector<std::int64_t>(entry.shape.begin(), entry.shape.end());
}

Header parse_header(std::string_view json, std::uint64_t data_bytes) {
  // The JSON parser would take a NUL for the end of its input.
  if (const std::size_t nul = json.find('\0'); nul != std::string_view::npos) {
    throw FormatProblem{
        "the header is not valid JSON",
        {{"where", fmt::format("byte {} of the header", nul + 1)}, {"cause", "a NUL byte"}}};
  }
  HeaderReader reader;
  Json::sax_parse(json, &reader);
  for (const HeaderEntry& entry : reader.header.entries) check_size(entry);
  check_coverage(reader.header.entries, data_bytes);
  return std::move(reader.header);
}

std::string format_header(const Header& header) {
  std::string json = "{";
  const auto append_key = [&](const std::string& key) {
    json += (json.back() == '{' ? "" : ",") + json_string(key) + ":";
  };
  if (!header.metadata.empty()) {
    append_key(std::string(kMetadataKey));
    json += '{';
    for (const auto& [key, value] : header.metadata) {
      append_key(key);
      json += json_string(value);
    }
    json += '}';
  }
  for (const HeaderEntry& entry : header.entries) {
    if (entry.name == kMetadataKey) {
      refuse<ValueError>("the format reserves a parameter's name", {{"name", entry.name}});
    }
    append_key(entry.name);
    json += fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", entry.dtype->name,
                        list_text(entry.shape), entry.begin, entry.end);
  }
  json += '}';
  // Padding aligns the data, for readers that map the file.
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (json.size() > kMaxHeaderBytes) {
    refuse<ValueError>(
        "the names and metadata are too long for the format",
        {{"header", fmt::format("{} bytes, at most {}", json.size(), kMaxHeaderBytes)}});
  }
  return json;
}

}  // namespace strain::detail
