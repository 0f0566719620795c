#include "fuzz/selftest/script/probe.h"

namespace strain::fuzz {

Verb Probe::verb(std::span<const Kind> kinds) {
  std::vector<std::string_view> names;
  for (const Kind& kind : kinds) names.push_back(kind.name);
  return {.name = "probe",
          .fields = {word_field("what", std::move(names)), integer_field("seed", 0, 0, 99)},
          .most = 1};
}

void Probe::run(const Instruction& line, std::span<const Kind> kinds, Referee& referee) {
  Probe probe(referee, line);
  for (const Kind& kind : kinds) {
    if (kind.name == fields_of(line).word("what")) kind.run(probe);
  }
}

void Probe::require(bool condition, const char* promise, const char* kind) {
  if (!condition) referee_.report({kind, promise, "", line_});
}

}  // namespace strain::fuzz
