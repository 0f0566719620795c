#include "fuzz/generator/thresholds.h"

#include "fuzz/generator/generator.h"
#include "fuzz/generator/lines.h"
#include "fuzz/generator/proposal.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// Smaller sizes are common in any program, and larger ones are over its budget.
bool is_useful(std::uint32_t constant) { return constant >= 128 && constant <= 1 << 17; }

}  // namespace

void Thresholds::add(const Op& op, std::span<const std::uint32_t> constants) {
  auto& places = constants_.at(op.index);
  for (const std::uint32_t constant : constants) {
    if (is_useful(constant)) places[Random::mix(constant) % places.size()] = constant;
  }
}

std::int64_t Thresholds::draw_size(const Op& op, Random& random) const {
  std::vector<std::int64_t> known;
  // An engine's stray write can reach these.
  for (const std::uint32_t constant : constants_.at(op.index)) {
    if (is_useful(constant)) known.push_back(constant);
  }
  if (known.empty()) return 0;
  const std::int64_t constant = random.among(known);
  if (random.below(constant) >= 1024) return 0;
  return constant +
         random.pick<std::int64_t>({-1, 0, 1, 1, random.between(2, constant / 4), constant + 1});
}

Program Thresholds::aim(const Vocabulary& vocabulary, Random& random) const {
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Op& op = *random.among(vocabulary.ops());
    // Code that many ops share is put down to the first that runs it.
    const std::int64_t length =
        draw_size(random.percent(80) ? op : *random.among(vocabulary.ops()), random);
    if (length == 0) continue;
    Theme theme = draw_theme(vocabulary, random);
    theme.length = length;
    theme.scale = Scale::vector;
    theme.gradients = theme.gradients && length < 4096;
    Builder builder(vocabulary, theme, random);
    if (random.percent(25)) propose(builder, statement_for(Role::threads));
    propose(builder, op);
    if (Program program = finish(builder); computes(program)) return program;
  }
  return generate(vocabulary, random);
}

}  // namespace strain::fuzz
