#include "fuzz/generator/generator.h"

#include "fuzz/generator/lines.h"
#include "fuzz/generator/motifs.h"
#include "fuzz/generator/proposal.h"
#include "fuzz/generator/sections.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// A line with `lead=` takes as long as thousands of other programs.
Reach draw_reach(const Vocabulary& vocabulary, const Theme& theme, Random& random) {
  if (!vocabulary.engine().contract.takes_huge_tensors || theme.gradients ||
      theme.scale == Scale::plain)
    return Reach::near;
  if (vocabulary.allows_lead() && random.below(1000) == 0) return Reach::lead;
  return random.percent(3) ? Reach::gap : Reach::near;
}

/// For a theme under which most drafts are over the budget.
void insist(Builder& builder, const Op& op) {
  for (int attempt = 0; attempt < 3 && !propose(builder, op); ++attempt) {
  }
}

}  // namespace

Theme draw_theme(const Vocabulary& vocabulary, Random& random) {
  Theme theme = Theme::draw(random, vocabulary.engine().gradients);
  while (!vocabulary.has(theme.dtype)) theme = Theme::draw(random, vocabulary.engine().gradients);
  theme.is_for_compiler = vocabulary.engine().runs_only_whole;
  // A compiler writes its own vector code for each program.
  if (theme.is_for_compiler && theme.scale == Scale::tiny && random.percent(25))
    theme.scale = Scale::vector;
  if (!vocabulary.derivatives().empty() && !theme.gradients && kFloats.has(theme.dtype) &&
      !theme.is_big() && !vocabulary.is_only_concurrent() && random.percent(20)) {
    theme.family = Family::derivatives;
    // One NaN leaves nothing of a derivative to judge.
    if (random.percent(85)) theme.wildness = 0;
  }
  return theme;
}

Program generate(const Vocabulary& vocabulary, const Theme& theme, Random& random) {
  Builder builder(vocabulary, theme, random);
  const bool is_large = theme.scale == Scale::large || theme.scale == Scale::tiled;
  if (random.percent(is_large ? 50 : 4)) propose(builder, statement_for(Role::threads));
  if (theme.scale == Scale::tiled) {
    const Op* op = vocabulary.draw(random, [](const Op& each) { return each.multiplies; });
    if (op != nullptr && !vocabulary.is_only_concurrent()) insist(builder, *op);
    return finish(builder);
  }
  if (vocabulary.engine().contract.calls_concurrently && theme.family != Family::derivatives &&
      (vocabulary.is_only_concurrent() || random.percent(1))) {
    add_lines(builder, random.pick({0, 0, 1, 2}));
    add_section(builder);
    if (random.percent(25)) add_lines(builder, 1);
  } else if (const Reach reach = draw_reach(vocabulary, theme, random); reach != Reach::near) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      if (propose(builder, *random.among(vocabulary.ops()), {.is_plain = true, .reach = reach}))
        break;
    }
  } else if (theme.is_for_compiler && !is_large && theme.family != Family::derivatives &&
             random.percent(55)) {
    add_motif(builder);
  } else {
    add_lines(builder, theme.is_big() ? random.between(1, 2) : random.between(1, 7));
  }
  if (random.percent(10)) add_broken_line(builder);
  return finish(builder);
}

Program generate(const Vocabulary& vocabulary, Random& random) {
  Program program;
  for (int attempt = 0; attempt < 100 && !computes(program); ++attempt)
    program = generate(vocabulary, draw_theme(vocabulary, random), random);
  return program;
}

}  // namespace strain::fuzz
