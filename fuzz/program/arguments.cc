#include "strain/fuzz/arguments.h"

#include <stdexcept>

#include "fuzz/program/dtype.h"
#include "fuzz/program/name.h"

namespace strain::fuzz {
namespace {

template <typename T, typename Variant>
const T& as(const Variant& value, std::string_view key) {
  if (const T* typed = std::get_if<T>(&value)) return *typed;
  throw std::logic_error("the attribute '" + std::string(key) + "' was read as the wrong type");
}

}  // namespace

const Value* Arguments::find(std::string_view key) const {
  for (const Attributes* attributes : {given_, defaults_}) {
    for (const Attribute& attribute : *attributes) {
      if (is_same_name(attribute.key, key)) return &attribute.value;
    }
  }
  return nullptr;
}

const Value& Arguments::at(std::string_view key) const {
  if (const Value* value = find(key)) return *value;
  throw std::logic_error("the line has no attribute '" + std::string(key) + "'");
}

bool Arguments::flag(std::string_view key) const { return as<bool>(at(key), key); }

std::int64_t Arguments::integer(std::string_view key) const {
  return as<std::int64_t>(at(key), key);
}

double Arguments::real(std::string_view key) const {
  return std::visit([](auto value) { return static_cast<double>(value); }, scalar(key));
}

Scalar Arguments::scalar(std::string_view key) const {
  const Value& value = at(key);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  return as<double>(value, key);
}

const std::string& Arguments::word(std::string_view key) const {
  return as<std::string>(at(key), key);
}

DType Arguments::dtype(std::string_view key) const { return dtype_named(word(key)).value(); }

const List& Arguments::list(std::string_view key) const { return as<List>(at(key), key); }

Ints Arguments::ints(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return {};
  if (const auto* integer = std::get_if<std::int64_t>(value)) return {*integer};
  const List& items = as<List>(*value, key);
  Ints result;
  result.reserve(items.size());
  for (const Scalar& item : items) result.push_back(as<std::int64_t>(item, key));
  return result;
}

Ints Arguments::pair(std::string_view key) const {
  Ints result = ints(key);
  if (result.size() == 1) result.push_back(result.front());
  return result;
}

}  // namespace strain::fuzz
