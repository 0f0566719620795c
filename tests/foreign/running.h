#pragma once

#include "fuzz/worker/programs/mirrored_adapter.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {

using Declare = std::function<void(EngineInfo&)>;

/// As `outcomes_of`, with the adapter opened as a worker opens it, and the letters in the order of
/// the lines.
inline std::string opened(const Declare& declare, const std::string& lines,
                          const Tampered::Apply& fault = {}) {
  struct ByLine final : Observer {
    void leave(const Instruction& line, Outcome outcome, std::string_view /*why*/) override {
      EXPECT_TRUE(letters.emplace(line.line, "pUrnS"[static_cast<int>(outcome)]).second);
    }
    std::map<int, char> letters;
  } outcomes;
  auto tampered = std::make_unique<Tampered>(fault);
  declare(tampered->declared);
  const std::unique_ptr<Adapter> adapter = open_adapter(std::move(tampered));
  Observer prober;
  const std::optional<Finding> finding =
      Oracle(*adapter).judge(program_of(lines), outcomes, prober);
  std::string letters;
  for (const auto& [line, letter] : outcomes.letters) letters += letter;
  return finding ? finding->title() : letters;
}

}  // namespace strain::fuzz
