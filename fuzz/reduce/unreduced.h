#pragma once

#include "fuzz/reduce/identity.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {

/// Which bugs a finding may be, before it is reduced.
class Unreduced {
 public:
  explicit Unreduced(const Finding& finding);

  /// Whether it has all that the bug needs.
  bool may_be(const Identity& known) const;
  /// Whether it also has the bug's very op and symptom.
  bool matches_fully(const Identity& known) const;

 private:
  std::string title_;
  Symptom symptom_;
  std::optional<Survey> survey_;
};

}  // namespace strain::fuzz
