#include "fuzz/selftest/script/probe.h"

namespace strain::fuzz {

Verb Probe::verb(std::span<const Check> checks) {
  std::vector<std::string_view> names;
  for (const Check& check : checks) names.push_back(check.name);
  return {.name = "probe",
          .fields = {word_field("what", std::move(names)), integer_field("seed", 0, 0, 99)},
          .most = 1};
}

void Probe::run(const Instruction& line, std::span<const Check> checks, Referee& referee) {
  Probe probe(referee, line);
  for (const Check& check : checks) {
    if (check.name == fields_of(line).word("what")) check.run(probe);
  }
}

void Probe::require(bool condition, const char* promise, Kind kind) {
  if (!condition) referee_.report({kind, promise, "", line_});
}

}  // namespace strain::fuzz
