#pragma once

// What a finding shows, without what varies from one occurrence of its bug to the next.

#include <cstdint>
#include <string>

#include "fuzz/finding/finding.h"

namespace strain::fuzz {

struct Symptom {
  /// One bug with one trigger can show any symptom of its group. A wrong index, say, gives a wrong
  /// value, a stray write or a crash, by what lies there.
  enum class Group : std::uint8_t { elements, form, refusal, other };

  explicit Symptom(const Finding& finding);

  Kind kind;
  /// As in the finding, but that every wrong element is a "wrong value".
  std::string what;
  std::string reason;
  /// The op that is blamed. Empty if that is none of those that compute.
  std::string op;
  /// The first function in a sanitizer's stack.
  std::string site;
  Group group = Group::other;
  bool of_gradient = false;
  bool of_whole_run = false;
  std::string stage;
  std::string filed_under;
  /// Every wrong element is close to its interval.
  bool is_slight = false;
  /// The oracle's title names the cause already.
  bool names_cause = false;
  /// The engine said why it gave up.
  bool is_assert = false;
  /// The allocator noticed, at some line after the one that did it.
  bool is_heap_corruption = false;

  bool has_bad_address = false;

  /// "refuses a valid call: dim N is out of range"
  std::string text() const;
  bool reads_as(const Symptom& other) const { return what == other.what && reason == other.reason; }
  bool is_bad_access() const { return is_heap_corruption || has_bad_address; }
  /// It takes the worker with it, now or later.
  bool is_lethal() const { return is_death(kind) || kind == Kind::stray_write; }
  /// Whether a smaller program that shows `other` still has this bug.
  bool stays_as(const Symptom& other) const;
  /// Whether `other` may be the same bug, shown in a way that says more or depends less on chance.
  bool is_plainer_as(const Symptom& other) const;
};

}  // namespace strain::fuzz
