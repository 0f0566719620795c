#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace strain::fuzz {

/// What an engine did wrong. docs/fuzzing.md and docs/targets.md say what each means.
enum class Kind : std::uint8_t {
  /// The line has not failed yet.
  none,
  wrong_value,
  wrong_gradient,
  wrong_overlap,
  lost_precision,
  wrong_shape,
  wrong_dtype,
  wrong_layout,
  wrong_alias,
  stray_write,
  refused_valid,
  accepted_invalid,
  internal_error,
  crash,
  hang,
  out_of_memory,
  sanitizer,
  /// UBSan has reported it, and gone on.
  undefined_behaviour,
  // Only the self-tests give the rest.
  deadlock,
  sync_misuse,
  broken_join,
  broken_promise,
  wrong_lifetime,
  wrong_placement,
  wrong_mode,
  excess_memory,
  accepted_free,
  lost_error,
  exception,
};

inline constexpr auto kKindNames = std::to_array<std::string_view>({"",
                                                                    "wrong-value",
                                                                    "wrong-gradient",
                                                                    "wrong-overlap",
                                                                    "lost-precision",
                                                                    "wrong-shape",
                                                                    "wrong-dtype",
                                                                    "wrong-layout",
                                                                    "wrong-alias",
                                                                    "stray-write",
                                                                    "refused-valid",
                                                                    "accepted-invalid",
                                                                    "internal-error",
                                                                    "crash",
                                                                    "hang",
                                                                    "out-of-memory",
                                                                    "sanitizer",
                                                                    "undefined-behaviour",
                                                                    "deadlock",
                                                                    "sync-misuse",
                                                                    "broken-join",
                                                                    "broken-promise",
                                                                    "wrong-lifetime",
                                                                    "wrong-placement",
                                                                    "wrong-mode",
                                                                    "excess-memory",
                                                                    "accepted-free",
                                                                    "lost-error",
                                                                    "exception"});
static_assert(kKindNames.size() == static_cast<std::size_t>(Kind::exception) + 1);

constexpr std::string_view name_of(Kind kind) { return kKindNames[static_cast<std::size_t>(kind)]; }

constexpr std::optional<Kind> kind_named(std::string_view name) {
  const auto found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kKindNames.begin());
}

constexpr bool is_one_of(Kind kind, std::initializer_list<Kind> kinds) {
  return std::ranges::count(kinds, kind) > 0;
}

/// The line gave results, and their elements are wrong.
constexpr bool is_of_elements(Kind kind) {
  return kind >= Kind::wrong_value && kind <= Kind::lost_precision;
}
/// The same for their shape, dtype, strides or address.
constexpr bool is_of_form(Kind kind) {
  return kind >= Kind::wrong_shape && kind <= Kind::wrong_alias;
}
/// The line threw where it must not.
constexpr bool is_error(Kind kind) {
  return kind == Kind::refused_valid || kind == Kind::internal_error;
}
/// The worker died, or was killed for it.
constexpr bool is_death(Kind kind) { return kind >= Kind::crash && kind <= Kind::sanitizer; }

}  // namespace strain::fuzz
