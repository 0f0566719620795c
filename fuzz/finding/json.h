#pragma once

// The one mapping between a finding and JSON. Workers, `--json`, a campaign's folder and its HTML
// page all use it.

#include <nlohmann/json.hpp>

#include "fuzz/finding/finding.h"

#define STRAIN_FIELD(member) visit(#member, self.member);
/// Defines `each_field`, which calls `visit` with the name and the value of these members. A type
/// that has it converts to a JSON object and back.
#define STRAIN_FIELDS(Type, ...)                                         \
  template <typename Self>                                               \
    requires std::same_as<std::remove_const_t<Self>, Type>               \
  void each_field(Self& self, const auto& visit) {                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(STRAIN_FIELD, __VA_ARGS__)) \
  }

namespace strain::fuzz {

using Json = nlohmann::ordered_json;

STRAIN_FIELDS(Detail, label, text)
STRAIN_FIELDS(Witness::Element, index, position, low, high, got, is_wrong)
STRAIN_FIELDS(Witness, name, result, dtype, shape, strides, storage, wrong, elements)
/// Those that JSON has as they are.
STRAIN_FIELDS(Finding, op, dtype, line, source, details)

template <typename Type>
concept HasFields = requires(Type& object) { each_field(object, nullptr); };

template <HasFields Type>
void to_json(Json& value, const Type& object) {
  each_field(object, [&](const char* key, const auto& member) { value[key] = member; });
}

template <HasFields Type>
void from_json(const Json& value, Type& object) {
  each_field(object, [&](const char* key, auto& member) { value.at(key).get_to(member); });
}

/// Leaves alone the members that `value` has no key for.
void read_present(const Json& value, HasFields auto& object) {
  each_field(object, [&](const char* key, auto& member) {
    if (value.contains(key)) value[key].get_to(member);
  });
}

void to_json(Json& value, const Grading& grading);
void from_json(const Json& value, Grading& grading);

/// With its title, its kind, its severity and the parts of its title, but not its `input`, `cost`
/// and `witness`, which not every reader wants.
void to_json(Json& value, const Finding& finding);
/// Throws std::exception for what neither this release nor an earlier one wrote.
void from_json(const Json& value, Finding& finding);

}  // namespace strain::fuzz
